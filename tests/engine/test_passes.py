import threading
import time

import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.engine import passes
from recspark.engine.oversized import MAX_USER_ROWS
from recspark.job.config import Config
from recspark.job.run import run_job
from tests.helpers import REPAIRING, metric_rows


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
@pytest.mark.slow
def test_a_user_past_the_limit_is_named(spark, role):
    size = 8_000_000 if role == "models" else MAX_USER_ROWS + 1
    inputs = dict.fromkeys(("models", "truth", "train"), rows(spark, 10)) | {
        role: rows(spark, size)
    }
    with pytest.raises(rs.InputError, match=f"{role[:5]}.* has {size:,} rows for the user 0"):
        rs.evaluate(metrics=["mrr"], **inputs)


def test_an_array_past_the_limit_is_named(spark):
    lists = spark.range(1).selectExpr("id AS user_id", f"sequence(id, {MAX_USER_ROWS}) AS item_id")
    with pytest.raises(rs.InputError, match="has 2,000,001 rows for the user 0"):
        rs.evaluate(lists, rows(spark, 10), ["mrr"])


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_limit_holds_for_a_later_reader_of_per_user(spark, tmp_path):
    rows(spark, 10).write.format("delta").save(str(tmp_path))
    lists = spark.read.format("delta").load(str(tmp_path))
    result = rs.evaluate(lists, rows(spark, 10).drop("score"), ["mrr"])
    rows(spark, MAX_USER_ROWS).write.format("delta").mode("append").save(str(tmp_path))
    with pytest.raises(Exception, match="2,000,010 rows for the user 0"):
        result.per_user.collect()


@pytest.mark.everywhere
def test_rows_are_counted_in_rows_and_in_long_arrays(spark):
    lists = rows(spark, 1000)
    arrays = lists.groupBy("user_id").agg(F.expr("sort_array(collect_list(item_id)) AS item_id"))
    result = rs.evaluate(dict(a=lists, b=arrays), lists.where("item_id = 700"), ["mrr"])
    assert {row.value for row in result.metrics.collect()} == {1 / 701}
    counted = result.checks.where("`check` IN ('list_rows', 'repeated_lists')").collect()
    assert [row["count"] for row in counted] == [2000, 0, 2000, 0]


@pytest.mark.slow
def test_the_limit_itself_passes_and_spares_rows_that_are_not_packed(spark):
    more = MAX_USER_ROWS + 1
    nobodys = spark.range(more).selectExpr("CAST(NULL AS long)", "id", "0D")
    at_limit = rows(spark, MAX_USER_ROWS).replace(7, None, "item_id")
    result = rs.evaluate(
        at_limit.union(nobodys),
        rows(spark, 10).where("item_id = 1"),
        ["mrr"],
        train=rows(spark, more),
        conventions=rs.Conventions(seen="keep", missing_values="drop"),
    )
    counts = {row.check: row["count"] for row in result.checks.collect()}
    assert counts["list_rows"] == MAX_USER_ROWS + 1000 + more
    assert counts["null_ids"] == more + 101
    assert {row.value for row in result.metrics.collect()} == {1 / 2}


@pytest.mark.parametrize(("metric", "times"), [("gauc", 1), ("list_auc", 2)])
def test_each_input_is_read_once_and_again_for_a_pooled_interval(spark, tmp_path, metric, times):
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
    rs.evaluate(models, metrics=["ndcg@5", metric], segments="side", **noted)
    reads = {file.name: len(file.read_text()) / times for file in tmp_path.iterdir()}
    assert reads == dict(a=1010, b=1010, truth=303, train=101, users=101)


def test_a_k_past_the_limit_is_named():
    with pytest.raises(rs.ConfigError, match=r"'coverage@10001'.* from 1 to 10,000"):
        rs.evaluate({}, metrics=["coverage@10001"])


def small_run(spark, models):
    """500 users with lists, two baselines, a segment and coverage."""

    def events(each, start):
        item = f"pmod(xxhash64(id, {start}), 200) AS item_id"
        return spark.range(500 * each).selectExpr(f"id div {each} AS user_id", item, "id AS score")

    given = {str(number): events(20, number + 2) for number in range(models)}
    given |= {"chance": rs.baselines.Chance(), "popular": rs.baselines.Popular()}
    metrics = ["ndcg@10", "recall@10", "coverage@10"]
    return rs.evaluate(
        given,
        events(5, 0),
        metrics,
        train=events(9, 1),
        segments=["activity"],
        conventions=REPAIRING,
    )


def test_the_number_of_jobs_does_not_grow_with_the_models(spark):
    def jobs(models):
        spark.sparkContext.setJobGroup(f"{models} models", "")
        try:
            small_run(spark, models)
        finally:
            spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
        return len(spark.sparkContext.statusTracker().getJobIdsForGroup(f"{models} models"))

    few = jobs(2)
    assert 3 <= few <= 12
    assert jobs(30) <= few + 2


@pytest.mark.everywhere
def test_item_tables_give_the_same_values_through_the_shuffle(spark, monkeypatch):
    def values():
        return {key: row.value for key, row in metric_rows(small_run(spark, 1)).items()}

    in_closure = values()
    monkeypatch.setattr(passes, "CLOSURE_BYTES", 0)
    assert values() == pytest.approx(in_closure, abs=1e-12)


def test_a_cancelled_run_leaves_the_session_usable_and_as_it_was(spark):
    context, before, errors = spark.sparkContext, dict(spark.sql("SET").collect()), []

    def endless():
        context.setJobGroup("endless", "", interruptOnCancel=True)
        lists = spark.range(10**11).selectExpr(
            "id div 100 AS user_id", "id AS item_id", "1 AS score"
        )
        try:
            rs.evaluate(lists, rows(spark, 10), ["mrr"])
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=endless)
    thread.start()
    while thread.is_alive() and not context.statusTracker().getJobIdsForGroup("endless"):
        time.sleep(0.1)
    time.sleep(2)
    context.cancelJobGroup("endless")
    thread.join()
    assert "cancel" in str(*errors)
    assert dict(spark.sql("SET").collect()) == before
    result = rs.evaluate(rows(spark, 10), rows(spark, 10).where("item_id = 1"), ["mrr"])
    assert {row.value for row in result.metrics.collect()} == {1 / 2}
