import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.cli.config.run import Config
from recspark.cli.job import run_job
from recspark.stages.assemble import pack_lists
from recspark.stages.limits import MAX_USER_ROWS


def rows(spark, giant):
    """User 0 has `giant` items, and 100 others have 10. Item 0 is best."""
    ids = f"if(id < {giant}, 0, (id - {giant}) div 10 + 1)", f"if(id < {giant}, id, id % 10)"
    return spark.range(giant + 1000).selectExpr(
        f"{ids[0]} AS user_id", f"{ids[1]} AS item_id", f"-double({ids[1]}) AS score"
    )


def test_one_user_with_a_million_rows_is_evaluated(spark):
    lists = rows(spark, 1_000_000)
    truth, train = lists.where("item_id % 2 = 1"), lists.where("item_id % 4 = 0")
    result = rs.evaluate(lists, truth, ["recall@3"], train=train)
    found = {row.user_id: row["recall@3"] for row in result.per_user.collect()}
    assert found == {0: 2 / 500_000, **dict.fromkeys(range(1, 101), 2 / 5)}


@pytest.mark.parametrize(
    "role", ["models", pytest.param("truth", marks=pytest.mark.everywhere), "train", "blocked"]
)
def test_a_user_past_the_limit_is_named(spark, role):
    size = 20_000_000 if role == "models" else MAX_USER_ROWS + 1
    inputs = dict.fromkeys(("models", "truth", "train"), rows(spark, 10)) | {
        role: rows(spark, size)
    }
    with pytest.raises(rs.InputError, match=f"{role[:5]}.* has {size:,} rows for the user 0"):
        rs.evaluate(metrics=["mrr"], **inputs)


def test_an_array_past_the_limit_is_named(spark):
    lists = spark.range(1).selectExpr("id AS user_id", f"sequence(id, {MAX_USER_ROWS}) AS item_id")
    with pytest.raises(rs.InputError, match="has 2,000,001 rows for the user 0"):
        rs.evaluate(lists, rows(spark, 10), ["mrr"])


def test_a_user_past_the_limit_in_the_truth_of_a_split_is_named(spark, tmp_path):
    late = rows(spark, MAX_USER_ROWS + 1).selectExpr("*", "date'2024-02-01' AS timestamp")
    early = rows(spark, 10).selectExpr("*", "date'2024-01-01' AS timestamp")
    late.union(early).write.parquet(str(tmp_path / "events"))
    rows(spark, 10).write.parquet(str(tmp_path / "lists"))
    config = dict(
        name="giant",
        interactions=dict(path=str(tmp_path / "events"), format="parquet"),
        split=dict(kind="temporal", cutoff="2024-01-15", horizon="30d"),
        models=dict(a=dict(path=str(tmp_path / "lists"), format="parquet")),
        baselines=False,
        metrics=["mrr"],
        output=dict(path=str(tmp_path / "results")),
    )
    with pytest.raises(rs.InputError, match=r"interactions.* has 2,000,001 rows for the user 0"):
        run_job(spark, Config.model_validate(config), print)


def test_the_limit_holds_for_a_reader_of_the_arrays_alone(spark):
    lists = rows(spark, MAX_USER_ROWS + 1).toDF("user", "item", "value")
    with pytest.raises(Exception, match=r"(?i)overflow"):
        pack_lists(lists, with_scores=False).selectExpr("size(list_items)").collect()


@pytest.mark.everywhere
def test_rows_are_counted_under_legacy_intervals(spark):
    lists = rows(spark, 10)
    arrays = spark.range(101).selectExpr("id AS user_id", "sequence(0L, 9L) AS item_id")
    spark.conf.set("spark.sql.legacy.interval.enabled", "true")
    try:
        result = rs.evaluate(dict(a=lists, b=arrays), lists.where("item_id = 1"), ["mrr"])
    finally:
        spark.conf.unset("spark.sql.legacy.interval.enabled")
    assert {row.value for row in result.metrics.collect()} == {1 / 2}
    assert [row["count"] for row in result.checks.where("check = 'list_rows'").collect()] == [
        1010
    ] * 2


def test_the_limit_itself_passes_and_spares_rows_that_are_not_packed(spark):
    more = MAX_USER_ROWS + 1
    nobodys = spark.range(more).selectExpr("CAST(NULL AS long)", "id", "0D")
    at_limit = rows(spark, MAX_USER_ROWS).replace(7, None, "item_id")
    result = rs.evaluate(
        at_limit.union(nobodys),
        rows(spark, 10).where("item_id = 1"),
        ["mrr"],
        train=rows(spark, more),
        conventions=rs.Conventions(seen="keep"),
    )
    counts = {row.check: row["count"] for row in result.checks.collect()}
    assert counts["list_rows"] == MAX_USER_ROWS + 1000 + more
    assert counts["null_ids"] == more + 101
    assert {row.value for row in result.metrics.collect()} == {1 / 2}


def test_each_input_is_read_once_for_two_models_and_their_comparison(spark, tmp_path):
    def noting(name, frame):
        def note(user):
            with (tmp_path / name).open("a") as file:
                file.write(".")
            return user

        return frame.withColumn("user_id", F.udf(note, "long")("user_id"))

    lists = rows(spark, 10)
    inputs = dict(a=lists, b=lists, truth=lists.where("item_id < 3"))
    inputs["train"] = lists.where("item_id = 0")
    inputs["users"] = spark.range(101).selectExpr("id AS user_id", "id % 2 AS side")
    noted = {name: noting(name, frame) for name, frame in inputs.items()}
    models = {name: noted.pop(name) for name in "ab"}
    rs.evaluate(models, metrics=["ndcg@5", "recall@2"], segments="side", **noted)
    reads = {file.name: len(file.read_text()) for file in tmp_path.iterdir()}
    assert reads == dict(a=1010, b=1010, truth=303, train=101, users=101)


def test_a_k_past_the_limit_is_named():
    with pytest.raises(rs.ConfigError, match=r"'coverage@10001'.* from 1 to 10,000"):
        rs.evaluate({}, metrics=["coverage@10001"])
