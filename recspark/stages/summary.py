"""Turn a plan's per-user rows into the rows of `metrics` and `checks`."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

from pyspark.sql import functions as F

from recspark.checks import CheckRow, check_rows
from recspark.errors import InputError
from recspark.estimates import Estimate, mean_of_ratios, ratio_of_sums
from recspark.metrics import Metric
from recspark.stages import audit
from recspark.stages.aggregate import Group, number_groups, segment_name, sum_groups
from recspark.stages.coverage import Reach, reach_by_group
from recspark.stages.plan import Plan
from recspark.stages.pooled import pooled_auc

METRICS_SCHEMA = (
    "model string, segment string, segment_value string, metric string, k int, view string, "
    "value double, users long, ci_low double, ci_high double"
)

_TIERS = ("cold", "light", "medium", "heavy")


@dataclass(frozen=True)
class Summary:
    """The small results of a run, in the order of `METRICS_SCHEMA` and `CHECKS_SCHEMA`."""

    metrics: list[tuple[Any, ...]]
    checks: list[CheckRow]


def summarise(plan: Plan) -> Summary:
    """Run the plan. The rows are read once, and again only for coverage and pooled AUC."""
    request, models = plan.request, list(plan.lists)
    groups = sum_groups(plan.rows, plan.segments, len(request.per_user), audit.counters(plan))
    groups.sort(key=lambda g: (models.index(g.model), g.segment, *_value_order(g.segment_value)))
    counts = {group.model: dict(group.counts) for group in groups if group.segment < 0}
    audit.refuse_bad_input(plan, counts)
    for model, found in audit.overlaps(plan, counts).items():
        counts[model] |= found

    values = _per_user_estimates(plan, groups)
    if request.pooled:
        aucs = pooled_auc(number_groups(plan.rows, plan.segments, groups))
        for i, group in enumerate(groups):
            for metric in request.pooled:
                values[i, metric, "micro"] = Estimate(
                    aucs.get(i), group.counts["users_with_scores"]
                )
    if request.catalogue:
        for i, size, reach in _reaches(plan, groups):
            users = groups[i].counts["users_evaluated"]
            for metric in request.catalogue:
                covered = reach.covered.get(metric.k or 0, 0)
                values[i, metric, "macro"] = Estimate(covered / size, users)
            if groups[i].segment < 0:
                counts[groups[i].model] |= {
                    "items_outside_catalogue": reach.outside,
                    "top_items": reach.outside + max(reach.covered.values(), default=0),
                }

    metrics = [
        (
            *(group.model, segment_name(group, plan.segments), group.segment_value),
            *(metric.definition.name, metric.k, view, *astuple(values[i, metric, view])),
        )
        for i, group in enumerate(groups)
        for metric in request.metrics
        for view in ("macro", "micro")
        if (i, metric, view) in values
    ]
    return Summary(metrics, [row for model in models for row in check_rows(model, counts[model])])


def _per_user_estimates(plan: Plan, groups: list[Group]) -> dict[tuple[int, Metric, str], Estimate]:
    values = {}
    for i, group in enumerate(groups):
        for metric, sums in zip(plan.request.per_user, group.sums, strict=True):
            views = metric.definition.views
            ceiling = 1.0 if metric.definition.normalised else math.inf
            macro = ratio_of_sums if views == "weighted" else mean_of_ratios
            values[i, metric, "macro"] = macro(sums, ceiling)
            if views == "ratio":
                values[i, metric, "micro"] = ratio_of_sums(sums, ceiling)
    return values


def _reaches(plan: Plan, groups: list[Group]) -> Iterator[tuple[int, int, Reach]]:
    """Each group's index, the catalogue's size, and what the group reaches of it."""
    inputs = plan.inputs
    source = inputs.items or inputs.train
    if plan.catalogue is None or source is None:
        return
    catalogue = plan.catalogue.distinct()
    rows, size = catalogue.agg(F.count("*"), F.count("item")).collect()[0]
    if not size:
        raise InputError(f"{source.label} has no items, so there is no catalogue to cover.")
    if inputs.items and rows > size:
        raise InputError(f"{source.label}: the column {source.columns.item!r} has a null id.")
    cuts = [metric.k or 0 for metric in plan.request.catalogue]
    reaches = reach_by_group(number_groups(plan.rows, plan.segments, groups), catalogue, cuts)
    for i in range(len(groups)):
        yield i, size, reaches.get(i, Reach({}, 0))


def _value_order(value: str) -> tuple[int, str]:
    """Activity tiers in their own order, and other values alphabetically."""
    tier = value.partition(" ")[0]
    return _TIERS.index(tier) if tier in _TIERS else len(_TIERS), value
