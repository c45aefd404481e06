"""The macro and micro views of the metrics that have a value for each user."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, Size, Totals
from recspark.aggregators.facts import RunFacts
from recspark.core.groups import Group
from recspark.core.sums import Sums
from recspark.metrics.spec import MetricSpec
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.errors import InputError
from recspark.spec.segments import Segments
from recspark.spec.tables import Tables
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, user_means
from recspark.stats.intervals import standard_error

MAX_GROUPS = 20_000


class Served(NamedTuple):
    """Sums over users of their number of served lists, y, and those lists' total value, x."""

    users: float
    x: float
    y: float
    xx: float
    yy: float
    xy: float

    def mean(self) -> tuple[float | None, float | None]:
        """The mean value of the served lists, and its standard error."""
        if self.users < 2:
            return (self.x / self.y if self.y else None), None
        mean, products = self.x / self.y, np.array([[self.xx, self.xy], [self.xy, self.yy]])
        return mean, standard_error(np.array([1, -mean]), products, int(self.users)) / self.y


@dataclass(eq=False)
class GroupSizes(Aggregator):
    """Each group's evaluated users and lists. It stops a run with too many groups early."""

    segments: Segments

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        yield cls(run.segments)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        found: list[Sums] = []
        for name, values in batch.models.items():
            context, terms = values.context, [values.evaluated[None]]
            # A group is listed even if only the metrics of rows have a value for it.
            members = context.groups.members(
                values.has_value | context.pooled(values.ranked.served)
            )
            for users, (lists,), _ in context.user_sums(("sizes", name), members, terms):
                found += users.sums(name, [lists > 0, lists])
        yield self.shrink(Sums.total(found))

    def shrink(self, total: Sums) -> Sums:
        return few_groups(total, self.segments)

    def group_sizes(self, totals: Totals) -> dict[Group, Size]:
        return {group: Size(*map(int, values[0])) for group, _, values in totals[self].by_group()}


@dataclass(eq=False)
class Means(Aggregator):
    """The means of the metrics that have a value for each list.

    For each group and metric, the columns are the `Moments` of the micro view, the last five of the
    macro view's, the number of lists, and `Served`.
    """

    spec: MetricSpec

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if run.spec.per_user:
            yield cls(run.spec)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            with np.errstate(over="ignore", invalid="ignore"):  # Such values stop the run.
                found = list(self._sums(name, values))
            yield from found

    def _sums(self, name: str, values: ModelValues) -> Iterator[Sums]:
        defined, weights = ~np.isnan(values.ratios), values.context.weights
        parts = (values.ratios, 1.0, *values.fractions)
        terms = [defined, *(np.where(defined, part * weights, 0) for part in parts)]
        served = defined & values.ranked.served
        terms += [served, np.where(served, values.ratios, 0)]
        members = values.context.groups.members(values.has_value)
        for users, sums, _ in values.context.user_sums(("means", name), members, terms):
            lists, total, weight, x, y, n, got = sums
            means = user_means(total, weight, lists)
            if self.spec.conventions.average == "user":
                total, weight = (part / np.maximum(lists, 1) for part in (total, weight))
            macro = moment_terms(means, total, weight)[5:]
            of_served = [n > 0, got, n, got * got, n * n, got * n]
            yield from users.sums(name, [*moment_terms(means, x, y), *macro, lists, *of_served])

    def finish(self, totals: Totals) -> Tables:
        return totals.metric_rows(self.result(totals[self], totals.groups))

    def result(self, total: Sums, groups: list[Group]) -> Estimates:
        """Each group's estimates, in the views that each metric has."""
        metrics, found = self.spec.per_user, {}
        sums = {group: values for group, _, values in total.by_group()}
        width = len(Moments._fields)
        nothing = np.zeros((len(metrics), width + 6 + len(Served._fields)))
        for group in groups:
            for metric, row in zip(metrics, sums.get(group, nothing).tolist(), strict=True):
                kind, micro = metric.definition, row[:width]
                macro, lists = [*row[:5], *row[width : width + 5]], int(row[width + 5])
                served = Served(*row[width + 6 :])
                is_plain = not kind.is_ratio_of_sums and math.isclose(Moments(*macro).y, lists)
                views = {"macro": micro if kind.is_ratio_of_sums else macro}
                if kind.views in ("ratio", "summed"):
                    views["micro"] = micro
                for view, own in views.items():
                    value = ratio_of_sums(Moments(*own), kind.bounds)
                    value = value.square_root() if kind.root else value
                    if not Moments(*macro).y:
                        value = Estimate(None, value.users)
                    if is_plain and view == "macro":
                        mean, error = served.mean()
                        value = replace(value, served_value=mean, served_error=error)
                    found[group, metric, view] = replace(value, lists=lists, served=int(served.y))
        return found


def few_groups(total: Sums, segments: Segments) -> Sums:
    """Pass the sums on, or stop a run that has more groups than the driver may hold."""
    if len(total.labels) > MAX_GROUPS and len(used := np.unique(total.group)) > MAX_GROUPS:
        ((widest, _),) = Counter(total.labels[code][1] for code in used).most_common(1)
        raise InputError(
            f"The segment {segments.name(widest)!r} has too many values: a run takes "
            f"{MAX_GROUPS:,} over all models and segments. Group its values into fewer."
        )
    return total
