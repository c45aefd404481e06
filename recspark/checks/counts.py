"""The counts that the tasks take for the checks, in the same pass as the metrics."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from recspark.aggregators.base import Aggregator
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import CHECKS, Check, Evidence, Found, Reach, counted
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues

Counts = dict[str, Array]
"""By name, an array whose sum is what a batch adds: a mask, or a whole number for each list."""

ModelCounter = Callable[[ModelValues], Counts]
TruthCounter = Callable[[BatchContext], Counts]
Needed = Callable[[RunFacts, str], object]
"""Says on the driver whether a model, by its name, needs a counter."""

Read = TypeVar("Read")

_COUNTERS: dict[ModelCounter, Needed | None] = {}
_TRUTH_COUNTERS: list[TruthCounter] = []


def counter(needed: Needed | None = None) -> Callable[[ModelCounter], ModelCounter]:
    """Declare a function that the tasks call for each model and batch."""

    def register(function: ModelCounter) -> ModelCounter:
        _COUNTERS[function] = needed
        return function

    return register


def truth_counter(function: TruthCounter) -> TruthCounter:
    """Declare a counter that reads no model. It runs once for all models that share it."""
    _TRUTH_COUNTERS.append(function)
    return function


@dataclass(frozen=True)
class CountChecks:
    """Declares checks whose test is the count of the same name, as a share of the count `among`."""

    among: str | None = None
    reach: Reach = Reach.USUAL
    applies: Callable[[Evidence], object] | None = None

    def only_if(self, applies: Callable[[Evidence], object]) -> "CountChecks":
        """Declares checks that only some runs or models have."""
        return replace(self, applies=applies)

    def info(self, name: str, message: str, title: str = "") -> None:
        """Declare a count that is no cause for worry."""
        CHECKS[name] = Check(name, partial(self._test, name), "info", message, title, self.reach)

    def warning(self, name: str, message: str, title: str = "") -> None:
        """Declare a count that should be 0."""
        CHECKS[name] = Check(name, partial(self._test, name), "warning", message, title, self.reach)

    def _test(self, name: str, evidence: Evidence) -> Found | None:
        applies = self.applies is None or self.applies(evidence)
        return counted(evidence, name, among=self.among) if applies else None


@dataclass(eq=False)
class CountAggregator(Aggregator):
    """Adds up the counters. A group is a model's name and a count's."""

    of_models: Mapping[str, Sequence[ModelCounter]]
    of_truth: Sequence[TruthCounter] = ()

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        of_models = {
            name: [count for count, needed in _COUNTERS.items() if not needed or needed(run, name)]
            for name in run.models
        }
        yield cls(of_models, list(_TRUTH_COUNTERS))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        shared = _totals(self.of_truth, batch.context)
        yield _as_sums(None, shared)
        for model, values in batch.models.items():
            has_same_truth = values.context.rows("truth") is batch.context.rows("truth")
            counts = shared if has_same_truth else _totals(self.of_truth, values.context)
            yield _as_sums(model, counts | _totals(self.of_models[model], values))

    def result(self, total: Sums, model: str | None) -> Counter[str]:
        """A model's counts or, for None, those of the whole run's truth."""
        own = {name: int(sums[0, 0]) for (of, name), _, sums in total.by_group() if of == model}
        return Counter(own)


def _totals(counters: Sequence[Callable[[Read], Counts]], read: Read) -> dict[str, int]:
    return {
        name: int(np.count_nonzero(each) if each.dtype == bool else each.sum())
        for count in counters
        for name, each in count(read).items()
    }


def _as_sums(model: str | None, counts: Mapping[str, int]) -> Sums:
    totals = np.array(list(counts.values()), np.int64)
    groups = np.arange(len(counts))
    return Sums([(model, name) for name in counts], groups, np.zeros_like(groups), totals[:, None])
