"""The chance that a user looks at each position."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.api.randomness import refuse_ranked_log
from recspark.io.normalize import id_columns
from recspark.io.sources import Source
from recspark.io.tables import as_source
from recspark.rankers.probabilities import MAX_POSITION, slots_of
from recspark.spark.frames import small_frame
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError
from recspark.stats.intervals import standard_error, t_quantile


def estimate_examination(log: DataFrame | pd.DataFrame, columns: Columns) -> DataFrame:
    """Each position's click rate over the highest one, from a log whose positions were random.

    A log that a ranker ordered is refused, since its better items stand higher.

    Args:
        log: A row for each impression, with its label.
        columns: Names the item, `position`, `relevance`, and the user or else the request.

    Returns:
        The position, `examination` with `ci_low` and `ci_high` over users, and `rows`.
    """
    source = as_source(log, "log", columns)
    if not source.find(columns.user) and columns.request:
        source = source.with_roles(user=columns.request)
    position, label = source.required("position"), source.required("relevance")
    grade = source.grade()
    source.refuse(label, grade.isNull() | F.isnan(grade), "so that row has no label.")
    slot = source.number(position).cast("double").alias("slot")
    rows = source.frame.select(
        *id_columns(source, "user"), slot, (grade > 0).cast("long").alias("hit")
    )
    each = rows.groupBy("user", "slot").agg(
        F.expr("double(sum(hit)) x"), F.expr("double(count(*)) y")
    )
    rates = each.groupBy("slot").agg(F.expr("sum(x) / sum(y) AS rate")).take(MAX_POSITION + 1)
    slots_of(
        {"item": np.empty(len(rates)), "slot": np.array([r.slot for r in rates], float)}, "log"
    )
    if not any(row.rate for row in rates):
        raise InputError("The log has no click, so no position can be told from another.")
    best = max(rates, key=lambda row: (row.rate, -row.slot)).slot
    top = each.where(F.col("slot") == best).selectExpr("`user`", "x AS u", "y AS v")
    terms = "xyuv"
    sums = [F.expr(f"coalesce(sum({a} * {b}), 0)") for a in terms for b in terms]
    found = (
        each.join(top, "user", "left").groupBy("slot").agg(*map(F.sum, "xy"), F.count("*"), *sums)
    )
    by_slot = {int(row[0]): row[1:] for row in found.collect()}
    refuse_ranked_log(source, {at: int(own[1]) for at, own in by_slot.items()})
    table = [
        (at, *_relative(own, by_slot[int(best)]), int(own[1]))
        for at, own in sorted(by_slot.items())
    ]
    schema = "position int, examination double, ci_low double, ci_high double, rows long"
    return small_frame(rows.sparkSession, table, schema).withColumnRenamed(
        "position", position.name
    )


def _relative(own: Any, best: Any) -> tuple[float, float | None, float | None]:
    """The ratio of two rates, with the delta method's interval on its logarithm."""
    value = own[0] / own[1] / (best[0] / best[1])
    if own is best or not value or min(own[2], best[2]) < 2:
        return value, None, None
    products = np.reshape(own[3:], (4, 4)).copy()
    products[2:, 2:] = np.reshape(best[3:], (4, 4))[:2, :2]
    weights = np.array([1 / own[0], -1 / own[1], -1 / best[0], 1 / best[1]])
    spread = t_quantile(own[2]) * standard_error(weights, products, own[2])
    return value, value * math.exp(-spread), value * math.exp(spread)


def read_examination(given: Source | Mapping[int, float]) -> dict[int, float]:
    """From a table with the position and `examination`, or from a mapping."""
    if isinstance(given, Source):
        place = given.find(given.columns.position) or given.named("position", "the positions")
        fields = place, given.named("examination", "the chance that each is looked at")
        pairs = list(map(tuple, given.frame.select(*map(given.number, fields)).take(MAX_POSITION)))
    else:
        pairs = list(given.items())
    for position, chance in pairs:
        if not (isinstance(position, Real) and isinstance(chance, Real) and 0 < float(chance) <= 1):
            raise InputError(
                f"examination has {chance!r} for the position {position!r}. Give each position a "
                "chance above 0 and at most 1."
            )
    slots = np.array([pair[0] for pair in pairs], float)
    positions = slots_of({"item": slots, "slot": slots}, "examination").tolist()
    if len(set(positions)) < len(positions):
        raise InputError("examination has a position twice. Keep one row for each.")
    return dict(zip(positions, (float(pair[1]) for pair in pairs), strict=True))
