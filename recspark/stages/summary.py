"""Turn a plan's per-user rows into the rows of `metrics` and `checks`."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from pyspark.sql import functions as F

from recspark.baselines import Ceiling, Chance
from recspark.checks.definitions import check_rows
from recspark.metrics import Metric
from recspark.spec.segments import value_order
from recspark.spec.tables import CheckRow, MetricRow
from recspark.stages import audit
from recspark.stages.aggregate import Group, number_groups, segment_name, sum_groups
from recspark.stages.binned import binned_curves
from recspark.stages.coverage import Spread, spread_by_group
from recspark.stages.factor_tables import FactorSources
from recspark.stages.leaks import split_counts
from recspark.stages.plan import Plan
from recspark.stages.pooled import Curve, exact_curves
from recspark.stats.estimates import Estimate, mean_of_ratios, ratio_of_sums


@dataclass(frozen=True)
class Summary:
    """The rows of `metrics` and `checks`, and all that was counted for each model."""

    metrics: list[MetricRow]
    checks: list[CheckRow]
    counts: Mapping[str, Mapping[str, int]]


def summarise(plan: Plan) -> Summary:
    """Run the plan. The rows are read once, and again only for coverage and pooled AUC."""
    request, models = plan.request, list(plan.inputs.models)
    groups = sum_groups(plan.rows, plan.segments, request.per_user, audit.counters(plan))
    groups.sort(key=lambda g: (models.index(g.model), g.segment, *value_order(g.segment_value)))
    counts = {group.model: dict(group.counts) for group in groups if group.segment < 0}
    audit.refuse_bad_input(plan, counts)
    of_split = split_counts(plan.inputs.truth, plan.inputs.train)
    for model, found in audit.overlaps(plan, counts).items():
        counts[model] |= found | of_split
    for model, built in plan.built.items():
        counts[model] |= built.counts

    values = _per_user_estimates(plan, groups)
    if request.pooled:
        values |= _pooled_estimates(plan, groups)
    if request.catalogue:
        values |= _catalogue_estimates(plan, groups, counts)

    metrics = [
        MetricRow(
            *(group.model, segment_name(group, plan.segments), group.segment_value),
            *(metric.definition.name, metric.k, view),
            *astuple(values[i, metric, view]),
        )
        for i, group in enumerate(groups)
        for metric in request.metrics
        for view in ("macro", "micro")
        if (i, metric, view) in values
    ]
    checks = [
        row
        for name, model in plan.inputs.models.items()
        for row in check_rows(name, counts[name], factors=isinstance(model, FactorSources))
    ]
    return Summary(metrics, checks, counts)


def _per_user_estimates(plan: Plan, groups: list[Group]) -> dict[tuple[int, Metric, str], Estimate]:
    values = {}
    for i, group in enumerate(groups):
        for metric, sums in zip(plan.request.per_user, group.sums, strict=True):
            views = metric.definition.views
            ceiling = 1.0 if metric.definition.normalised else math.inf
            floor = -math.inf if metric.definition.custom else 0.0
            macro = ratio_of_sums if views == "weighted" else mean_of_ratios
            values[i, metric, "macro"] = macro(sums, ceiling, floor)
            if views == "ratio":
                micro = ratio_of_sums(sums, ceiling, floor)
                values[i, metric, "micro"] = (
                    micro.square_root() if metric.definition.root else micro
                )
    return values


def _pooled_estimates(plan: Plan, groups: list[Group]) -> dict[tuple[int, Metric, str], Estimate]:
    curves: dict[int, Curve] = {}
    if listed := [name for name in plan.inputs.models if name not in plan.embedded]:
        rows = plan.rows.where(F.col("model").isin(listed))
        pools = {name: built.scores for name, built in plan.built.items()}
        curves |= exact_curves(number_groups(rows, plan.segments, groups), pools)
    for name, model in plan.embedded.items():
        curves |= binned_curves(name, model, plan.rows, plan.segments, groups)

    values = {}
    for i, group in enumerate(groups):
        counts = group.counts
        for metric in plan.request.pooled:
            unscored, users = (0, 0), counts["users_with_scores"]
            if metric.definition.needs == "candidates":
                unscored = counts["unscored_relevant"], counts["unscored_other"]
                users = counts["users_evaluated"]
            value, bound = curves.get(i, Curve()).auc(*unscored)
            values[i, metric, "micro"] = Estimate(value, users, error_bound=bound)
    return values


def _catalogue_estimates(
    plan: Plan, groups: list[Group], counts: dict[str, dict[str, int]]
) -> dict[tuple[int, Metric, str], Estimate]:
    """Also adds each model's counts of top items to `counts`."""
    catalogue = plan.shared["catalogue"].where("item IS NOT NULL").distinct()
    size = catalogue.count()
    cuts = [metric.k or 0 for metric in plan.request.catalogue]
    users = number_groups(plan.rows, plan.segments, groups)
    spreads = spread_by_group(users, catalogue, size, cuts)
    values = {}
    for i, group in enumerate(groups):
        names_items = not isinstance(plan.inputs.models[group.model], Chance | Ceiling)
        for metric in plan.request.catalogue:
            spread = spreads.get((i, metric.k or 0), Spread())
            value = (spread._asdict() | {"coverage": spread.covered / size})[metric.definition.name]
            evaluated = group.counts["users_evaluated"]
            values[i, metric, "macro"] = (
                Estimate(value, evaluated) if names_items else Estimate(None, 0)
            )
        if group.segment < 0:
            covered, outside, *_ = spreads.get((i, max(cuts)), Spread())
            counts[group.model] |= {
                "items_outside_catalogue": outside,
                "top_items": outside + covered,
            }
    return values
