"""How each group's top items spread over the catalogue."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F


class Spread(NamedTuple):
    """The items in one group's top lists at one k."""

    covered: int = 0
    outside: int = 0
    """The distinct items that are in the catalogue, and those that are not."""
    gini: float | None = None
    entropy: float | None = None


def spread_by_group(
    users: DataFrame, catalogue: DataFrame, size: int, cuts: Sequence[int]
) -> dict[tuple[int, int], Spread]:
    """The spread of each `group` with any `top_items`, at each k. `catalogue` has no repeats."""
    at_cuts = ", ".join(f"struct({k} AS k, count_if(position < {k}) AS shown)" for k in set(cuts))
    shown = (
        users.select("group", F.posexplode("top_items").alias("position", "item"))
        .groupBy("group", "item")
        .agg(F.expr(f"array({at_cuts}) AS cuts"))
        .join(catalogue.withColumn("known", F.lit(True)), "item", "left")
        .selectExpr("group", "known", "inline(cuts)")
        .where("shown > 0")
    )
    # Items that are shown equally often share a row, so the window sorts few rows.
    alike = shown.groupBy("group", "k", "shown").agg(
        F.expr("count(known) AS items"), F.expr("count_if(known IS NULL) AS outside")
    )
    most_first = Window.partitionBy("group", "k").orderBy(F.desc("shown"))
    alike = alike.withColumn("ahead", F.sum("items").over(most_first) - F.col("items"))
    slots, total = "double(items) * shown", "sum(double(items) * shown)"
    spreads = alike.groupBy("group", "k").agg(
        F.sum("items"),
        F.sum("outside"),
        F.expr(f"try_divide(sum({slots} * ({size}L - 2 * ahead - items)), {size}L * {total})"),
        F.expr(f"try_divide({total} * log2({total}) - sum({slots} * log2(shown)), {total})"),
    )
    return {(group, k): Spread(*rest) for group, k, *rest in spreads.collect()}
