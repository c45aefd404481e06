"""Exact AUC over all of a group's scores, without bringing them to one place."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.kernels.pooling import STRETCH_SCHEMA, merge_partition


def pooled_auc(users: DataFrame) -> dict[int, float | None]:
    """The AUC of each `group`, from its users' `relevant_scores` and `other_scores`.

    Each distinct score becomes one row, those are sorted into ranges, and each range shrinks to a
    few counts. Only the counts meet.
    """
    scores = users.selectExpr(
        "group",
        "size(relevant_scores) AS hits",
        "posexplode(concat(relevant_scores, other_scores)) AS (position, score)",
    )
    distinct = scores.groupBy("group", "score").agg(
        F.expr("double(count_if(position < hits)) AS relevant"),
        F.expr("double(count_if(position >= hits)) AS other"),
    )
    stretches = (
        distinct.withColumn("won", F.expr("relevant * other / 2"))
        .orderBy("group", "score")
        .mapInPandas(merge_partition, STRETCH_SCHEMA)
    )
    lower = Window.partitionBy("group").orderBy("score")
    below = F.sum("other").over(lower) - F.col("other")
    totals = (
        stretches.withColumn("below", below)
        .groupBy("group")
        .agg(F.expr("try_divide(sum(won + relevant * below), sum(relevant) * sum(other))"))
    )
    return {row[0]: row[1] for row in totals.collect()}
