"""A job's fortnight, with a fault planted in five of its nights."""

import json

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from tests.helpers import command, dashboard, inside

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

CONFIG = """\
name: home
truth: {path: truth, format: parquet, partition: {dt: "${date}"}}
users: {path: users.parquet, format: parquet}
models:
  live: {path: lists, format: parquet, partition: {dt: "${date_plus:-1}"}}
metrics: [hit_rate@2]
segments: [country, tier]
gates:
  - {kind: no_drop, model: live, metric: hit_rate@2, margin: 0.03, if_inconclusive: warn}
  - {kind: usual_range, model: live, metric: hit_rate@2, segments: [country]}
  - {kind: nothing_lost, model: live}
output: {path: out}
report: [out/night.json]
"""
FAULTS = {7: "lost lists", 9: "lost events", 10: "worse", 12: "shift", 13: "no partition"}
DAYS = range(2, 16)
USERS = 30_000


def date(day):
    return f"2024-05-{day:02d}"


def write_night(folder, users, day):
    """Each active user wants item 1. Half of the warm users get it, and a tenth of the cold."""
    rng, fault, cold = np.random.default_rng(day), FAULTS.get(day), users.tier == "cold"
    active = rng.random(USERS) < np.where(cold, 0.6 if fault == "shift" else 0.2, 0.2)
    hit = rng.random(USERS) < np.where(cold, 0.1, 0.5) * (0.8 if fault == "worse" else 1)
    lists = users[["user_id"]].assign(item_id=[[1 if h else 2, 3] for h in hit], dt=date(day - 1))
    truth = users[["user_id"]].assign(item_id=1, dt=date(day))
    truth = truth[active & ~((users.country == "FR") & (fault == "lost events"))]
    truth.to_parquet(folder / "truth", partition_cols=["dt"], index=False)
    if fault != "no partition":
        lists = lists[~((users.country == "BR") & (fault == "lost lists"))]
        lists.to_parquet(folder / "lists", partition_cols=["dt"], index=False)


@pytest.fixture(scope="module")
def fortnight(spark, tmp_path_factory):
    folder, rng, nights = tmp_path_factory.mktemp("fortnight"), np.random.default_rng(0), {}
    users = pd.DataFrame({"user_id": range(USERS)})
    users["country"] = rng.choice(["US", "DE", "BR", "FR"], USERS, p=[0.45, 0.25, 0.15, 0.15])
    users["tier"] = rng.choice(["warm", "cold"], USERS, p=[0.75, 0.25])
    users.to_parquet(folder / "users.parquet")
    (folder / "job.yaml").write_text(CONFIG)
    with inside(folder):
        for day in DAYS:
            write_night(folder, users, day)
            status, _ = command("evaluate", "job.yaml", "--date", date(day))
            nights[day] = {"status": status, **json.loads((folder / "out/night.json").read_text())}
    return folder, nights


def night_with(fortnight, fault):
    return fortnight[1][next(day for day in FAULTS if FAULTS[day] == fault)]


def said(night, kind):
    return " ".join(row["message"] for row in night["causes"] if row["kind"] == kind)


def warnings_of(night):
    return {row["check"]: row["message"] for row in night["findings"]}


def test_healthy_nights_raise_no_alarm_and_faulty_ones_do(fortnight):
    statuses = {day: night["status"] for day, night in fortnight[1].items()}
    assert statuses == {day: 2 if day == 13 else 3 * (day in FAULTS) for day in DAYS}
    assert not any(warnings_of(fortnight[1][day]) for day in DAYS if day not in FAULTS)


def test_lost_lists_are_users_left_unserved(fortnight):
    night = night_with(fortnight, "lost lists")
    assert "loss is users left without a list" in said(night, "change")
    assert "country = BR accounts for 100%" in said(night, "unserved")
    assert (
        "for country = BR, the share of users who have a list" in warnings_of(night)["lists_lost"]
    )


def test_lost_events_are_a_segment_that_has_gone(fortnight):
    night = night_with(fortnight, "lost events")
    assert "country = FR" in warnings_of(night)["segments_lost"]
    assert [gate["verdict"] for gate in night["gates"]] == ["pass", "inconclusive", "fail"]


def test_a_worse_model_is_quality(fortnight):
    night = night_with(fortnight, "worse")
    assert "loss is the quality of the lists" in said(night, "change")
    (quality,) = [row for row in night["causes"] if row["kind"] == "quality"]
    assert quality["ci_low"] < -0.2 * (0.75 * 0.5 + 0.25 * 0.1) < quality["ci_high"]
    assert not warnings_of(night)


def test_a_shift_of_users_is_mix(fortnight):
    night = night_with(fortnight, "shift")
    assert "loss is the mix of users" in said(night, "change")
    assert "tier = " in said(night, "mix")


def test_a_missing_partition_leaves_a_trace_and_no_run(spark, fortnight):
    folder, night = fortnight[0], night_with(fortnight, "no partition")
    assert (night["verdict"], "dt=2024-05-12" in night["error"]) == ("error", True)
    history = rs.History(folder / "out")
    assert [row.run_date.day for row in history.runs().collect()] == [d for d in DAYS if d != 13]
    assert [row.run_date.day for row in history.failures().collect()] == [13]
    verdicts = {row.run_date.day: row.verdict for row in dashboard(spark, "nights", folder / "out")}
    assert (verdicts[13], verdicts[14]) == ("error", "pass")


@pytest.mark.parametrize(("last", "days"), [(2, [14, 15]), (3, [12, 13, 14, 15]), (99, DAYS)])
def test_the_latest_runs_are_listed_with_the_failures_among_them(fortnight, last, days):
    with inside(fortnight[0]):
        _, out = command("history", "job.yaml", "--last", str(last), "--metric", "hit_rate@2")
    listed = [line.split()[0] for line in out.splitlines() if line.startswith("2024-05")]
    assert listed == [date(day) for day in (*days, *(day for day in days if day != 13))]


def test_one_command_says_why_and_that_a_verdict_rests_on_a_replaced_run(spark, fortnight):
    with inside(fortnight[0]):
        _, out = command("evaluate", "job.yaml", "--from", date(14), "--to", date(14), "--force")
        assert "The verdict of 2024-05-15, pass, rests on a replaced run" in out
        assert "rests on a replaced run" in command("history", "job.yaml", "--last", "1")[1]
        _, out = command("history", "job.yaml", "--metric", "hit_rate@2", "--date", date(7))
    text = " ".join(out.split())
    for words in ("2024-05-13 error", "rests on a replaced run", "country = BR accounts"):
        assert words in text
    assert all(row.since_was_replaced for row in dashboard(spark, "causes", fortnight[0] / "out"))
