"""Estimate examination from the swaps that a log already has. `swap_fit.py` has the method.

Spark adds up the log in three queries, and the driver gets only sums for pairs of positions.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.core.examination import Examination
from recspark.core.ragged import Array
from recspark.io.shapes.entries import TRUTH, as_rows
from recspark.io.shapes.normalize import id_columns
from recspark.io.sources import Source, column
from recspark.position_bias.swap_fit import fit_curve, log_covariance, unlinked
from recspark.rankers.observed import MAX_POSITION, slots_of
from recspark.spec.errors import InputError
from recspark.spec.tables import some_of
from recspark.stats.intervals import t_quantile

MAX_POSITIONS = 200
"""The work and the driver's sums grow with the square of the last position."""


class Harvest(NamedTuple):
    """An estimated curve, and the log's number of rows at each position."""

    curve: Examination
    rows: Mapping[int, int]


def harvest(log: Source, context: Sequence[str]) -> Harvest:
    """Estimate the curve. `context` names the columns that, with the item, fix relevance."""
    rows = impressions(log, context)
    counts = _rows_by_position(log, rows)
    positions = sorted(counts)
    rows = rows.where("cell IS NOT NULL").withColumn("slot", F.col("slot").cast("int"))
    cells = _swapped_cells(rows)
    sums = _as_matrix(_pair_sums(cells), positions)
    _refuse_unlinked(log, context, sums, positions)
    fitted = fit_curve(sums)
    chances = dict(zip(positions, fitted.tolist(), strict=True))

    scores = _score_products(rows, cells, chances).collect()
    users = {row.p: row.users for row in scores if row.p == row.q}
    if min(users.values()) < 2:
        raise InputError(
            f"{log.label}: the clicks on the swaps of position {min(users, key=users.__getitem__)} "
            "are all of one user, so the curve's error cannot be told. Give a longer log."
        )
    own = log_covariance(sums, fitted, _as_matrix(scores, positions), max(users.values()))
    covariance = np.zeros((positions[-1], positions[-1]))
    index = np.array(positions) - 1
    covariance[np.ix_(index, index)] = own
    intervals = {}
    for at in positions[1:]:
        factor = float(np.exp(t_quantile(users[at]) * np.sqrt(covariance[at - 1, at - 1])))
        intervals[at] = chances[at] / factor, chances[at] * factor
    return Harvest(Examination(chances, intervals, covariance), counts)


def impressions(log: Source, context: Sequence[str]) -> DataFrame:
    """The log's `user`, `slot`, `hit` and `cell`, which is a hash of the context and the item."""
    log = as_rows(log, TRUTH)
    if not log.find(log.columns.user) and log.columns.request:
        log = log.with_roles(user=log.columns.request)
    log.required("relevance")
    user, item = id_columns(log, "user", "item")
    keys: list[Column] = [item]
    for name in context:
        field = log.named(name, "named in context")
        if "map<" in field.dataType.simpleString():
            raise log.wrong_type(field, "values that can be compared, as a context")
        # Spark's hash skips a null, and so could not tell in which column it stood.
        keys += [column(field), column(field).isNull()]
    return log.frame.select(
        user,
        F.when(item.isNotNull(), F.xxhash64(*keys)).alias("cell"),
        log.number(log.required("position")).cast("double").alias("slot"),
        (F.nanvl(log.grade(), F.lit(None)) > 0).alias("hit"),
    )


def _rows_by_position(log: Source, rows: DataFrame) -> dict[int, int]:
    """Count each position's rows with an item, and refuse bad positions and labels."""
    counts = "count(cell) AS shown", "count_if(hit) AS clicks", "count_if(hit IS NULL) AS unknown"
    found = rows.groupBy("slot").agg(*map(F.expr, counts)).take(MAX_POSITION + 1)
    slots = np.array([row.slot for row in found], float)
    positions = slots_of({"slot": slots}, log.label).tolist()
    if unknown := sum(row.unknown for row in found):
        raise InputError(
            f"{log.label}: the column {log.columns.relevance!r} is missing in {unknown:,} rows. "
            "Examination needs a click, or a 0, in each. Fill them in, or filter them out."
        )
    if not any(row.clicks for row in found):
        raise InputError(f"{log.label} has no click, so no position can be told from another.")
    if all(row.clicks >= row.shown for row in found):
        raise InputError(
            f"{log.label} has a click in every row. Examination needs the impressions without one "
            "too."
        )
    if max(positions) > MAX_POSITIONS:
        raise InputError(
            f"{log.label} has the position {max(positions):,}, and swaps are harvested up to "
            f"{MAX_POSITIONS}. Filter out the later ones."
        )
    return {at: row.shown for at, row in zip(positions, found, strict=True)}


def _swapped_cells(rows: DataFrame) -> DataFrame:
    """Each cell that was shown at several positions: its `total` of rows, and its `places`."""
    places = rows.groupBy("cell", "slot").agg(
        F.expr("count(*) AS shown"), F.expr("count_if(hit) AS clicks")
    )
    cells = places.groupBy("cell").agg(
        F.expr("sum(shown) AS total"), F.expr("collect_list(struct(slot, shown, clicks)) AS places")
    )
    return cells.where("size(places) > 1")


def _pair_sums(cells: DataFrame) -> list[Sequence[float]]:
    """(p, q, the clicks at p, each times its cell's share of rows at q)."""
    clicked = cells.selectExpr("total", "places", "explode(places) AS own").where("own.clicks > 0")
    pairs = clicked.selectExpr("total", "own", "explode(places) AS other")
    terms = pairs.where("own.slot != other.slot").selectExpr(
        "own.slot AS p", "other.slot AS q", "own.clicks * (other.shown / total) AS term"
    )
    return list(terms.groupBy("p", "q").agg(F.sum("term")).collect())


def _score_products(rows: DataFrame, cells: DataFrame, chances: Mapping[int, float]) -> DataFrame:
    """(p, q, the products of `log_covariance`, `users`)."""
    curve = F.array(*(F.lit(chances.get(at, 0.0)) for at in range(max(chances) + 1)))
    clicks = rows.where("hit").join(cells, "cell").withColumn("e", curve)
    pairs = clicks.selectExpr("`user`", "slot", "total", "e", "explode(places) AS other")
    terms = pairs.where("slot != other.slot").selectExpr(
        "`user`",
        "slot AS p",
        "other.slot AS q",
        "other.shown / total * e[other.slot] / (e[slot] + e[other.slot]) AS t",
    )
    signed = terms.selectExpr("`user`", "stack(2, p, t, q, -t) AS (slot, t)")
    scores = signed.groupBy("user", "slot").agg(F.expr("sum(t) AS score"))
    users = scores.groupBy("user").agg(F.expr("collect_list(struct(slot, score)) AS scores"))
    products = (
        users.selectExpr("scores", "explode(scores) AS own")
        .selectExpr("own", "explode(scores) AS other")
        .selectExpr("own.slot AS p", "other.slot AS q", "own.score * other.score AS product")
    )
    return products.groupBy("p", "q").agg(F.sum("product"), F.expr("count(*) AS users"))


def _as_matrix(entries: Sequence[Sequence[float]], positions: Sequence[int]) -> Array:
    """`(positions, positions)`, from rows that start with two positions and a value."""
    index: dict[float, int] = {at: number for number, at in enumerate(positions)}
    matrix = np.zeros((len(positions), len(positions)))
    for p, q, value, *_ in entries:
        matrix[index[p], index[q]] = value
    return matrix


def _refuse_unlinked(
    log: Source, context: Sequence[str], sums: Array, positions: Sequence[int]
) -> None:
    same = f" for the same {' and '.join(context)}" if context else ""
    if not sums.any():
        raise InputError(
            f"{log.label} has no swaps: no item with a click was shown at two positions{same}. So "
            "position bias cannot be told from relevance. Give a log that several rankers or "
            "versions served, or known chances, as in examination={1: 1.0, 2: 0.6}."
        )
    if apart := [str(at) for at, alone in zip(positions, unlinked(sums), strict=True) if alone]:
        raise InputError(
            f"{log.label}: no chain of swaps links the position{'s' * (len(apart) > 1)} "
            f"{some_of(apart)} to position {positions[0]}. A link takes items that were shown at "
            f"both of two positions{same}, with clicks at each. Give a longer log, or filter out "
            "the rows at those positions."
        )
