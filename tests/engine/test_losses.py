"""A shuffle file that is lost halfway through a stage costs time and nothing else."""

import logging
from pathlib import Path

import pytest

import recspark as rs
from recspark.metrics import registry
from recspark.spark.settings import temporary_setting

pytestmark = pytest.mark.slow

LISTS = """
SELECT id div 4 AS user_id, id % 4 AS item_id, id % 4 + 1 AS rank FROM range(0, 40000, 1, 2)
SORT BY java_method('java.lang.Math', 'random')
"""
"""The same rows in another order each time, as after a shuffle on a cluster."""


@pytest.fixture
def flag(spark, tmp_path):
    """Once this file exists, the metric `lossy` removes it, and the newest shuffle's files."""
    flag = tmp_path / "lose"
    disks = spark.sparkContext._jsc.sc().env().blockManager().diskBlockManager().localDirs()
    disk = Path(disks[0].getPath())

    @rs.register_metric("lossy")
    def lossy(ranks, k):
        try:
            flag.unlink()
        except FileNotFoundError:
            return ranks.sum_over_hits(lambda rank: 1, k), k
        files = {file: int(file.name.split("_")[1]) for file in disk.glob("*/shuffle_*.data")}
        for file, shuffle in files.items():
            if shuffle == max(files.values()):
                file.unlink()
        return ranks.sum_over_hits(lambda rank: 1, k), k

    spark.sql(LISTS).createOrReplaceTempView("lists")
    spark.sql(LISTS).where("item_id = 1").drop("rank").createOrReplaceTempView("truth")
    with temporary_setting(spark, "spark.sql.shuffle.partitions", "8"):
        yield flag
    del registry._DEFINITIONS["lossy"]


def users_and_mean(rows, column):
    return tuple(rows.selectExpr("count(DISTINCT user_id)", "count(*)", f"avg({column})").first())


def test_a_users_own_query_and_a_write(spark, flag, tmp_path, caplog):
    result = rs.evaluate(spark.table("lists"), spark.table("truth"), "lossy@2")
    flag.touch()
    assert sorted(row["lossy@2"] for row in result.per_user.collect()) == [0.5] * 10_000
    assert not flag.exists()

    flag.touch()
    with caplog.at_level(logging.INFO, "recspark.spark.retries"):
        result.write(tmp_path / "out", name="lossy")
    assert "Running it again" in caplog.text
    stored = spark.read.format("delta").load(str(tmp_path / "out/per_user"))
    assert users_and_mean(stored, "metrics['lossy@2']") == (10_000, 10_000, 0.5)


def test_the_job(spark, flag, tmp_path):
    flag.touch()
    inputs = {"truth": {"table": "truth"}, "models": {"a": {"table": "lists"}}}
    config = {"name": "n", "metrics": ["lossy@2"], "output": {"path": str(tmp_path / "out")}}
    with (
        temporary_setting(spark, "spark.sql.adaptive.enabled", "true"),
        temporary_setting(spark, "spark.sql.adaptive.coalescePartitions.enabled", "false"),
    ):
        result = rs.run(config | inputs, "2024-01-01")
    assert not flag.exists()
    assert result.table().iloc[0, 0] == 0.5
    stored = spark.read.format("delta").load(str(tmp_path / "out/per_user"))
    assert users_and_mean(stored, "metrics['lossy@2']") == (10_000, 10_000, 0.5)
