"""Off-policy estimates: ratios of sums over all logged rows, with intervals over users."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recspark.aggregators.means import Estimates, few_groups
from recspark.core.groups import Group
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import Segments
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, user_means


@dataclass(eq=False)
class Rewards(Accumulator[EvaluatedBatch]):
    """For each group and metric's number: the `Moments`, the lists, and the users below 0."""

    metrics: Sequence[Metric]
    segments: Segments
    models: Sequence[str]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        found: list[Sums] = []
        for name in self.models:
            replay = batch.models[name].replay
            context, lengths = replay.context, replay.rows.shape.lengths
            x, y = replay.fractions(self.metrics)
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
