"""The micro view of AUC and `pr_auc`, with the further passes that it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from recspark.aggregators.base import Aggregator, Estimates, ObjectiveRun, Totals
from recspark.aggregators.binned import refined
from recspark.aggregators.pooled import Curve, Curves, ListSums, ListTotals, pooled_auc
from recspark.aggregators.pooled_error import Influences, steps_of
from recspark.aggregators.precisions import Precisions
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.rankers.evaluated import EvaluatedBatch, ForObjective
from recspark.spec.tables import Tables
from recspark.stats.auc import auc_interval
from recspark.stats.estimates import Estimate


@dataclass(eq=False)
class PooledMetrics(Curves, Aggregator):
    """Some metrics that are read off one curve of all lists' scores."""

    metrics: Sequence[Metric]

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        """One for the AUCs and one for `pr_auc`. Where the models are logs, one for both."""
        pooled = run.spec.pooled
        of_predictions = [metric for metric in pooled if metric in run.spec.pointwise]
        if run.passes.data.inputs.labelled:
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

    def finish(self, totals: Totals) -> Tables:
        run = totals.run
        ranks = self.list_sums.result(totals[self.list_sums])
        curves, steps = self.result(totals[self]), steps_of(totals[self])
        for name, plan in run.passes.plans.items():
            if plan.with_edges:
                own = {group: sums for group, sums in ranks.items() if group[0] == name}
                for finer in refined(curves, own, partial(_binning_pass, run, name)):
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
        rankers = {name: plan.sampled or plan.ranker for name, plan in run.passes.plans.items()}
        found = run.passes.pass_of(rankers).totals([ForObjective(a, run.number) for a in wanted])
        influences, *precisions = ({g: sums for g, _, sums in own.by_group()} for own in found)

        estimates: Estimates = {}
        for group, (i, metric) in product(totals.groups, enumerate(self.metrics)):
            model = run.passes.data.inputs.models[group[0]]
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


def _binning_pass(
    run: ObjectiveRun, model: str, edges: Array | None, wanted: Accumulator[EvaluatedBatch]
) -> Sums:
    """A pass of one model that cuts its scores at the edges, or counts the relevant ones alone."""
    with_edges = run.passes.plans[model].with_edges
    assert with_edges is not None
    one_pass = run.passes.pass_of({model: with_edges(edges)})
    return one_pass.totals([ForObjective(wanted, run.number)])[0]
