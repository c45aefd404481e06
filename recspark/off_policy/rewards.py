"""Off-policy estimates: ratios of sums over all logged rows, with intervals over users."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, Size, Totals
from recspark.aggregators.comparisons import Comparisons
from recspark.aggregators.facts import Pair, RunFacts
from recspark.aggregators.means import few_groups
from recspark.core.clusters import UserSums
from recspark.core.groups import Group
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.metrics import Metric
from recspark.off_policy.position_based_log import PositionBasedLog, position_based_log
from recspark.off_policy.reweighted_log import ReweightedLog, reweighted_log
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.segments import Segments
from recspark.spec.tables import Tables
from recspark.stats.differences import paired_terms
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, user_means


def log_for(metrics: Sequence[Metric], values: ModelValues) -> PositionBasedLog | ReweightedLog:
    """A batch's logged rows under one model, as the metrics' family of estimators reads them."""
    is_position_based = metrics[0] in values.given.spec.position_based
    return position_based_log(values) if is_position_based else reweighted_log(values)


@dataclass(eq=False)
class Rewards(Aggregator):
    """`ips`, `snips`, `dm` and `dr`.

    A key is a metric's number. The columns are the `Moments`, the number of lists, and the number
    of users whose estimate is below 0.
    """

    metrics: Sequence[Metric]
    segments: Segments
    models: Sequence[str]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if run.spec.reweighted:
            yield cls(run.spec.reweighted, run.segments, run.policies)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        found: list[Sums] = []
        for name in self.models:
            log = log_for(self.metrics, batch.models[name])
            context, lengths = log.context, log.rows.shape.lengths
            x, y = log.fractions(self.metrics)
            terms = [x, y, *(np.broadcast_to(term, x.shape) for term in (log.sizes, lengths > 0))]
            members = context.groups.members(lengths > 0)
            for users, (x, y, sizes, lists), _ in context.user_sums(
                (type(self), name), members, terms
            ):
                found += users.sums(
                    name, [*moment_terms(user_means(x, sizes, lists), x, y), lists, x < 0]
                )
        yield self.shrink(Sums.total(found))

    def shrink(self, total: Sums) -> Sums:
        return few_groups(total, self.segments)

    def group_sizes(self, totals: Totals) -> dict[Group, Size]:
        return {group: Size() for group, _, _ in totals[self].by_group()}

    def finish(self, totals: Totals) -> Tables:
        return totals.metric_rows(self.estimates(totals[self], totals.groups))

    def estimates(self, total: Sums, groups: Sequence[Group]) -> Estimates:
        """Each group's estimates. They are the same in the macro and the micro view."""
        sums, found = {group: values.tolist() for group, _, values in total.by_group()}, {}
        for group in groups:
            for i, metric in enumerate(self.metrics):
                value = Estimate(None, 0, lists=0)
                if group in sums:
                    *moments, lists, negative = sums[group][i]
                    own, lowest = Moments(*moments), -math.inf if negative else 0
                    value = ratio_of_sums(own, (lowest, math.inf))
                    value = replace(value, value=value.value if own.y else None, lists=int(lists))
                found[group, metric, "macro"] = found[group, metric, "micro"] = value
        return found


@dataclass(eq=False)
class RewardComparisons(Comparisons):
    """Comparisons of off-policy estimates, which are over all logged rows."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Comparisons]:
        if (pairs := pairs_of_policies(run)) and run.spec.reweighted:
            yield cls(pairs, run.spec.reweighted, run.method)

    def lists_of(self, values: ModelValues) -> Array:
        """`(lists,)`: whether the model can be compared on the list."""
        return np.asarray(log_for(self.metrics, values).rows.shape.lengths > 0)

    def terms(self, batch: EvaluatedBatch, number: int, purpose: str) -> Iterator[UserSums]:
        sides = [batch.models[name] for name in self.pairs[number]]
        first, second = (log_for(self.metrics, side) for side in sides)
        logged = self.lists_of(sides[0]) & self.lists_of(sides[1])
        parts = [*first.fractions(self.metrics), *second.fractions(self.metrics)]
        context, key = batch.context, (self, purpose, number)
        for users, (a, of_a, b, of_b), lists in context.user_sums(
            key, context.groups.members(logged), parts
        ):
            means = user_means(a, of_a, np.ones(1)), user_means(b, of_b, np.ones(1))
            yield UserSums(users, paired_terms((means[0], of_a), (means[1], of_b)), lists)


def pairs_of_policies(run: RunFacts) -> list[Pair]:
    """The run's pairs in which both models have off-policy estimates."""
    return [pair for pair in run.pairs if set(pair) <= set(run.policies)]
