"""The caps that bound a baseline's work, and the queries that count what exceeds them."""

from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.spark.frames import union


class Ratings(NamedTuple):
    """Ratings, of which each user or each item has a bounded number."""

    rows: DataFrame
    """`user`, `item`, `rating`, and a hash of both ids, `lot`."""
    size: int
    """The number of rows."""
    over_cap: int
    """How many users or items had more ratings, and kept those with the lowest lots."""
    largest: float
    """The largest absolute rating."""


def capped(rows: DataFrame, side: str, most: int) -> Ratings:
    """Keep `most` ratings of each user or item (the `side`)."""
    each = rows.groupBy(side).agg(F.expr("count(*) AS n"), F.expr("max(abs(rating)) AS largest"))
    totals = each.selectExpr(f"sum(least(n, {most}))", f"count_if(n > {most})", "max(largest)")
    size, over_cap, largest = totals.collect()[0]
    if over_cap:
        place = F.row_number().over(Window.partitionBy(side).orderBy("lot"))
        rows = rows.withColumn("place", place).where(F.col("place") <= most).drop("place")
    return Ratings(rows, size, over_cap, largest)


def most_frequent(transitions: DataFrame, most: int) -> tuple[DataFrame, int]:
    """Leave out the rarest transitions if there are over `most`, and count those.

    Each `previous` item that loses any gets one row with 0 `times`, for the ranker to know.
    """
    sizes = sorted(transitions.groupBy("times").count().collect())
    total = kept = sum(size for _, size in sizes)
    rarest = 0
    for times, size in sizes:
        if kept > most:
            rarest, kept = times, kept - size
    if not rarest:
        return transitions, 0
    is_rare = F.col("times") <= rarest
    marks = transitions.where(is_rare).groupBy("previous").agg(F.min("item").alias("item"))
    marks = marks.withColumn("times", F.lit(0).cast("long"))
    return union([transitions.where(~is_rare), marks]), total - kept
