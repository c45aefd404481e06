"""Train ALS on the split that `recspark split conf/movielens_baselines.yaml` stored."""

import argparse
from pathlib import Path

from pyspark.sql import SparkSession

from examples.train_movielens import fit_als
from recspark.session import SMALL_DATA, get_session


def write_factors(spark: SparkSession, folder: Path) -> None:
    """Read the training part of `folder`/split, and write ALS's factors beside it."""
    split = spark.read.format("delta").load(str(folder.resolve() / "split"))
    train = split.where("split_part = 'train'").selectExpr(
        "int(userId) AS userId", "int(movieId) AS movieId", "double(rating) AS rating"
    )
    model = fit_als(train)
    for name, factors in (("users", model.userFactors), ("items", model.itemFactors)):
        factors.write.mode("overwrite").parquet(str(folder.resolve() / "als" / name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds the split")
    folder = parser.parse_args().folder
    write_factors(get_session(SMALL_DATA), folder)
    print(f"Wrote ALS's factors to {folder / 'als'}")


if __name__ == "__main__":
    main()
