"""The counts that the tasks take for the checks, in the same pass as the metrics."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from recspark.aggregators.base import Aggregator, ObjectiveRun
from recspark.checks.base import CHECKS, Applies, Check, Evidence, Found, Reach, counted
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.tables import Severity

if TYPE_CHECKING:  # Executors may lack it.
    from typing_extensions import Unpack

Counts = dict[str, Array]
"""By name, an array whose sum is what a batch adds: a mask, or a whole number for each list."""

ModelCounter = Callable[[ModelValues], Counts]
TruthCounter = Callable[[BatchContext], Counts]
AnyModelCounter = TypeVar("AnyModelCounter", bound=ModelCounter)
AnyTruthCounter = TypeVar("AnyTruthCounter", bound=TruthCounter)
Needed = Callable[[ObjectiveRun, str], object]
"""Says on the driver whether a model, by its name, needs a counter."""


class _Declared(NamedTuple):
    function: ModelCounter
    needed: Needed | None


_COUNTERS: list[_Declared] = []
_TRUTH_COUNTERS: list[TruthCounter] = []


def counter(needed: Needed | None = None) -> Callable[[AnyModelCounter], AnyModelCounter]:
    """Declare a function that the tasks call for each model and batch."""

    def register(function: AnyModelCounter) -> AnyModelCounter:
        _COUNTERS.append(_Declared(function, needed))
        return function

    return register


def truth_counter(function: AnyTruthCounter) -> AnyTruthCounter:
    """Declare a counter that reads no model. Models with the same truth share one call."""
    _TRUTH_COUNTERS.append(function)
    return function


def count_check(
    name: str,
    severity: Severity,
    message: str,
    *,
    among: str | None = None,
    applies: Applies | None = None,
    **reach: "Unpack[Reach]",
) -> None:
    """Declare a check whose test is the count of the same name, as a share of the count `among`."""

    def test(evidence: Evidence) -> Found | None:
        if applies and not applies(evidence):
            return None
        return counted(evidence, name, among=among)

    CHECKS[name] = Check(name, test, severity, message, **reach)


@dataclass(eq=False)
class CountAggregator(Aggregator):
    """Adds up the counters. A group is a model's name and a count's."""

    of_models: Mapping[str, Sequence[ModelCounter]]
    of_truth: Sequence[TruthCounter] = ()

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        of_models = {
            name: [each.function for each in _COUNTERS if not each.needed or each.needed(run, name)]
            for name in run.passes.plans
        }
        yield cls(of_models, list(_TRUTH_COUNTERS))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        shared = self._count_truth(batch.context)
        yield _as_sums(None, shared)
        for model, values in batch.models.items():
            has_same_truth = values.context.rows("truth") is batch.context.rows("truth")
            counts = dict(shared) if has_same_truth else self._count_truth(values.context)
            for count in self.of_models[model]:
                counts |= count(values)
            yield _as_sums(model, counts)

    def _count_truth(self, context: BatchContext) -> Counts:
        counts: Counts = {}
        for count in self.of_truth:
            counts |= count(context)
        return counts

    def result(self, total: Sums, model: str | None) -> Counter[str]:
        """A model's counts or, for None, those of the whole run's truth."""
        own = {name: int(sums[0, 0]) for (of, name), _, sums in total.by_group() if of == model}
        return Counter(own)


def _as_sums(model: str | None, counts: Counts) -> Sums:
    totals = np.array([count.sum() for count in counts.values()], np.int64)
    groups = np.arange(len(counts))
    return Sums([(model, name) for name in counts], groups, np.zeros_like(groups), totals[:, None])
