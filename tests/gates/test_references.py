"""Series of nights, judged as the job judges them."""

import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml
from pydantic import TypeAdapter

from recspark.gates.base import FinishedRun
from recspark.gates.registry import AnyGate
from recspark.gates.verdict import judge
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.snapshots import differences
from recspark.monitoring.volume_checks import volume_rows
from recspark.spec.tables import CheckRow, Tables, verdict_of
from tests.gates.nights import night, rows

NO_DROP = {"kind": "no_drop", "metric": "hit_rate@5", "margin": 0.03}
RANGE = {"kind": "usual_range", "metric": "hit_rate@5"}
NOTHING_LOST = {"kind": "nothing_lost"}


class Job:
    def __init__(self, *gates):
        self.gates, self.nights = gates, []

    def run(self, metrics, gates=None, checks=(), **fields):
        day = date(2024, 1, 1) + timedelta(len(self.nights))
        now = night(1, metrics, date=day, **{"config": {"output": {}}, **fields})
        now = replace(now, checks=[*now.checks, *checks, *volume_rows(now, self.nights)])
        outcomes = []
        for settings in self.gates if gates is None else gates:
            gate = TypeAdapter(AnyGate).validate_python({**settings, "model": "m"})
            run = FinishedRun(Tables(now.metrics, now.checks), now, self.nights)
            outcomes.append(judge(gate, run))
        self.nights.insert(0, replace(now, gates=outcomes))
        return verdict_of(outcomes)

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
    assert job.last.evidence.endswith("recspark accept your-config.yaml --date 2024-01-26")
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


def test_another_gate_that_always_fails_does_not_blind_no_drop():
    job = Job(NO_DROP, {"kind": "floor", "metric": "hit_rate@5", "value": 0.99})
    job.at(0.5, 0.8, 0.5)
    assert (job.last.verdict, job.last.value) == ("fail", pytest.approx(-0.3))


def test_drops_that_only_warn_do_not_add_up():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    assert job.at(0.8, 0.72, 0.64, users=200) == [None, "pass", "fail"]


def test_a_lucky_night_does_not_stay_the_reference():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    assert job.at(0.5, 0.58, 0.5, 0.45, users=200) == [None, "pass", "pass", "pass"]
    assert job.last.value == pytest.approx(-0.05)


def test_a_significant_drop_that_only_warns_shows_until_it_is_accepted():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    assert job.at(0.5, 0.475, 0.475) == [None, "pass", "pass"]
    assert (job.last.shown, job.last.value) == ("warning", pytest.approx(-0.025))
    assert "recspark accept" in job.last.evidence
    assert job.at(0.46, 0.43) == ["pass", "fail"]
    job.accept()
    job.at(0.43)
    assert job.last.shown == "pass"


def test_a_significant_drop_in_a_segment_value_is_not_hidden_by_a_noisier_one():
    job = Job(NO_DROP | {"if_inconclusive": "warn", "margin": 0.05, "segments": ["land"]})
    job.run(rows(de=(2000, 1000), fr=(100, 50)))
    for _ in range(2):
        assert job.run(rows(de=(2000, 920), fr=(100, 45), es=(900, 600))) == "pass"
        assert (job.last.segment_value, job.last.value) == ("de", pytest.approx(-0.04))


def test_a_warning_that_may_be_noise_needs_no_acceptance():
    job = Job(NO_DROP | {"if_inconclusive": "warn"})
    job.at(0.5)
    job.at(0.485, users=4800)
    assert job.last.shown == "warning"
    assert job.last.evidence.endswith("on 4,800 users now and 5,000 then.")
    job.at(0.485)
    assert "on 2024-01-02" in job.last.evidence


def test_a_run_with_an_error_gets_no_advice_to_accept_it():
    job = Job(NOTHING_LOST)
    job.at(0.5)
    error = CheckRow("m", "no_item_overlap", 1, None, "error", "")
    assert job.at(0.5, users=2500, checks=[error]) == ["fail"]
    assert "accept" not in job.last.evidence
    job.at(0.5, users=2500)
    assert job.last.evidence.count("recspark accept") == 1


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


@pytest.mark.parametrize("users", [2000, 50_000])
def test_a_healthy_model_passes_30_nights_with_the_gates_of_the_docs(users):
    for seed in range(5):
        job, rng = job_of("docs/monitoring.md"), np.random.default_rng(seed)
        verdicts = set()
        for _ in range(30):
            sizes = zip("abc", rng.poisson(users * np.array([0.6, 0.3, 0.1])).tolist(), strict=True)
            verdicts.add(job.run(rows(**{n: (s, int(rng.binomial(s, 0.3))) for n, s in sizes})))
        assert verdicts == {None, "pass"}


def as_metric(name, view="macro"):
    return [row._replace(metric=name, k=None, view=view) for row in rows(de=(5000, 2500))]


@pytest.mark.parametrize(
    ("metric", "view", "then", "now", "why"),
    [
        ("mrr", "macro", {}, {"validation_seen": False}, None),
        ("auc", "macro", {}, {}, None),
        ("auc", "micro", {}, {}, "the meaning of auc changed"),
        ("logloss", "macro", {}, {}, "the meaning of logloss changed"),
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
