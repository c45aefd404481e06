"""Scored rows in Parquet: 100 for each user, with 10 relevant items."""

import tracemalloc
from functools import partial
from pathlib import Path

from pyspark.ml.evaluation import RankingEvaluator
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import recspark as rs
from benchmarks.timing import race

USERS, ITEMS = 200_000, 50_000
CUTS = (10, 50, 100)
MLLIB_NAMES = {
    "precision": "precisionAtK",
    "recall": "recallAtK",
    "ndcg": "ndcgAtK",
    "map": "meanAveragePrecisionAtK",
}


def generate(spark: SparkSession, folder: Path, users: int) -> None:
    """Rows grouped by user, in no order of score. A third of the relevant items are listed.

    No item repeats and no scores tie, since RankingEvaluator has no rule for either.
    """
    item = f"pmod(pmod(xxhash64(user_id), {ITEMS}) + slot * 37, {ITEMS}) AS item_id"
    rows = spark.range(users * 100, numPartitions=8)
    rows.selectExpr("id", "id div 100 AS user_id", "id % 100 AS slot").selectExpr(
        "user_id", item, "pmod(xxhash64(id, 1), 1000000000000000) / 1e15 AS score"
    ).write.parquet(str(folder / "lists"))
    rows = spark.range(users * 10, numPartitions=2)
    rows.selectExpr(
        "id div 10 AS user_id", "id % 10 * 30 + pmod(xxhash64(id), 30) AS slot"
    ).selectExpr("user_id", item).write.parquet(str(folder / "truth"))


def with_recspark(spark: SparkSession, folder: Path) -> dict[str, float]:
    """From the files to the means, with both views, intervals and all checks."""
    lists, truth = (spark.read.parquet(str(folder / name)) for name in ("lists", "truth"))
    result = rs.evaluate(lists, truth, [f"{name}@{k}" for name in MLLIB_NAMES for k in CUTS])
    result.checks.collect()
    return {f"{r.metric}@{r.k}": r.value for r in result.metrics.collect() if r.view == "macro"}


def with_ranking_evaluator(spark: SparkSession, folder: Path) -> dict[str, float]:
    """From the files to the means. The lists are built in the JVM, once, and cached."""
    lists, truth = (spark.read.parquet(str(folder / name)) for name in ("lists", "truth"))
    item = F.col("item_id").cast("double").alias("item")
    best_first = F.sort_array(F.collect_list(F.struct("score", item)), asc=False)["item"]
    predictions = lists.groupBy("user_id").agg(best_first.alias("prediction"))
    labels = truth.groupBy("user_id").agg(F.collect_list(item).alias("label"))
    both = predictions.join(labels, "user_id").drop("user_id").cache()
    try:
        return {
            f"{name}@{k}": RankingEvaluator(metricName=theirs, k=k).evaluate(both)  # type: ignore[arg-type]
            for name, theirs in MLLIB_NAMES.items()
            for k in CUTS
        }
    finally:
        both.unpersist(blocking=True)


def beside_ranking_evaluator(spark: SparkSession, folder: Path, rounds: int) -> None:
    """Precision, recall, NDCG and MAP at three cut-offs."""
    generate(spark, folder, USERS)
    ways = {
        "recspark": partial(with_recspark, spark, folder),
        "RankingEvaluator": partial(with_ranking_evaluator, spark, folder),
    }
    race(f"{USERS:,} users x 100 scored rows, 12 metrics", ways, rounds)


def driver_memory(spark: SparkSession, folder: Path, rounds: int) -> None:
    """The peak of what the driver's Python allocates in a run, as the users multiply."""
    print("\nPeak Python allocation on the driver")
    for users in (USERS // 100, USERS // 10, USERS):
        generate(spark, folder / str(users), users)
        with_recspark(spark, folder / str(users))
        tracemalloc.start()
        with_recspark(spark, folder / str(users))
        print(f"  {users:,} users: {tracemalloc.get_traced_memory()[1] / 1024:.0f} KiB")
        tracemalloc.stop()
