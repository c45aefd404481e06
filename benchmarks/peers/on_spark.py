"""`python on_spark.py PEER FOLDER WARM_UP_FOLDER K ...`: a peer's seconds and values, as JSON.

This runs in the peers' environment, in a session of its own.
"""

import json
import os
import sys
import time

from pyspark.sql import DataFrame, SparkSession
from recommenders.evaluation import spark_evaluation  # type: ignore[import-not-found]
from replay import metrics  # type: ignore[import-not-found]


def replay(lists: DataFrame, truth: DataFrame, ks: list[int]) -> dict[str, float]:
    offline = metrics.OfflineMetrics(
        [getattr(metrics, name)(ks) for name in ("Precision", "Recall", "NDCG", "MAP")],
        query_column="user_id",
        item_column="item_id",
        rating_column="score",
        allow_caching=True,
    )
    return {name.lower(): value for name, value in offline(lists, truth).items()}


def recommenders(lists: DataFrame, truth: DataFrame, ks: list[int]) -> dict[str, float]:
    truth, found = truth.selectExpr("*", "1.0 AS relevance"), {}
    for k in ks:
        evaluation = spark_evaluation.SparkRankingEvaluation(
            truth, lists, k, "top_k", "user_id", "item_id", "relevance", "score"
        )
        for name in ("precision", "recall", "ndcg", "map"):
            found[f"{name}@{k}"] = getattr(evaluation, f"{name}_at_k")()
    return found


def main() -> None:
    name, folder, warm_up, *ks = sys.argv[1:]
    peer = {"RePlay": replay, "Recommenders": recommenders}[name]
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-Xms8g -XX:+AlwaysPreTouch",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    spark = SparkSession.builder.master("local[*]").config(map=dict(settings)).getOrCreate()
    for place in (warm_up, folder):
        started = time.perf_counter()
        lists, truth = (spark.read.parquet(f"{place}/{table}") for table in ("lists", "truth"))
        values = peer(lists, truth, list(map(int, ks)))
    print(json.dumps([time.perf_counter() - started, values]))


if __name__ == "__main__":
    main()
