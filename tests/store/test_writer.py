import json
from dataclasses import replace
from datetime import date

import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.store import writer
from recspark.store.location import Location
from recspark.store.reader import RunReader
from recspark.store.tables import RunKey, RunRows, stored_per_user
from recspark.store.writer import _next_id
from tests.helpers import PAIRS, SCORED, pairs, ranked

TABLES = ("metrics", "per_user", "checks", "runs")
NAME = "it's \\ ${a} = b/c"


@pytest.fixture(scope="module")
def first(table):
    events = table(f"{PAIRS}, timestamp date", [("u", "a", "2024-05-02"), ("v", "b", "2024-05-02")])
    split = rs.temporal_split(events, "2024-05-01")
    lists = table(SCORED, ranked(u="ab", v="ab"))
    return rs.evaluate(lists, split.test, ["mrr"], train=split.train, segments=["activity"])


@pytest.fixture(scope="module")
def second(table):
    lists = table("user_id int, item_id int, rank int", [(1, 1, 1)])
    return rs.evaluate(lists, lists, ["recall@1", "gauc"], conventions=rs.Conventions(seen="keep"))


def stored(spark, folder):
    return {t: spark.read.format("delta").load(str(folder / t)).collect() for t in TABLES}


def dying(result):
    """A copy whose write fails after its first tables."""
    copy = replace(result)
    vars(copy)["checks"] = copy.checks.withColumn("count", F.expr("bigint(raise_error('died'))"))
    return copy


def test_a_rerun_replaces_its_own_rows_and_only_once_it_is_whole(spark, first, second, tmp_path):
    folder = tmp_path / "a `folder` with spaces"
    kept = first.write(folder, name=NAME, run_date="2024-04-30")
    old = first.write(folder, name=NAME)

    with pytest.raises(Exception, match="died"):
        dying(second).write(folder, name=NAME, run_date="2024-05-01")
    tables = stored(spark, folder)
    runs = {row.run_date: row.run_id for row in tables["runs"]}
    assert runs == {date(2024, 4, 30): kept, date(2024, 5, 1): old}
    users = {r.user_id: (r.segments, r.metrics) for r in tables["per_user"] if r.run_id == old}
    cold = {"activity": "cold"}
    assert users == {"u": (cold, {"mrr": 1}), "v": (cold, {"mrr": 1 / 2})}
    assert {row.value for row in tables["metrics"] if row.run_id == old} == {3 / 4}

    new = second.write(folder, name=NAME, run_date=date(2024, 5, 1))
    tables = stored(spark, folder)
    for rows in tables.values():
        assert {(row.name, row.run_id) for row in rows} == {(NAME, kept), (NAME, new)}
    (user,) = (row for row in tables["per_user"] if row.run_id == new)
    assert (user.user_id, user.segments, user.metrics) == ("1", {}, {"recall@1": 1, "gauc": None})
    (run,) = (row for row in tables["runs"] if row.run_id == new)
    assert (run.format_version, run.recspark_version) == (1, rs.__version__)
    assert json.loads(run.conventions)["seen"] == "keep"


def run_ids(spark, folder):
    return {row.run_id for rows in stored(spark, folder).values() for row in rows}


@pytest.mark.parametrize(("users", "dies_in"), [(1, "metrics"), (0, "comparisons")])
@pytest.mark.platforms
def test_rows_without_a_marker_go_with_the_next_run(spark, second, tmp_path, users, dies_in):
    broken = second.metrics.withColumn("users", F.expr("bigint(raise_error('died'))"))
    per_user = stored_per_user(second.per_user.limit(users), second._run)
    tables = {"checks": second.checks, "metrics": second.metrics, "per_user": per_user}
    key = RunKey("default", date(2024, 5, 1))
    rows = RunRows(key, tables | {dies_in: broken}, second._run)
    with pytest.raises(Exception, match="died"):
        writer.write_run(Location.of(spark, tmp_path, None), rows)
    run_id = second.write(tmp_path, name="default", run_date=key.run_date)
    assert run_ids(spark, tmp_path) == {run_id}


@pytest.mark.everywhere
@pytest.mark.parametrize("rival_id", ["0" * 17 + "-0", "9" * 17 + "-0"])
@pytest.mark.slow
def test_a_rival_that_creates_runs_first_leaves_one_run(
    spark, second, tmp_path, monkeypatch, recwarn, rival_id
):
    write = Location.write

    def after_the_rival(location, table, *arguments, **options):
        if table == "runs":
            monkeypatch.setattr(Location, "write", write)
            monkeypatch.setattr(writer, "_next_id", lambda previous: rival_id)
            second.write(tmp_path, run_date="2024-05-01")
        write(location, table, *arguments, **options)

    monkeypatch.setattr(Location, "write", after_the_rival)
    own_id = second.write(tmp_path, run_date="2024-05-01")
    assert any("was replaced" in str(w.message) for w in recwarn) == (rival_id > own_id)
    assert run_ids(spark, tmp_path) == {max(own_id, rival_id)}
    assert len(stored(spark, tmp_path)["runs"]) == 1


@pytest.mark.everywhere
@pytest.mark.platforms
def test_a_catalog_schema_holds_delta_tables(spark, first, second):
    first.write(schema="evaluation", run_date="2024-05-01")
    run_id = second.write(schema="spark_catalog.evaluation", name="default", run_date="2024-05-01")
    for name in TABLES:
        assert spark.sql(f"DESCRIBE DETAIL evaluation.{name}").first().format == "delta"
        assert {row.run_id for row in spark.table(f"evaluation.{name}").collect()} == {run_id}

    spark.sql("UPDATE evaluation.runs SET format_version = 2")
    with pytest.raises(rs.ConfigError, match="format_version 2"):
        first.write(schema="evaluation")


def test_someone_elses_table_is_left_alone(spark, first, tmp_path):
    spark.range(1).write.format("delta").save(str(tmp_path / "metrics"))
    with pytest.raises(rs.ConfigError, match="not recspark's"):
        first.write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["metrics"]


@pytest.mark.parametrize("where", [{}, {"path": "a", "schema": "b"}])
def test_the_output_is_one_place(first, where):
    with pytest.raises(rs.ConfigError, match="either a path or a schema"):
        first.write(**where)


def test_a_rerun_sorts_last_even_on_a_clock_that_is_behind():
    from_the_future = "09999999999999999-ffffffff"
    assert _next_id(from_the_future) > from_the_future


@pytest.mark.slow
def test_repeats_are_replaced_at_once_and_dropped_ones_go(spark, first, second, tmp_path):
    def marked():
        return {(run.name, run.run_id) for run in stored(spark, tmp_path)["runs"]}

    where = {"name": "n", "run_date": "2024-05-01"}
    rs.Repeats.of({"0": first, "1": first}).write(tmp_path, **where)
    before = marked()
    with pytest.raises(Exception, match="died"):
        rs.Repeats.of({"0": second, "1": dying(second)}).write(tmp_path, **where)
    assert marked() == before
    rs.Repeats.of({"0": second}).write(tmp_path, **where)
    assert {name for name, _ in marked()} == {"n", "n[0]"}
    assert run_ids(spark, tmp_path) == {run_id for _, run_id in marked() - before}


@pytest.mark.slow
def test_a_reader_that_a_rerun_overtakes_sees_the_whole_new_run(spark, first, second, tmp_path):
    first.write(tmp_path, run_date="2024-05-01")
    reruns = [second]

    def read(now):
        run = now.run(None)
        while reruns:
            reruns.pop().write(tmp_path, name="default", run_date="2024-05-01")
        (run,) = now.filled([run], whole=[run])
        return run.metrics, run.checks

    metrics, checks = RunReader(Location.of(spark, tmp_path, None), "default").consistently(read)
    assert (set(metrics), set(checks)) == (set(second._tables.metrics), set(second._tables.checks))


def test_names_that_differ_only_in_case_or_kind_are_written(spark, table, tmp_path):
    result = rs.evaluate(
        table(SCORED, ranked(u="ab")),
        table(PAIRS, pairs(u="abc")),
        ["recall@1", "mrr"],
        items=table("item_id string, brand string", [("a", "Acme"), ("b", "acme"), ("c", "Acme")]),
        users=table("user_id string, mrr string", [("u", "high")]),
        item_groups=["brand"],
        segments=["mrr"],
        conventions=rs.Conventions(recall_denominator="min_k_relevant"),
    )
    assert result.per_user.select("mrr_segment", "mrr").collect() == [("high", 1)]
    with pytest.raises(rs.ConfigError, match="305 bytes"):
        result.write(tmp_path, name="新" * 100)
    result.write(tmp_path, name="新" * 83)
    (row,) = stored(spark, tmp_path)["per_user"]
    assert row.segments == {"mrr": "high"}
    assert [row.metrics[f"recall[brand={b}]@1"] for b in ("Acme", "acme")] == [1, 0]


def test_the_refusal_of_unity_catalog_is_answered_with_what_to_do(spark, tmp_path):
    """Its connector is not at hand, so Spark itself fails the write, in the connector's words."""
    words = "Managed table creation requires table property 'delta.feature.catalogManaged'"
    rows = spark.range(1).select(F.raise_error(words).cast("int").alias("value"))
    with pytest.raises(rs.SetupError, match="Give a path in place of the schema"):
        Location.of(spark, tmp_path, None).write("metrics", rows, ())


@pytest.mark.everywhere
def test_only_a_named_run_takes_the_place_of_another_result(spark, first, second, tmp_path):
    where = {"path": tmp_path, "run_date": "2024-05-01"}
    first.write(**where)
    for other in (second, rs.Repeats.of({"0": first})):
        with pytest.raises(rs.ConfigError, match=r"another result .* name='candidate'"):
            other.write(**where)
    again = first.write(**where, per_user=False)
    assert run_ids(spark, tmp_path) == {again}
    assert not stored(spark, tmp_path)["per_user"]


@pytest.mark.platforms
def test_a_run_that_fails_its_verification_leaves_the_earlier_one(spark, first, second, tmp_path):
    def verify(rows):
        raise rs.InputError(f"These rows differ: {[row.user_id for row in rows.collect()]}")

    kept = first.write(tmp_path, name="n", run_date="2024-05-01")
    rows = second._rows(RunKey("n", date(2024, 5, 1)), per_user=True)
    with pytest.raises(rs.InputError, match=r"differ: \['1'\]"):
        writer.write_run(Location.of(spark, tmp_path, None), replace(rows, verify=verify))
    assert all({row.run_id for row in rows} == {kept} for rows in stored(spark, tmp_path).values())


@pytest.mark.slow
@pytest.mark.everywhere
def test_runs_takes_new_columns_and_keeps_those_it_has(spark, second, tmp_path):
    second.write(tmp_path, name="old", per_user=False)
    path = str(tmp_path / "runs")
    earlier = spark.read.format("delta").load(path).drop("spark_version")
    writer = earlier.withColumn("note", F.lit("kept")).write.partitionBy("name", "run_date")
    writer.format("delta").save(path, mode="overwrite", overwriteSchema=True)
    for _ in ("inserted", "updated"):
        second.write(tmp_path, name="new", per_user=False)
        runs = spark.read.format("delta").load(path).select("name", "spark_version", "note")
        assert sorted(runs.collect()) == [("new", spark.version, None), ("old", None, "kept")]
