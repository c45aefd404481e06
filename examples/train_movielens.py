"""Write the recommendations that conf/movielens.yaml evaluates, as a nightly job would.

The table is partitioned by date and model. ALS sees only the ratings before the date.
"""

import argparse
import os
from datetime import date
from pathlib import Path

from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import recspark as rs
from recspark.session import SMALL_DATA, get_session

# Long enough to leave 100 films once a heavy user's own are removed.
LIST_LENGTH = 1000


def read_ratings(spark: SparkSession, folder: Path) -> DataFrame:
    """The ratings of a MovieLens folder."""
    schema = "userId int, movieId int, rating double, timestamp long"
    return spark.read.csv(str(folder / "ratings.csv"), schema, header=True)


def fit_als(train: DataFrame) -> ALSModel:
    """Implicit ALS."""
    als = ALS(
        userCol="userId",
        itemCol="movieId",
        implicitPrefs=True,
        rank=16,
        regParam=0.1,
        numUserBlocks=2,
        numItemBlocks=2,
        seed=1,
    )
    return als.fit(train)


def als_lists(train: DataFrame, length: int = LIST_LENGTH) -> DataFrame:
    """ALS's best films for each user in `train`."""
    lists = fit_als(train).recommendForAllUsers(length)
    return lists.selectExpr("userId", "inline(recommendations)").withColumnRenamed(
        "rating", "score"
    )


def write_lists(spark: SparkSession, folder: Path, day: date, output: Path) -> None:
    """Train ALS on the ratings before `day`, and replace that day's partitions."""
    train = rs.temporal_split(read_ratings(spark, folder), day).train
    lists = als_lists(train).withColumn("model", F.lit("als"))
    writer = lists.withColumn("dt", F.lit(day)).write.format("delta").partitionBy("dt", "model")
    writer.mode("overwrite").option("replaceWhere", f"dt = '{day}'").save(str(output.resolve()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--date", type=date.fromisoformat, required=True)
    parser.add_argument("--output", type=Path, default=Path("out/movielens/recommendations"))
    options = parser.parse_args()
    folder = Path(os.environ.get("RECSPARK_MOVIELENS", "data/ml-latest-small"))
    if not (folder / "ratings.csv").exists():
        parser.error(
            f"{folder} has no ratings.csv. Unpack GroupLens's ml-latest-small there, "
            "or set RECSPARK_MOVIELENS to its folder."
        )
    write_lists(get_session(SMALL_DATA), folder, options.date, options.output)
    print(f"Wrote ALS's lists for {options.date} to {options.output}")


if __name__ == "__main__":
    main()
