"""The upkeep that docs/results.md advises leaves the stored runs whole."""

import pytest

import recspark as rs
from recspark.spark.settings import temporary_setting
from tests.helpers import PAIRS, SCORED, ranked

TABLES = ("runs", "metrics", "checks", "per_user")


@pytest.mark.slow
def test_compacted_and_vacuumed_tables_keep_their_runs_and_take_new_ones(spark, table, tmp_path):
    truth = table(PAIRS, [("u", "a"), ("v", "b")])

    def night(day, **lists):
        result = rs.evaluate(table(SCORED, ranked(**lists)), truth, ["mrr"])
        result.write(tmp_path, name="nightly", run_date=day)

    def files(name):
        return len(list((tmp_path / name).glob("name=*/**/*.parquet")))

    with temporary_setting(spark, "spark.sql.files.maxRecordsPerFile", "1"):
        night("2024-01-01", u="ba", v="ab")
        night("2024-01-01", u="ab", v="ab")
    assert (files("runs"), files("per_user")) == (2, 4)

    at_once = temporary_setting(
        spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"
    )
    few_tasks = temporary_setting(
        spark, "spark.sql.sources.parallelPartitionDiscovery.parallelism", "2"
    )
    with at_once, few_tasks:
        for name in TABLES:
            spark.sql(f"OPTIMIZE delta.`{tmp_path / name}`").collect()
            spark.sql(f"VACUUM delta.`{tmp_path / name}` RETAIN 0 HOURS").collect()
    assert [files(name) for name in TABLES] == [1] * len(TABLES)

    night("2024-01-02", u="ab", v="ba")
    trend = rs.History(tmp_path, spark=spark).trend("mrr").collect()
    assert [(row.run_date.day, row.value) for row in trend] == [(1, 3 / 4), (2, 1)]
    users = spark.read.format("delta").load(str(tmp_path / "per_user")).collect()
    found = sorted((row.run_date.day, row.user_id, row.metrics["mrr"]) for row in users)
    assert found == [(1, "u", 1), (1, "v", 1 / 2), (2, "u", 1), (2, "v", 1)]
