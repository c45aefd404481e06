import pytest

from recspark.engine import delivery

GIB = 2**30


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, GIB // 6),
        ({"master": "local[2]", "driver.memory": "3g"}, GIB // 2),
        ({"master": "local[2]", "driver.memory": "12G"}, GIB * 3 // 4),
        ({"master": "yarn", "driver.memory": "12g", "executor.memory": "2048"}, GIB // 2),
        ({"master": "local", "driver.memory": "1t", "driver.maxResultSize": "0"}, 4 * GIB),
        ({"sql.adaptive.enabled": "false"}, 0),
    ],
)
def test_a_broadcast_fits_the_memory_and_the_limits_of_the_session(monkeypatch, settings, limit):
    monkeypatch.setattr(delivery, "setting", lambda _, key: settings.get(key[len("spark.") :]))
    assert delivery.broadcast_limit(None) == limit


@pytest.mark.everywhere
def test_each_partition_with_rows_gets_the_shared_blocks_once(spark):
    own = spark.range(0, 6, 1, 3).selectExpr("int(id) AS bucket", "0 AS source", "id AS data")
    shared = spark.range(2).selectExpr("7 AS bucket", "5 AS source", "if(id = 0, NULL, 9L) AS data")
    rows = delivery.with_broadcast(own.where("bucket < 3"), shared)
    found = rows.selectExpr("spark_partition_id()", "*").collect()
    expected = [(0, 0, 0, 0), (0, 1, 0, 1), (1, 2, 0, 2)]
    expected += [(partition, -1, 5, data) for partition in (0, 1) for data in (None, 9)]
    assert sorted(map(tuple, found), key=str) == sorted(expected, key=str)
