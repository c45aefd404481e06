"""`recspark demo`: generate data, train Spark ALS on it, and describe its evaluation."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, SparkSession

from recspark.job.config import Config
from recspark.spark.paths import absolute
from recspark.spark.unwritable import explaining_unwritable
from recspark.splits.temporal import temporal_split
from recspark.synthetic import generate

_SEED, _CUTOFF, _HORIZON, _LIST_LENGTH = 7, "2025-04-01", "14d", 200


def prepare_demo(spark: SparkSession, output: str, announce: Callable[[str], None]) -> Config:
    """Write the demo's inputs under `output`, and return the config that evaluates them."""

    def save(frame: DataFrame, name: str) -> dict[str, str]:
        path = f"{absolute(spark, output)}/inputs/{name}"
        with explaining_unwritable(f"The output {output}"):
            frame.coalesce(1).write.mode("overwrite").parquet(path)
        return {"path": path, "format": "parquet"}

    announce("Generating users, items and ratings")
    world = generate(_SEED)
    inputs = {
        "interactions": save(spark.createDataFrame(world.events), "interactions"),
        "users": save(spark.createDataFrame(world.users), "users"),
        "items": save(spark.createDataFrame(world.items), "items"),
    }

    announce("Training ALS")
    events = spark.read.parquet(inputs["interactions"]["path"])
    als = ALS(
        userCol="user_id",
        itemCol="item_id",
        ratingCol="relevance",
        implicitPrefs=True,
        rank=12,
        regParam=0.1,
        maxIter=8,
        numUserBlocks=2,
        numItemBlocks=2,
        seed=_SEED,
    ).fit(temporal_split(events, _CUTOFF, _HORIZON).train.where("relevance >= 4"))
    return Config.model_validate(
        {
            "name": "demo",
            **inputs,
            "split": {"cutoff": _CUTOFF, "horizon": _HORIZON},
            "models": {"als": save(_recommend(spark, als), "als")},
            "metrics": [
                "ndcg@10",
                "recall@10",
                "coverage@10",
                *(f"recall@{k}" for k in (1, 5, 20, 50)),
            ],
            "segments": ["activity", "platform"],
            "conventions": {"min_relevance": 4},
            "gates": [
                {"kind": "beats", "model": "als", "against": "popular", "metric": "ndcg@10"},
                {"kind": "check", "model": "als", "check": "users_without_list", "max_share": 0.1},
            ],
            "output": {"path": output},
            "report": f"{output}/report.html",
        }
    )


def _recommend(spark: SparkSession, als: ALSModel) -> DataFrame:
    """The table of `recommendForAllUsers`, which takes Spark many times as long at this size."""
    users, items = als.userFactors.toPandas(), als.itemFactors.toPandas()
    scores = np.array(list(users.features), "f4") @ np.array(list(items.features), "f4").T
    best = np.argsort(-scores, kind="stable")[:, :_LIST_LENGTH]
    ids, ratings = items.id.to_numpy()[best].tolist(), np.take_along_axis(scores, best, 1).tolist()
    lists = spark.createDataFrame(
        pd.DataFrame({"user_id": users.id, "item_id": ids, "rating": ratings}),
        "user_id int, item_id array<int>, rating array<float>",
    )
    # After `coalesce`, a task zips them. Before it, the optimiser would, one value at a time.
    return lists.coalesce(1).selectExpr("user_id", "arrays_zip(item_id, rating) AS recommendations")
