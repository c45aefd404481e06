"""Off-policy estimates: ratios of sums over all logged rows, with intervals over users."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, ObjectiveRun, Size, Totals
from recspark.aggregators.means import few_groups
from recspark.core.groups import Group
from recspark.core.sums import Sums
from recspark.metrics import Metric
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import Segments
from recspark.spec.tables import Tables
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, user_means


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
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        if run.spec.off_policy:
            yield cls(run.spec.off_policy, run.passes.segments, run.passes.policies)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        found: list[Sums] = []
        for name in self.models:
            log = batch.models[name].reweighted_log
            context, lengths = log.context, log.rows.shape.lengths
            x, y = log.fractions(self.metrics)
            rows = lengths * np.nan_to_num(context.weights)
            terms = [x, y, *(np.broadcast_to(term, x.shape) for term in (rows, lengths > 0))]
            members = context.groups.members(lengths > 0)
            for users, (x, y, rows, lists), _ in context.user_sums(
                ("rewards", name), members, terms
            ):
                found += users.sums(
                    name, [*moment_terms(user_means(x, rows, lists), x, y), lists, x < 0]
                )
        yield self.shrink(Sums.total(found))

    def shrink(self, total: Sums) -> Sums:
        return few_groups(total, self.segments)

    def group_sizes(self, totals: Totals) -> dict[Group, Size]:
        return {group: Size() for group, _, _ in totals[self].by_group()}

    def finish(self, totals: Totals) -> Tables:
        return totals.metric_rows(self.estimates(totals[self], totals.groups))

    def estimates(self, total: Sums, groups: Sequence[Group]) -> Estimates:
        """One value for both views."""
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
