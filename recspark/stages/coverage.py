"""How much of the catalogue each group's top items reach."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


@dataclass(frozen=True)
class Reach:
    """The distinct items in one group's top lists."""

    covered: dict[int, int]
    """For each k, those in the catalogue."""
    outside: int
    """At the largest k, those that are not."""


def reach_by_group(users: DataFrame, catalogue: DataFrame, cuts: Sequence[int]) -> dict[int, Reach]:
    """The reach of each `group` whose users have any `top_items`. `catalogue` has no repeats."""
    best = (
        users.select("group", F.posexplode("top_items").alias("position", "item"))
        .groupBy("group", "item")
        .agg(F.min("position").alias("position"))
    )
    marked = best.join(catalogue.withColumn("known", F.lit(True)), "item", "left")
    counts = marked.groupBy("group").agg(
        F.expr("count_if(known IS NULL)"),
        *(F.expr(f"count_if(known AND position < {k})") for k in cuts),
    )
    return {
        group: Reach(dict(zip(cuts, covered, strict=True)), outside)
        for group, outside, *covered in counts.collect()
    }
