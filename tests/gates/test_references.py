"""Series of nights, judged as the job judges them."""

import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml

from benchmarks.verdicts import job as simulated
from benchmarks.verdicts.job import gates_of
from recspark.job.earlier_runs import must_keep_stored_run
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.snapshots import differences
from recspark.spec.tables import CheckRow, Tables
from tests.gates.nights import night, rows

NO_DROP = {"kind": "no_drop", "metric": "hit_rate@5", "margin": 0.03}
RANGE = {"kind": "usual_range", "metric": "hit_rate@5"}
NOTHING_LOST = {"kind": "nothing_lost"}


class Job:
    def __init__(self, *gates):
        self.gates, self.nights = gates, []

    def run(self, metrics, gates=None, checks=(), **fields):
        fields = {"date": date(2024, 1, 1) + timedelta(len(self.nights)), **fields}
        fields.setdefault("conventions", {"seen": "exclude"})
        settings = self.gates if gates is None else gates
        job = simulated.Job(gates_of({**each, "model": "m"} for each in settings), self.nights)
        tables = Tables(metrics, [*night(1, metrics).checks, *checks])
        return job.run(fields.pop("date"), tables, **fields)

    def at(self, *rates, users=5000, **options):
        return [self.run(rows(de=(users, round(rate * users))), **options) for rate in rates]

    def accept(self):
        self.nights[0] = replace(self.nights[0], accepted=True)

    @property
    def last(self):
        return self.nights[0].gates[0]


@pytest.mark.parametrize("gate", [NO_DROP, RANGE, NOTHING_LOST])
def test_a_first_night_compares_nothing_and_does_not_stop(gate):
    job = Job(gate | {"if_inconclusive": "fail"})
    assert job.at(0.8) == [None]
    assert (job.last.verdict, job.last.shown) == ("inconclusive", "not compared")
    assert job.last.evidence.startswith("Nothing was compared.")


@pytest.mark.parametrize("gate", [NO_DROP, RANGE])
def test_a_lasting_drop_fails_until_it_is_accepted(gate):
    job = Job(gate)
    assert job.at(*[0.8] * 6, *[0.5] * 20)[5:] == ["pass", *["fail"] * 20]
    assert job.last.advice.endswith("recspark accept your-config.yaml --date 2024-01-26")
    job.accept()
    assert job.at(0.5, 0.2, 0.5, 0.8) == ["pass", "fail", "pass", "pass"]


@pytest.mark.parametrize("gates", [[NOTHING_LOST], []])
def test_a_lasting_loss_shows_until_it_is_accepted(gates):
    def losses():
        return {row.check for row in job.nights[0].checks if row.severity == "warning"}

    job = Job(*gates)
    job.at(0.5, 0.5, 0.5)
    assert job.at(*[0.5] * 5, users=2500) == ["fail" if gates else None] * 5
    assert losses() == {"users_lost", "truth_lost", "lists_lost"}
    job.accept()
    for _ in range(4):
        job.at(0.5, users=2500)
        assert not losses()


@pytest.mark.parametrize(
    "second_night",
    [
        {"gates": []},
        {"gates": [NO_DROP | {"warn_only": True}]},
        {"checks": [CheckRow("m", "no_item_overlap", 1, None, "error", "")], "accepted": True},
    ],
    ids=["no gates", "warn_only", "an error"],
)
def test_a_drop_that_stopped_nothing_is_no_reference(second_night):
    job = Job(NO_DROP)
    job.at(0.8)
    job.at(0.2, **second_night)
    assert job.at(0.2) == ["fail"]


def test_a_new_gate_starts_from_the_runs_without_it():
    job = Job(NO_DROP)
    job.at(0.8, gates=[])
    assert job.at(0.2, 0.2, 0.8) == ["fail", "fail", "pass"]


def test_a_first_night_that_failed_its_floor_is_no_reference():
    job = Job(NO_DROP, {"kind": "floor", "metric": "hit_rate@5", "value": 0.3})
    assert job.at(0.1, 0.5) == ["fail", "pass"]
    assert job.last.shown == "not compared"


@pytest.mark.parametrize(
    "gate",
    [
        {"kind": "floor", "value": 0.99, "warn_only": True},
        {"kind": "beats", "against": "other"},
    ],
)
def test_a_gate_that_only_warns_or_is_on_a_pair_does_not_blind_no_drop(gate):
    job = Job(NO_DROP, gate | {"metric": "hit_rate@5"})
    job.at(0.8, 0.5)
    assert (job.last.verdict, job.last.value) == ("fail", pytest.approx(-0.3))


@pytest.mark.parametrize("users", [2000, 20_000, 500_000])
@pytest.mark.parametrize(("metric", "sign"), [("hit_rate", -1), ("brier", 1)])
def test_drops_add_up(users, metric, sign):
    job = Job(NO_DROP | {"margin": 0.05, "metric": f"{metric}@5", "view": "micro"})
    verdicts = []
    for step in range(5):
        values = rows(de=(users, round((0.5 + sign * 0.03 * step) * users)))
        verdicts.append(job.run([row._replace(metric=metric, view="micro") for row in values]))
    assert not {None, "pass"} & set(verdicts[2:])
    assert verdicts[-1] == "fail"


@pytest.mark.parametrize("gate", [NO_DROP | {"margin": 0.05}, RANGE])
def test_a_slow_decline_does_not_take_the_reference_with_it(gate):
    job = Job(gate | {"min_drop": 0.05} if gate is RANGE else gate)
    rates = [*[0.4] * 30, *[0.5] * 30, *np.linspace(0.5, 0.44, 200)]
    verdicts = job.at(*rates, users=500_000)
    assert set(verdicts[5:200]) == {"pass"}
    assert verdicts[-1] == "fail"
    assert len(job.nights[0].config["reference_dates"]) <= 84


def test_a_short_peak_is_no_level_and_a_week_is():
    job = Job(NO_DROP)
    assert set(job.at(*[0.5] * 14, *[0.7] * 5, *[0.5] * 9)[1:]) == {"pass"}
    assert job.at(*[0.7] * 7, 0.5)[-1] == "fail"


@pytest.mark.parametrize("night", [2, 3])
def test_a_model_that_breaks_in_the_first_nights_stops(night):
    verdicts = Job(RANGE).at(*[0.5] * (night - 1), *[0.35] * 10)
    assert verdicts[night - 1 :] == ["fail"] * 10


@pytest.mark.parametrize("gate", [NO_DROP, RANGE])
def test_a_changed_setting_stops_until_it_is_accepted(gate):
    job, changed = Job(gate), {"conventions": {"seen": "keep"}}
    job.at(*[0.5] * 6)
    assert job.at(*[0.2] * 8, **changed) == ["inconclusive"] * 8
    job.accept()
    assert job.at(0.2, 0.1, **changed) == ["pass", "fail"]


def test_a_new_metric_has_its_own_first_night():
    job, gates = Job(NO_DROP), [NO_DROP | {"metric": "mrr"}]
    job.at(0.5, 0.5)
    assert [job.run(as_metric("mrr"), gates) for _ in range(2)] == [None, "pass"]


def weeks(job, count, weekend, accept_on=None):
    """The numbers of the nights that stop. Night 0 is a Monday, and `weekend` is users and rate."""
    stopped = []
    for day in range(7 * count):
        users, rate = weekend if day % 7 > 4 else (500_000, 0.3)
        if job.at(rate, users=users) not in ([None], ["pass"]):
            stopped.append(day)
        if day == accept_on:
            job.accept()
    return stopped


@pytest.mark.parametrize("weekend", [(350_000, 0.3), (500_000, 0.29), (350_000, 0.27)])
@pytest.mark.parametrize(("accept_on", "last_stop"), [(5, 5), (6, 6), (None, 13)])
def test_the_weekly_rhythm_is_learnt(weekend, accept_on, last_stop):
    job = Job(NO_DROP | {"margin": 0.008}, RANGE, NOTHING_LOST)
    assert max(weeks(job, 5, weekend, accept_on)) == last_stop
    # The weekend's value is a fault on a Monday.
    assert job.at(weekend[1], users=weekend[0]) == ["fail"]


def test_an_outage_on_every_weekend_is_no_rhythm():
    assert len(weeks(Job(RANGE), 5, (500_000, 0.05))) == 10


def test_a_broken_model_does_not_pass_on_a_lucky_night():
    job = Job(RANGE)
    assert job.at(*[0.3] * 14, 0.275, users=2000)[-1] == "pass"
    assert job.at(0.24, 0.275, 0.3, users=2000) == ["fail", "fail", "pass"]


def test_the_margin_that_the_evidence_advises_works():
    job = Job(NO_DROP | {"margin": 0.01})
    assert job.at(0.3, 0.3, users=2000) == [None, "inconclusive"]
    margin = float(re.search(r"support a margin of ([\d.]+) or more", job.last.evidence)[1])
    assert margin == pytest.approx((1.96 + 2.75) * np.sqrt(2 * 0.21 / 2000), abs=0.001)
    job, rng = Job(NO_DROP | {"margin": margin}), np.random.default_rng(0)
    assert set(job.at(*rng.binomial(2000, 0.3, 60) / 2000, users=2000)[1:]) == {"pass"}


@pytest.mark.parametrize("gate", [NO_DROP, RANGE])
@pytest.mark.parametrize(
    ("before", "stored", "rate", "users", "verdict", "is_kept"),
    [
        ([], 0.8, 0.1, 5000, "fail", True),
        ([0.3] * 6, 0.8, 0.4, 5000, "fail", True),
        ([0.8] * 6, 0.1, 0.8, 5000, "pass", False),
        ([0.8] * 6, 0.1, 0.05, 5000, "fail", False),
        ([], 0.8, 0.8, 5000, "pass", False),
    ],
)
def test_a_rerun_is_held_against_the_good_run_that_it_replaces(
    gate, before, stored, rate, users, verdict, is_kept
):
    job = Job(gate)
    job.at(*before, stored, users=users)
    earlier = list(job.nights)
    assert job.at(rate, users=users, date=earlier[0].date) == [verdict]
    gates = gates_of([{**gate, "model": "m"}])
    now = night(1, job.nights[0].metrics, date=earlier[0].date)
    assert must_keep_stored_run(now, earlier, gates) == is_kept


def test_an_equal_rerun_of_a_first_night_is_not_stopped_for_its_few_users():
    job = Job(NO_DROP)
    job.at(0.5, users=100)
    assert job.at(0.5, users=100, date=job.nights[0].date) == ["pass"]
    assert job.last.shown == "warning"


def test_drops_that_only_warn_do_not_add_up():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    assert job.at(0.8, 0.72, 0.64, users=200) == [None, "pass", "fail"]


def test_a_warning_that_may_be_noise_needs_no_acceptance():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    job.at(0.5)
    job.at(0.485, users=4800)
    assert job.last.shown == "warning"
    assert not job.last.advice
    job.at(0.485)
    assert "up to 2024-01-02" in job.last.evidence


def test_a_run_with_an_error_gets_no_advice_to_accept_it():
    job = Job(NOTHING_LOST)
    job.at(0.5)
    error = CheckRow("m", "no_item_overlap", 1, None, "error", "")
    assert job.at(0.5, users=2500, checks=[error]) == ["fail"]
    assert not job.last.advice
    job.at(0.5, users=2500)
    assert job.last.advice.count("recspark accept") == 1


def job_of(path):
    """With the gates of a config, or of a page's first one, that read earlier runs."""
    text = (Path(__file__).parents[2] / path).read_text()
    text = re.findall(r"(?s)```yaml\n(.*?)```", text)[0] if path.endswith(".md") else text
    config = yaml.safe_load(text.replace("ndcg@10", "hit_rate@5").replace("country", "land"))
    return Job(*(gate for gate in config["gates"] if gate["kind"] != "check"))


@pytest.mark.parametrize("path", ["docs/monitoring.md", "jobs/nightly.yaml"])
def test_the_example_gates_stop_a_model_that_is_dead_in_a_small_country(path):
    job = job_of(path)
    nights = [rows(de=(2560, 490), no=(220, hits)) for hits in (48, 47, 1, 1)]
    assert list(map(job.run, nights))[2:] == ["fail", "fail"]


def as_metric(name, view="macro"):
    return [row._replace(metric=name, k=None, view=view) for row in rows(de=(5000, 2500))]


@pytest.mark.parametrize(
    ("metric", "view", "then", "now", "why"),
    [
        ("mrr", "macro", {}, {"validation_seen": False}, None),
        ("auc", "macro", {}, {}, None),
        ("auc", "micro", {}, {}, "the meaning of auc changed"),
        ("logloss", "micro", {}, {}, "the meaning of logloss changed"),
        ("mrr", "macro", {}, {"validation_seen": True}, "count as seen changed"),
        ("mrr", "macro", {"validation": {"table": "v"}}, {"validation_seen": True}, None),
        ("mrr", "macro", {}, {"split_used": {"session_is_user": True}}, "became the user"),
    ],
)
def test_an_upgrade_stops_only_the_metrics_that_it_changed(metric, view, then, now, why):
    job = Job(NO_DROP | {"metric": metric, "view": view})
    values = [*as_metric(metric, view), *as_metric("ndcg")]
    job.run(values, config=then, version="0.1.0")
    assert job.run(values, config=now, version="0.2.0") == ("inconclusive" if why else "pass")
    assert not why or f"{why} after recspark 0.1.0" in job.last.evidence
    job.accept()
    assert job.run(values, config=now, version="0.2.0") == "pass"


def test_a_gate_on_a_loss_keeps_its_history_when_the_macro_view_becomes_the_pooled_one():
    job, pooled = Job(NO_DROP | {"metric": "logloss"}), as_metric("logloss", "micro")
    lower = [row._replace(value=row.value / 2) for row in as_metric("logloss")]
    job.run([*lower, *pooled], version="0.2.0")
    assert job.run([*as_metric("logloss"), *pooled], version="0.3.0") == "pass"
    then, now = (night(1, pooled, version=version) for version in ("0.2.0", "0.3.0"))
    assert "became a mean over rows" in differences(then, now, ["logloss"])[0]


def test_the_conventions_of_a_new_release_are_no_change():
    old = {"duplicates": "keep_best", "invalid_scores": "drop"}
    new = old | {"missing_values": "drop", "unlisted": "rejected", "ids": "exact"}
    split = {"kind": "temporal", "evaluate_on": "test"}
    configs = (
        {"conventions": old, "split": split | {"validation_seen": True}, "output": {}},
        {"conventions": {}, "split": split, "validation_seen": True, "output": {"per_user": True}},
    )
    then = night(1, as_metric("mrr"), conventions=old, config=configs[0], version="0.1.0")
    now = night(2, as_metric("mrr"), conventions=new, config=configs[1], version="0.2.0")
    assert differences(then, now) == cause_rows([], then, now) == []
