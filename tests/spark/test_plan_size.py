"""Spark Connect takes a plan of at most 128 MiB."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.io.opening.frames import open_frame
from recspark.spark.frames import small_frame
from recspark.spark.settings import is_connect, temporary_setting

pytestmark = pytest.mark.everywhere


@pytest.fixture(autouse=True)
def as_before_spark_4_1(spark):
    """Those keep local data of up to 64 MiB in the plan."""
    if not is_connect(spark):
        pytest.skip("Only Spark Connect sends plans.")
    with temporary_setting(spark, "spark.sql.session.localRelationCacheThreshold", str(2**26)):
        yield


def plan_bytes(frame):
    return frame._plan.plan(frame.sparkSession.client).ByteSize()


def test_the_rows_of_a_large_result_stay_out_of_the_plan_and_in_order(spark):
    rows = [(number, f"é{number}", number / 7) for number in range(50_000)]
    frame = small_frame(spark, rows, "n long, name string, value double")
    assert plan_bytes(frame) < 10_000
    assert frame.collect() == rows


def test_so_does_a_pandas_frame(spark):
    frame = open_frame(pd.DataFrame({"n": np.arange(500_000)}), "truth", rs.Columns()).frame
    assert plan_bytes(frame) < 10_000
    assert frame.count() == 500_000


@pytest.mark.slow
def test_repeats_with_the_largest_closures_are_stored(spark, tmp_path):
    # 44 MiB of random numbers, which compression cannot hide.
    numbers = F.expr("transform(sequence(1, 1000), n -> float(hash(id, n)))").alias("factors")
    model = rs.Factors(
        spark.range(4).select("id", numbers), spark.range(11_500).select("id", numbers)
    )
    events = spark.range(80).selectExpr("id % 4 AS user_id", "id AS item_id")
    splits = [rs.random_split(events, 0.5, seed=seed) for seed in range(4)]
    rs.evaluate_repeats({"m": lambda train: model}, splits, "mrr").write(tmp_path)
    assert spark.read.format("delta").load(str(tmp_path / "per_user")).count() == 4 * 4
