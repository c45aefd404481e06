"""What an aggregator is, and what it sees of a run before and after the pass."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

from recspark.aggregators.facts import RunFacts
from recspark.core.groups import OVERALL, Group
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.models.passes import ONCE
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import ALL, value_order
from recspark.spec.tables import MetricRow, Tables
from recspark.stats.estimates import Estimate

Estimates = dict[tuple[Group, Metric, str], Estimate]
"""By group, metric and view."""

AGGREGATORS: list[type["Aggregator"]] = []
"""A subclass of `Aggregator` that defines `plan` adds itself."""

Kind = TypeVar("Kind", bound="Aggregator")
Owner = TypeVar("Owner")
Answer = TypeVar("Answer")


class Size(NamedTuple):
    """The evaluated users and lists of a group."""

    users: int = 0
    lists: int = 0


class FurtherPass(NamedTuple):
    """A pass that an aggregator needs after the main one. By default it is of all models."""

    accumulators: Sequence[Accumulator[EvaluatedBatch]]
    binned: str | None = None
    """The one model to rank by, which then bins its scores at `edges`."""
    edges: Array | None = None
    """With None, that model counts only its relevant scores."""


InPasses = Generator[FurtherPass, list[Sums], Answer]
"""Yields each pass that it needs, is sent that pass's sums, and returns the answer."""


class Aggregator(Accumulator[EvaluatedBatch]):
    """One thing that a run adds up over all users.

    The driver calls `plan`. Each task calls `add` for each batch, and the engine merges the sums by
    their group and key. The driver then calls `finish`. An aggregator travels to the tasks, so its
    module imports only what executors have.
    """

    def __init_subclass__(cls) -> None:
        if "plan" in vars(cls):
            AGGREGATORS.append(cls)

    @classmethod
    def plan(cls, run: RunFacts) -> Iterable["Aggregator"]:
        """The aggregators of this kind that the run needs, if any."""
        return ()

    @property
    def accumulators(self) -> Sequence[Accumulator[EvaluatedBatch]]:
        """This one, and any others whose sums `finish` reads."""
        return [self]

    def group_sizes(self, totals: "Totals") -> Mapping[Group, Size]:
        """The groups of users that must have rows in `metrics`."""
        return {}

    def finish(self, totals: "Totals") -> Tables:
        """Its rows of the result tables. One that only serves a check has none."""
        return Tables([], [])

    def finish_in_passes(self, totals: "Totals") -> InPasses[Tables]:
        """In place of `finish`, for an aggregator that needs further passes."""
        yield from ()
        return self.finish(totals)


@dataclass(frozen=True)
class Totals:
    """The merged sums of one objective's aggregators. `totals[aggregator]` gives one's own."""

    run: RunFacts
    aggregators: Sequence[Aggregator]
    sums: Mapping[Accumulator[EvaluatedBatch], Sums]

    def __getitem__(self, accumulator: Accumulator[EvaluatedBatch]) -> Sums:
        return self.sums[accumulator]

    def of(self, kind: type[Kind]) -> tuple[Kind, Sums]:
        """The run's aggregator of that class, and its sums."""
        (found,) = (each for each in self.aggregators if isinstance(each, kind))
        return found, self.sums[found]

    @cached_property
    def sizes(self) -> dict[Group, Size]:
        """Each group's size, in the order of the table: by model, segment and value."""
        models = list(self.run.models)
        sizes: dict[Group, Size] = {(name, OVERALL, ALL): Size() for name in models}
        for aggregator in self.aggregators:
            for group, size in aggregator.group_sizes(self).items():
                sizes[group] = max(size, sizes.get(group, size))
        places = {name: place for place, name in enumerate(models)}
        groups = sorted(sizes, key=lambda g: (places[g[0]], g[1], *value_order(g[2])))
        return {group: sizes[group] for group in groups}

    @property
    def groups(self) -> list[Group]:
        """The groups, in that order."""
        return list(self.sizes)

    def metric_rows(self, estimates: Estimates) -> Tables:
        """What `finish` returns for an aggregator of metrics."""
        segments = self.run.segments
        rows = [
            MetricRow(
                model=model,
                segment=segments.name(segment),
                segment_value=value,
                metric=metric.key.without_k,
                k=metric.k,
                view=view,
                lower_is_better={1: False, -1: True}.get(metric.definition.direction),
                **vars(estimate),
            )
            for ((model, segment, value), metric, view), estimate in estimates.items()
        ]
        return Tables(rows, [])


def holds_shared_tables(context: BatchContext) -> bool:
    """Whether this is the one batch of the pass that counts what the shared tables hold."""
    return ONCE in context.batch.rows and bool(context.batch.rows[ONCE].without_ids.any())


def once(function: Callable[[Owner], Answer]) -> Callable[[Owner], Answer]:
    """Keep a function's answer on its argument, such as `Totals`, for all who ask again."""

    @wraps(function)
    def kept(owner: Owner) -> Answer:
        answers: dict[object, Any] = vars(owner).setdefault("_answers", {})
        if function not in answers:
            answers[function] = function(owner)
        answer: Answer = answers[function]
        return answer

    return kept
