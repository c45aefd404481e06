"""Estimate position bias: the chance that a user looks at each position of a list."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.examination import Examination
from recspark.io.opening.tables import Table, as_source
from recspark.io.shapes.normalize import id_columns
from recspark.io.sources import Source
from recspark.position_bias.curves import COVARIANCE
from recspark.position_bias.randomness import refuse_ranked_log
from recspark.position_bias.swaps import MAX_POSITIONS, Harvest, harvest
from recspark.rankers.observed import MAX_POSITION, slots_of
from recspark.spark.frames import small_frame
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError
from recspark.stats.intervals import standard_error, t_quantile

_SCHEMA = "position int, examination double, ci_low double, ci_high double, rows long"


def estimate_examination(
    log: Table, columns: Columns, *, context: str | Iterable[str] | None = None
) -> DataFrame:
    """Estimate the chance that a user looks at each position. See docs/off-policy.md.

    With `context`, it comes from the log's swaps: items that were shown at several positions in the
    same context, as when several rankers or versions served. The first position has 1.

    Without it, the log's positions must have been random, and the estimate is each position's click
    rate over the highest. A log that a ranker ordered is then refused.

    Args:
        log: A row for each impression, with its label.
        columns: Names the item, `position`, `relevance`, and the user or else the request.
        context: The columns that, with the item, fix its relevance, such as `["query"]`.

    Returns:
        The position, `examination` with `ci_low` and `ci_high` over users, `rows`, and
        `log_covariance`, from which `evaluate` adds the curve's error to `pbm`.
    """
    source = as_source(log, "log", columns)
    if context is None:
        curve, rows = _from_random_positions(source)
    else:
        curve, rows = harvest(source, [context] if isinstance(context, str) else list(context))
    table = []
    for at, chance in curve.chances.items():
        low, high = curve.intervals.get(at, (None, None))
        errors = None if curve.covariance is None else json.dumps(curve.covariance[at - 1].tolist())
        table.append((at, chance, low, high, rows[at], errors))
    frame = small_frame(source.frame.sparkSession, table, f"{_SCHEMA}, {COVARIANCE} string")
    return frame.withColumnRenamed("position", source.required("position").name)


def _from_random_positions(source: Source) -> Harvest:
    columns = source.columns
    if not source.find(columns.user) and columns.request:
        source = source.with_roles(user=columns.request)
    position = source.required("position")
    label = source.required("relevance")
    grade = source.grade()
    source.refuse(label, grade.isNull() | F.isnan(grade), "so that row has no label.")
    slot = source.number(position).cast("double").alias("slot")
    rows = source.frame.select(
        *id_columns(source, "user"), slot, (grade > 0).cast("long").alias("hit")
    )
    per_user = rows.groupBy("user", "slot").agg(
        F.expr("double(sum(hit)) AS clicks"), F.expr("double(count(*)) AS impressions")
    )
    rate = F.expr("sum(clicks) / sum(impressions) AS rate")
    rates = per_user.groupBy("slot").agg(rate).take(MAX_POSITION + 1)
    slots = np.array([row.slot for row in rates], float)
    slots_of({"slot": slots}, "log")  # Refuses invalid positions.
    if not any(row.rate for row in rates):
        raise InputError("The log has no click, so no position can be told from another.")
    best = max(rates, key=lambda row: (row.rate, -row.slot)).slot
    by_slot = _position_sums(per_user, best)
    shown = {at: int(sums.impressions) for at, sums in by_slot.items()}
    refuse_ranked_log(source, shown)
    return Harvest(curve_of_rates(by_slot, int(best)), shown)


class PositionSums(NamedTuple):
    """One position's sums over its users."""

    clicks: float
    impressions: float
    users: int
    products: list[float]
    """The 4 x 4 products of a user's clicks and impressions, here and at the best position."""


def _position_sums(per_user: DataFrame, best: float) -> dict[int, PositionSums]:
    """By position, what it takes to compare its click rate with that of the position `best`."""
    at_best = per_user.where(F.col("slot") == best).selectExpr(
        "`user`", "clicks AS best_clicks", "impressions AS best_impressions"
    )
    terms = "clicks", "impressions", "best_clicks", "best_impressions"
    products = [F.expr(f"coalesce(sum({a} * {b}), 0)") for a in terms for b in terms]
    by_slot = per_user.join(at_best, "user", "left").groupBy("slot")
    totals = by_slot.agg(F.sum("clicks"), F.sum("impressions"), F.count("*"), *products)
    return {
        int(slot): PositionSums(clicks, impressions, users, sums)
        for slot, clicks, impressions, users, *sums in totals.collect()
    }


def curve_of_rates(by_slot: Mapping[int, PositionSums], best: int) -> Examination:
    """Each position's click rate over that of the position `best`, with the errors of their logs.

    All ratios divide by one rate, and so share its error. That is their covariance. It grows with
    the square of the last position, so a very long curve has only its intervals.
    """
    base, last = by_slot[best], max(by_slot)
    chances, intervals, variances, shared = {}, {}, np.zeros(last), []
    for at, sums in sorted(by_slot.items()):
        chance = chances[at] = sums.clicks / sums.impressions / (base.clicks / base.impressions)
        if at == best or not chance or min(sums.users, base.users) < 2:
            continue
        error, of_base = _errors_of_ratio(sums, base)
        factor = math.exp(t_quantile(sums.users) * error)
        intervals[at], variances[at - 1] = (chance / factor, chance * factor), error**2
        shared.append(of_base)
    if last > MAX_POSITIONS or not shared:
        return Examination(chances, intervals)
    has_error = variances > 0
    common = np.clip(np.mean(shared), 0, variances[has_error].min(initial=np.inf))
    covariance = np.outer(has_error, has_error) * common
    np.fill_diagonal(covariance, variances)
    return Examination(chances, intervals, covariance)


def _errors_of_ratio(sums: PositionSums, best: PositionSums) -> tuple[float, float]:
    """By the delta method, the standard error of the log of a position's rate over the best one's.

    Also returns the part of its variance that comes from the best position alone.
    """
    products = np.reshape(sums.products, (4, 4))
    # The best position's own products are over all its users, also those who lack this one.
    products[2:, 2:] = np.reshape(best.products, (4, 4))[:2, :2]
    own = np.array([1 / sums.clicks, -1 / sums.impressions, 0, 0])
    base = np.array([0, 0, 1 / best.clicks, -1 / best.impressions])
    return standard_error(own - base, products, sums.users), float((base - own) @ products @ base)
