"""The micro view of AUC, with the further passes that it takes."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product

from recspark.aggregators.binned import refined
from recspark.aggregators.means import Estimates
from recspark.aggregators.pooled import Curve, Curves, Ranks, RankSums, pooled_auc
from recspark.aggregators.pooled_error import Influences, steps_of
from recspark.aggregators.precisions import Precisions
from recspark.core.groups import Group
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.models.passes import Passes, Totals
from recspark.rankers.evaluated import EvaluatedBatch, ForObjective
from recspark.stats.auc import auc_interval
from recspark.stats.estimates import Estimate


def poolings(run: Passes, objective: int) -> list["Pooling"]:
    """One for the AUCs and one for `pr_auc`. Where the models are logs, these share their rows."""
    areas = [metric for metric in run.spec.pooled if metric in run.spec.pointwise]
    aucs = [metric for metric in run.spec.pooled if metric not in areas]
    if run.data.inputs.labelled:
        aucs, areas = run.spec.pooled, []
    found = [Pooling(run, objective, aucs), Pooling(run, objective, areas, of_predictions=True)]
    return [pooling for pooling in found if pooling.metrics]


class Pooling:
    """The accumulators of some pooled metrics that share a curve."""

    def __init__(
        self,
        run: Passes,
        objective: int,
        metrics: Sequence[Metric],
        *,
        of_predictions: bool = False,
    ) -> None:
        self.run, self.objective, self.metrics = run, objective, metrics
        self.of_predictions = of_predictions
        self.curves = Curves(of_predictions=of_predictions)
        self.ranks = RankSums(of_predictions=of_predictions)
        self.accumulators = [self.curves, self.ranks]

    def estimates(self, totals: Totals, groups: Iterable[Group]) -> Estimates:
        """The micro view in each group."""
        metrics, of_predictions = self.metrics, self.of_predictions
        ranks = self.ranks.result(totals[self.ranks])
        curves, steps = self.curves.result(totals[self.curves]), steps_of(totals[self.curves])
        for name, plan in self.run.plans.items():
            own = {group: sums for group, sums in ranks.items() if group[0] == name}
            binning = partial(self._binning_pass, name)
            for better in refined(curves, own, binning) if plan.with_edges else ():
                curves, steps = curves | self.curves.result(better), steps | steps_of(better)

        unscored = [metric.definition.needs == "candidates" for metric in metrics]
        rankers = {name: plan.sampled or plan.ranker for name, plan in self.run.plans.items()}
        precision = [metric.name == "pr_auc" for metric in metrics]
        wanted: list[Accumulator[EvaluatedBatch]] = [
            Influences(steps, ranks, unscored, precision, of_predictions=of_predictions)
        ]
        if any(precision):
            wanted.append(Precisions.after(totals[self.curves], of_predictions=of_predictions))
        found = self.run.pass_of(rankers).totals([ForObjective(a, self.objective) for a in wanted])
        errors, *areas = ({group: sums for group, _, sums in own.by_group()} for own in found)
        values = {}
        for group, (i, metric) in product(groups, enumerate(metrics)):
            curve, sums = curves.get(group, Curve()), ranks.get(group, Ranks())
            value, bound = pooled_auc(curve, sums, unscored=unscored[i])
            users = sums.users if unscored[i] else sums.users_with_scores
            lists = sums.lists if unscored[i] else sums.lists_with_scores
            model = self.run.data.inputs.models[group[0]]
            if model.is_policy or (precision[i] and model.is_baseline):
                value, bound, users, lists = None, None, 0, 0
            elif precision[i] and curve.relevant:
                value, bound = float(areas[0][group][0, 0]) / curve.relevant, 0.0
            known = value is not None and group in errors
            low, high = (
                auc_interval(value or 0, int(users), errors[group][i]) if known else (None, None)
            )
            values[group, metric, "micro"] = Estimate(
                value, int(users), low, high, bound, int(lists)
            )
        return values

    def _binning_pass(
        self, model: str, edges: Array | None, wanted: Accumulator[EvaluatedBatch]
    ) -> Sums:
        with_edges = self.run.plans[model].with_edges
        assert with_edges is not None
        own = ForObjective(wanted, self.objective)
        return self.run.pass_of({model: with_edges(edges)}).totals([own])[0]
