"""Compare two models on the users that both serve, to the depth that both list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recspark.aggregators.base import Totals
from recspark.aggregators.comparisons import Comparisons
from recspark.aggregators.facts import Contest, RunFacts
from recspark.core.ragged import Array
from recspark.metrics import Metric
from recspark.metrics.spec import MetricSpec
from recspark.off_policy.rewards import RewardComparisons
from recspark.rankers.evaluated import ModelValues
from recspark.spec.tables import ComparisonRow, Tables
from recspark.stats.differences import Method, Side


def unserved(values: ModelValues) -> Array:
    """`(lists,)`: whether the model was asked for the list, and has no item for it."""
    return np.asarray(~values.ranked.served & values.context.own)


def common_depth(first: ModelValues, second: ModelValues) -> Array:
    """`(lists,)`: the length of the shorter of the two models' lists."""
    return np.asarray(np.minimum(first.relevant_ranks.scored, second.relevant_ranks.scored))


def reads_ranks(metric: Metric, spec: MetricSpec) -> bool:
    """Whether a metric follows from the ranks of the relevant items alone."""
    kind = metric.definition
    return metric in spec.of_order and not kind.is_of_rows and kind.needs != "judged"


@dataclass(eq=False)
class CommonComparison(Comparisons):
    """One contest on common ground. Its rows serve the gate, and are not stored."""

    contest: Contest

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Comparisons]:
        for contest in run.contests:
            if run.have_orders(contest.pair):
                kind = CommonRewards if contest.metric in run.spec.off_policy else cls
                yield kind([contest.pair], [contest.metric], Method(), contest)

    def side(self, values: ModelValues, other: ModelValues) -> Side:
        ranks = values.ranks_beside(other)
        if reads_ranks(self.contest.metric, values.context.spec):
            # Where the other model was not asked for a list, its length is no limit.
            depth = np.where(other.ranked.served, common_depth(values, other), ranks.scored)
            ranks = ranks.cut_at(depth)
        ratios, weights = self._side_from(values, ranks)
        return np.where(unserved(values) | unserved(other), np.nan, ratios), weights

    def finish(self, totals: Totals) -> Tables:
        return Tables([], [])


@dataclass(eq=False)
class CommonRewards(CommonComparison, RewardComparisons):
    """A contest by an off-policy estimate, on the logged lists that both models serve."""

    def lists_of(self, values: ModelValues) -> Array:
        return np.asarray(super().lists_of(values) & values.ranked.served)


def common_comparisons(totals: Totals, contest: Contest) -> Sequence[ComparisonRow]:
    """A contest's rows on common ground, overall and by segment value."""
    for each in totals.aggregators:
        if isinstance(each, CommonComparison) and each.contest == contest:
            return each.result([totals[each]], totals.run.segments)
    return []
