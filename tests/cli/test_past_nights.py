"""Running a night again after later ones, and what tonight's report says of yesterday's users."""

import json
from pathlib import Path

import pandas as pd
import pytest

import recspark as rs
from recspark.report.files import FORMS
from tests.helpers import command, inside

pytestmark = pytest.mark.platforms

USERS = 100
CONFIG = {
    "name": "home",
    "truth": {"path": "truth.parquet", "format": "parquet"},
    "models": {"m": {"path": "lists.parquet", "format": "parquet"}},
    "metrics": ["hit_rate@1"],
    "output": {"path": "out", "per_user": False},
}


@pytest.fixture(autouse=True)
def project(spark, tmp_path):
    with inside(tmp_path):
        pd.DataFrame({"user_id": range(USERS), "item_id": 1}).to_parquet("truth.parquet")
        Path("job.yaml").write_text(json.dumps(CONFIG))
        yield


def lists(rate):
    rows = pd.DataFrame({"user_id": range(USERS), "rank": 1})
    return rows.assign(item_id=(rows.user_id < USERS * rate) * 1)


def night(day, **keys):
    """The hit rate of a night of January."""
    return rs.run(CONFIG | keys, f"2024-01-{day:02d}").table().iloc[0, 0]


def refused(day, **keys):
    with pytest.raises(rs.InputError, match="is past") as error:
        night(day, **keys)
    return str(error.value)


def test_a_past_night_is_not_scored_on_todays_lists(capsys):
    for day, rate in ((2, 0.2), (4, 0.9)):
        lists(rate).to_parquet("lists.parquet")
        night(day)
    assert command("evaluate", "job.yaml", "--date", "2024-01-02")[0] == 2
    assert "models.m (lists.parquet)" in capsys.readouterr().err
    missed = refused(3)
    assert ("frozen: [m]" in missed, "truth" in missed) == (True, False)
    assert [row.value for row in rs.History("out").trend("hit_rate@1").collect()] == [0.2, 0.9]


@pytest.mark.slow
def test_the_latest_night_an_old_first_one_and_unchanged_files_run():
    for day, rate in ((5, 0.2), (6, 0.5), (6, 0.6), (1, 0.7), (1, 0.8)):
        lists(rate).to_parquet("lists.parquet")
        assert night(day) == rate
    night(7)
    assert night(1, metrics=["precision@2"]) == 0.4
    lists(0.8).to_parquet("lists.parquet")
    assert night(1, metrics=["precision@2", "mrr"]) == 0.4
    refused(5)
    assert night(5, frozen=["m"]) == 0.8


@pytest.mark.slow
def test_a_night_that_ended_in_an_error_stays_refused_and_dated_lists_may_be_mended():
    def dated(day):
        return {"m": {"path": f"{day}.parquet", "format": "parquet"}}

    with pytest.raises(rs.InputError, match="does not exist"):
        night(1)
    lists(0.9).to_parquet("lists.parquet")
    night(2)
    refused(1)
    refused(1)
    for day, rate in ((3, 0.2), (4, 0.9), (3, 0.5)):
        lists(rate).to_parquet(f"{day}.parquet")
        assert night(day, models=dated(day)) == rate


@pytest.mark.slow
def test_a_delta_table_goes_by_its_rows_and_a_view_by_its_files(spark, tmp_path):
    def save(rate, model):
        rows = spark.createDataFrame(lists(rate).assign(model=model)).coalesce(1)
        writer = rows.write.format("delta").mode("overwrite").partitionBy("model")
        writer.option("replaceWhere", f"model = '{model}'").save(str(tmp_path / "a table"))

    table = {"path": "a table", "format": "delta", "partition": {"model": "live"}}
    both = {"m": table, "v": {"table": "past_lists"}}
    save(0.2, "live")
    query = f"SELECT user_id, item_id, rank FROM delta.`{tmp_path}/a table` WHERE model = 'live'"
    spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW past_lists AS {query}")
    night(1, models=both)
    night(2, models=both)
    save(0.5, "other")
    assert night(1, models=both, metrics=["precision@2"]) == 0.1
    save(0.9, "live")
    named = "models.m (a table, which that night read at version 1), models.v (past_lists)."
    assert named in refused(1, models=both)
    assert night(1, models={"m": table | {"version": 1}}) == 0.2


@pytest.mark.slow
def test_no_report_names_yesterdays_single_user():
    lists(0.5).to_parquet("lists.parquet")
    gate = {"kind": "no_drop", "model": "m", "metric": "hit_rate@1", "margin": 0.9}
    config = CONFIG | {
        "users": {"path": "users.parquet", "format": "parquet"},
        "segments": ["town"],
        "gates": [gate | {"segments": ["town"]}, {"kind": "nothing_lost", "model": "m"}],
        "report": [f"job{form}" for form in FORMS],
    }
    for day, towns in (
        (1, ["York Zoe", *["York", "Bath", "Hull"] * 33]),
        (2, ["York", "Bath"] * 50),
    ):
        pd.DataFrame({"user_id": range(USERS), "town": towns}).to_parquet("users.parquet")
        result = rs.run(config, f"2024-01-0{day}")
    for form in FORMS:
        for path in (f"job{form}", result.report(f"a{form}"), rs.History("out").report(f"b{form}")):
            text = Path(path).read_text()
            assert ("Zoe" in text, "town = Hull" in text) == (False, True), path
