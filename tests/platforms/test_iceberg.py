"""An Iceberg table as an input. Iceberg has no build for the newest Spark, so this is Spark 3.5."""

import os
import subprocess

import pytest

from tests.servers import ROOT

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

PROGRAM = """
import pytest
import recspark as rs
from recspark.session import SMALL_DATA, get_session

spark = get_session({
    **SMALL_DATA,
    "spark.jars.packages": "io.delta:delta-spark_2.12:3.3.3,"
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hadoop",
    "spark.sql.catalog.ice.warehouse": "warehouse",
})
pairs = "SELECT id div 4 AS user_id, id % 4 AS item_id, id % 4 + 1 AS rank FROM range(160)"
spark.sql(f"CREATE TABLE ice.recs.lists USING iceberg "
          f"TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS {pairs}")
(first,) = spark.sql("SELECT snapshot_id FROM ice.recs.lists.snapshots").first()
truth = spark.sql(pairs).where("item_id = 1").drop("rank")

def evaluate(**keys):
    return rs.evaluate(rs.Input(table="ice.recs.lists", **keys), truth, "mrr@4")

def mrr(result):
    return result.table().iloc[0, 0]

before = evaluate()
spark.sql("DELETE FROM ice.recs.lists WHERE item_id = 1 AND user_id < 10")
assert mrr(before) == 1 / 2
assert before.per_user.selectExpr("avg(`mrr@4`)").first()[0] == 1 / 2
before.write("out", name="pinned")
assert str(first) in spark.read.format("delta").load("out/runs").first().inputs
assert mrr(evaluate()) == 30 / 40 / 2
assert mrr(evaluate(version=first)) == 1 / 2

spark.sql("ALTER TABLE ice.recs.lists RENAME COLUMN rank TO place")
assert mrr(evaluate(columns={"rank": "place"})) == 30 / 40 / 2

spark.sql(pairs).createOrReplaceTempView("no_versions")
with pytest.raises(rs.InputError, match="(?i)time.travel"):
    rs.evaluate(rs.Input(table="no_versions", version=0), truth, "mrr@4")
"""


def test_an_iceberg_table_is_pinned_to_a_snapshot(tmp_path):
    subprocess.run(["make", "--silent", ".venv-oldest/.ready"], cwd=ROOT, check=True)
    env = {name: value for name, value in os.environ.items() if "SPARK_" not in name[:8]}
    command = [ROOT / ".venv-oldest/bin/python", "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
