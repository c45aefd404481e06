"""The same means from `pyspark.ml`'s RankingEvaluator, on lists that are built once and cached."""

from collections.abc import Sequence

from pyspark.ml.evaluation import RankingEvaluator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from benchmarks.data import Tables

NAMES = {
    "precision": "precisionAtK",
    "recall": "recallAtK",
    "ndcg": "ndcgAtK",
    "map": "meanAveragePrecisionAtK",
}


def means(tables: Tables, cuts: Sequence[int]) -> dict[str, float]:
    """From the files of `lists` and `truth` to the means."""
    both = _predictions(tables["lists"]).join(_items(tables["truth"], "label"), "user_id")
    both = both.drop("user_id").cache()
    try:
        return _evaluate(both, cuts)
    finally:
        both.unpersist(blocking=True)


def means_by_country(
    tables: Tables, models: Sequence[str], cuts: Sequence[int]
) -> dict[str, float]:
    """Each model's means without the items in `train`, for each country and overall.

    Each country's lists are cached apart, and the overall means are worked out from the countries'.
    """
    users = _items(tables["truth"], "label").join(tables["users"], "user_id")
    users = users.join(_items(tables["train"], "seen"), "user_id").cache()
    found: dict[str, float] = {}
    for model in models:
        both = _predictions(tables[model]).join(users, "user_id")
        unseen = (F.array_except(name, "seen").alias(name) for name in ("prediction", "label"))
        both = both.select("country", *unseen).where("size(label) > 0").cache()
        sizes = {row[0]: row[1] for row in both.groupBy("country").count().collect()}
        for country, size in sizes.items():
            part = both.where(F.col("country") == country).drop("country")
            part = part.coalesce(tables.spark.sparkContext.defaultParallelism).cache()
            for metric, value in _evaluate(part, cuts).items():
                found[f"{model} {country} {metric}"] = value
                overall = f"{model} all {metric}"
                found[overall] = found.get(overall, 0) + value * size / sum(sizes.values())
            part.unpersist(blocking=True)
        both.unpersist(blocking=True)
    users.unpersist(blocking=True)
    return found


def _evaluate(both: DataFrame, cuts: Sequence[int]) -> dict[str, float]:
    return {
        f"{name}@{k}": RankingEvaluator(metricName=theirs, k=k).evaluate(both)  # type: ignore[arg-type]
        for name, theirs in NAMES.items()
        for k in cuts
    }


def _predictions(lists: DataFrame) -> DataFrame:
    if "score" not in lists.columns:
        return lists.select("user_id", F.col("item_id").cast("array<double>").alias("prediction"))
    entries = lists.select("user_id", F.struct("score", _number(lists)).alias("entry"))
    best_first = F.sort_array(F.collect_list("entry"), asc=False)["item"]
    return entries.groupBy("user_id").agg(best_first.alias("prediction"))


def _items(rows: DataFrame, name: str) -> DataFrame:
    numbers = rows.select("user_id", _number(rows))
    return numbers.groupBy("user_id").agg(F.collect_list("item").alias(name))


def _number(rows: DataFrame) -> Column:
    """Items as the doubles that it needs. For text, a hash is cheaper than StringIndexer."""
    is_text = dict(rows.dtypes)["item_id"] == "string"
    return (F.xxhash64("item_id") if is_text else F.col("item_id")).cast("double").alias("item")
