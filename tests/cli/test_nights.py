"""One job's nights, through the command: references, attempts, and what is kept out."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.job import run as job
from recspark.store.location import Location
from recspark.store.reader import RunReader
from tests.helpers import command, dashboard, inside

pytestmark = pytest.mark.platforms

CONFIG = """\
name: home
truth: {path: "truth;token=hunter2", format: csv, options: {apiKey: hunter2}}
models: {m: {path: lists.parquet, format: parquet}}
metrics: [hit_rate@1]
gates: [{kind: no_drop, model: m, metric: hit_rate@1, margin: 0.2}]
output: {path: out, per_user: false, per_user_days: 1}
report: night.json
"""


@pytest.fixture
def night(spark, tmp_path):
    """Runs a day of January at a hit rate. One id of the truth is odd, so a check names it."""

    def run(day, rate, on=None):
        lists = pd.DataFrame({"user_id": range(100), "rank": 1})
        lists.assign(item_id=(lists.user_id < 100 * rate) * 1).to_parquet("lists.parquet")
        return command("evaluate", "job.yaml", "--date", str(on or date(2024, 1, day)))

    rows = "".join(f"{user},1\n" for user in range(100))
    (tmp_path / "truth;token=hunter2").write_text(f"user_id,item_id\n{rows}0,None\n")
    (tmp_path / "job.yaml").write_text(CONFIG)
    with inside(tmp_path):
        yield run


def repeat_night(location, day, times):
    """Copy a stored run to the days after it."""
    for table in ("metrics", "checks", "runs"):
        rows = location.read(table).where(f"run_date = DATE '{day}'")
        later = F.explode(F.sequence(F.lit(1), F.lit(times)))
        moved = {"run_date": F.expr("run_date + n"), "run_id": F.expr("run_id || n")}
        location.write(table, rows.withColumn("n", later).withColumns(moved).drop("n"), ())
    return day + timedelta(times)


def test_a_drop_fails_night_after_night_until_it_is_accepted(spark, night, tmp_path, monkeypatch):
    status, out = night(1, 0.8)
    assert (status, "Verdict: none (1 gate compared nothing)" in out) == (0, True)
    assert night(2, 0.2)[0] == 3
    location = Location.of(spark, "out", None)
    repeat_night(location, date(2024, 1, 2), 18)
    status, out = night(21, 0.2)
    assert (status, "From 0.80 on 2024-01-01" in " ".join(out.split())) == (3, True)
    assert command("accept", "job.yaml") == (
        0,
        "home, 2024-01-21: accepted. Later runs are held against it.\n",
    )
    assert night(22, 0.2)[0] == 0

    report = (tmp_path / "night.json").read_text()
    tables = [str(location.read(table).collect()) for table in ("runs", "checks", "causes")]
    assert "token=(hidden)) has item ids" in report
    assert not any("hunter2" in text for text in (out, report, *tables))
    assert location.read("per_user") is None

    def killed(*arguments):
        raise KeyboardInterrupt  # Like a kill, it passes every handler.

    monkeypatch.setattr(job, "plan_runs", killed)
    with pytest.raises(KeyboardInterrupt):
        night(22, 0.2)
    assert command("status", "job.yaml", "--date", "2024-01-22")[0] == 1
    assert json.loads((tmp_path / "night.json").read_text())["verdict"] == "error"
    assert [row.error for row in rs.History("out").failures().collect()] == ["Unfinished"]
    assert dashboard(spark, "nights", tmp_path / "out")[0].verdict == "unfinished"
    listed = " ".join(command("history", "job.yaml", "--last", "2")[1].split())
    assert all(words in listed for words in ("accepted, no_drop: fail", "2024-01-22 unfinished"))


def test_a_worse_rerun_leaves_the_stored_run_until_it_is_accepted(night):
    def stored():
        return [row.value for row in rs.History("out").trend("hit_rate@1").collect()]

    day = "job.yaml", "--date", "2024-01-01"
    assert night(1, 0.8)[0] == 0
    status, out = night(1, 0.1)
    assert (status, "This run is not stored" in " ".join(out.split())) == (3, True)
    assert json.loads(Path("night.json").read_text())["verdict"] == "fail"
    assert (stored(), command("status", *day)[0]) == ([0.8], 3)
    assert "Run the date again" in command("accept", *day)[1]
    assert night(1, 0.1)[0] == 0
    assert (stored(), command("status", *day)[0]) == ([0.1], 0)


def test_the_runs_of_an_earlier_release_stay_the_reference(night):
    """Release 0.2.0 stored 0.8, 0.8 and a failed 0.2. Never replace that file."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/nights-of-0.2.0.tar.gz")
    status, out = night(4, 0.2)
    assert (status, "From 0.80 over 2 runs up to 2024-01-02" in " ".join(out.split())) == (3, True)


@pytest.mark.slow
def test_the_drops_of_reruns_add_up(night):
    assert [night(1, rate)[0] for rate in (0.9, 0.9, 0.83, 0.76)] == [0, 0, 0, 3]


@pytest.mark.slow
def test_a_long_history_is_read_in_part_and_keeps_its_best_level(spark, night, monkeypatch):
    night(1, 0.9)
    location = Location.of(spark, "out", None)
    day = repeat_night(location, date(2024, 1, 1), 30) + timedelta(1)
    assert night(1, 0.84, on=day)[0] == 0
    day = repeat_night(location, day, 1000) + timedelta(1)
    read, filled = [], RunReader.filled

    def counting(self, runs, *arguments):
        read.append(len(runs))
        return filled(self, runs, *arguments)

    monkeypatch.setattr(RunReader, "filled", counting)
    status, out = night(1, 0.72, on=day)
    assert (status, "From 0.90 over" in " ".join(out.split())) == (3, True)
    assert max(read) < 150  # The report's 90 runs, and the older ones of the references.


@pytest.mark.slow
def test_a_rerun_is_not_accepted_with_the_run_that_it_replaces(night):
    assert [night(1, 0.9)[0], night(2, 0.5)[0]] == [0, 3]
    assert rs.History("out").accept("2024-01-02") == date(2024, 1, 2)
    assert [night(2, 0.1)[0], night(3, 0.1)[0]] == [3, 3]
