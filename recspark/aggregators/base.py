"""What an aggregator is, and what it sees of a run before and after the pass."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

from recspark.core.groups import OVERALL, Group
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.metrics.spec import MetricSpec
from recspark.models.passes import Passes
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import ALL, value_order
from recspark.spec.tables import MetricRow, Tables
from recspark.stats.differences import Method
from recspark.stats.estimates import Estimate

Pair = tuple[str, str]
"""A model, and the one that it is compared against."""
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


class Contest(NamedTuple):
    """A pair of models that a gate judges by one metric."""

    model: str
    against: str
    metric: Metric

    @property
    def pair(self) -> Pair:
        """The two models' names."""
        return self.model, self.against


@dataclass(frozen=True)
class ObjectiveRun:
    """A run under one of its objectives. A run without objectives has one, whose name is None.

    Attributes:
        pairs: The models to compare.
        contests: The comparisons that gates judge, under this objective.
        added: The baselines that the run has added unasked.
    """

    passes: Passes
    number: int = 0
    pairs: Sequence[Pair] = ()
    method: Method = field(default_factory=Method)
    contests: Sequence[Contest] = ()
    added: Collection[str] = ()

    @property
    def objective(self) -> str | None:
        """The objective's name."""
        return self.passes.objectives[self.number]

    @property
    def spec(self) -> MetricSpec:
        """The metrics and conventions."""
        return self.passes.spec


class Aggregator(Accumulator[EvaluatedBatch]):
    """One thing that a run adds up over all users.

    The driver calls `plan`. Each task calls `add` for each batch, and the engine merges the sums by
    their group and key. The driver then calls `finish`. An aggregator travels to the tasks, so it
    holds no DataFrame, and its module imports only what executors have.
    """

    def __init_subclass__(cls) -> None:
        if "plan" in vars(cls):
            AGGREGATORS.append(cls)

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterable["Aggregator"]:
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


@dataclass(frozen=True)
class Totals:
    """The merged sums of one objective's aggregators. `totals[aggregator]` gives one's own."""

    run: ObjectiveRun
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
        models = list(self.run.passes.plans)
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
        segments = self.run.passes.segments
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
