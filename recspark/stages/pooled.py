"""AUC over all of a group's scores, without bringing them to one place."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.kernels.pooling import STRETCH_SCHEMA, merge_partition


@dataclass(frozen=True)
class Curve:
    """A group's scored rows: how many of each kind, and how their pairs came out."""

    relevant: float = 0
    other: float = 0
    won: float = 0
    doubt: float = 0
    """The most by which binning can have changed `won`."""

    def auc(self, unscored_relevant: int, unscored_other: int) -> tuple[float | None, float | None]:
        """The AUC, with unscored candidates tied for last, and its error bound."""
        pairs = (self.relevant + unscored_relevant) * (self.other + unscored_other)
        won = self.won + (self.relevant + unscored_relevant / 2) * unscored_other
        return (won / pairs, self.doubt / pairs) if pairs else (None, None)


def exact_curves(users: DataFrame, pools: Mapping[str, DataFrame]) -> dict[int, Curve]:
    """The curve of each `group`, from its users' `relevant_scores` and `other_scores`.

    A baseline's user who `has_rest` also has each `score` of its pool, less their `taken_scores`.

    Each distinct score becomes one row, those are sorted into ranges, and each range shrinks to a
    few counts. Only the counts meet.
    """
    scores = users.selectExpr(
        "group",
        "size(relevant_scores) AS hits",
        "posexplode(concat(relevant_scores, other_scores)) AS (position, score)",
    )
    scores = scores.selectExpr(
        "group", "score", "bigint(position < hits) AS relevant", "bigint(position >= hits) AS other"
    )
    if pools:
        scores = scores.union(_rest(users, pools))
    relevant, other = (f"double(sum({kind}))" for kind in ("relevant", "other"))
    distinct = scores.groupBy("group", "score").agg(
        F.expr(f"{relevant} AS relevant"),
        F.expr(f"{other} AS other"),
        F.expr(f"{relevant} * {other} / 2 AS won"),
        F.expr("0D AS doubt"),
    )
    return add_up(distinct.orderBy("group", "score").mapInPandas(merge_partition, STRETCH_SCHEMA))


def _rest(users: DataFrame, pools: Mapping[str, DataFrame]) -> DataFrame:
    rest = users.selectExpr("group", "explode(taken_scores) AS score", "0L", "-1L")
    sizes = users.where("has_rest").groupBy("model", "group").agg(F.count("*").alias("users"))
    for model, pool in pools.items():
        own = F.broadcast(sizes.where(F.col("model") == F.lit(model)))
        counts = pool.groupBy("score").agg(F.count("*").alias("items")).crossJoin(own)
        rest = rest.union(counts.selectExpr("group", "score", "0L", "users * items"))
    return rest


def add_up(stretches: DataFrame) -> dict[int, Curve]:
    """The curve of each `group`, from its stretches, which must be few enough for one task."""
    up_to_here = Window.partitionBy("group").orderBy("score")
    below = F.sum("other").over(up_to_here.rowsBetween(Window.unboundedPreceding, 0)) - F.col(
        "other"
    )
    totals = (
        stretches.withColumn("won", F.col("won") + F.col("relevant") * below)
        .groupBy("group")
        .sum("relevant", "other", "won", "doubt")
    )
    return {row[0]: Curve(*row[1:]) for row in totals.collect()}
