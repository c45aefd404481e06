"""The micro view of AUC and `pr_auc`, with the further passes that it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from recspark.aggregators.base import Aggregator, Estimates, FurtherPass, InPasses, Totals
from recspark.aggregators.binned import refined
from recspark.aggregators.facts import RunFacts
from recspark.aggregators.pooled import Curve, Curves, ListSums, ListTotals, pooled_auc
from recspark.aggregators.pooled_error import Influences, steps_of
from recspark.aggregators.precisions import Precisions
from recspark.core.sums import Accumulator
from recspark.metrics import Metric
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.tables import Tables
from recspark.stats.auc import auc_interval
from recspark.stats.estimates import Estimate


@dataclass(eq=False)
class PooledMetrics(Curves, Aggregator):
    """Some metrics that are read off one curve of all lists' scores."""

    metrics: Sequence[Metric]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        """One for the AUCs and one for `pr_auc`. Where the models are logs, one for both."""
        pooled = run.spec.pooled
        of_predictions = [metric for metric in pooled if metric in run.spec.pointwise]
        if run.is_labelled:
            of_predictions = []
        if of_ranks := [metric for metric in pooled if metric not in of_predictions]:
            yield cls(of_ranks)
        if of_predictions:
            yield cls(of_predictions, of_predictions=True)

    @cached_property
    def list_sums(self) -> ListSums:
        """What the curve leaves out: the items without a score, and the numbers of users."""
        return ListSums(of_predictions=self.of_predictions)

    @property
    def accumulators(self) -> Sequence[Accumulator[EvaluatedBatch]]:
        return [self, self.list_sums]

    def finish_in_passes(self, totals: Totals) -> InPasses[Tables]:
        run = totals.run
        ranks = self.list_sums.result(totals[self.list_sums])
        curves, steps = self.result(totals[self]), steps_of(totals[self])
        for name, model in run.models.items():
            if model.bins_scores:
                for finer in (yield from refined(name, curves, ranks)):
                    curves |= self.result(finer)
                    steps |= steps_of(finer)

        # One more pass gives each user's influence on the curve, and the precision at each hit.
        with_unscored = [metric.definition.needs == "candidates" for metric in self.metrics]
        is_precision = [metric.name == "pr_auc" for metric in self.metrics]
        wanted: list[Accumulator[EvaluatedBatch]] = [
            Influences(
                steps, ranks, with_unscored, is_precision, of_predictions=self.of_predictions
            )
        ]
        if any(is_precision):
            wanted.append(Precisions.after(totals[self], of_predictions=self.of_predictions))
        found = yield FurtherPass(wanted)
        influences, *precisions = ({g: sums for g, _, sums in own.by_group()} for own in found)

        estimates: Estimates = {}
        for group, (i, metric) in product(totals.groups, enumerate(self.metrics)):
            model = run.models[group[0]]
            if model.is_policy or (is_precision[i] and model.is_baseline):
                estimates[group, metric, "micro"] = Estimate(None, 0, lists=0)
                continue
            curve, sums = curves.get(group, Curve()), ranks.get(group, ListTotals())
            value, error_bound = pooled_auc(curve, sums, unscored=with_unscored[i])
            if is_precision[i] and curve.relevant:
                value, error_bound = float(precisions[0][group][0, 0]) / curve.relevant, 0.0
            users = int(sums.users if with_unscored[i] else sums.users_with_scores)
            lists = int(sums.lists if with_unscored[i] else sums.lists_with_scores)
            low = high = None
            if value is not None and group in influences:
                low, high = auc_interval(value, users, influences[group][i])
            estimates[group, metric, "micro"] = Estimate(
                value, users, ci_low=low, ci_high=high, error_bound=error_bound, lists=lists
            )
        return totals.metric_rows(estimates)
