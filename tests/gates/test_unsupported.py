"""Gates on a `pbm` that is too low, since the log lacks much of what a model would show."""

from datetime import date

import pytest
from pydantic import TypeAdapter

from recspark.gates.base import FinishedRun
from recspark.gates.registry import AnyGate
from recspark.gates.verdict import judge
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.tables import CheckRow, ComparisonRow, MetricRow, Tables

VALUE = MetricRow("new", "all", "all", "pbm", 10, "macro", 0.5, 100, 0.49, 0.51)
GAIN = ComparisonRow(
    "new", "old", "all", "all", "pbm", 10, 100, 0.1, 0.05, 0.15, 0.2, 0.1, 0.3, 0, 0, 9, 0, 0, "t"
)
BEATS = {"kind": "beats", "against": "old"}
BY_SEGMENT = {"kind": "no_segment_worse", "against": "old", "margin": 0}


def warning(model, name="unsupported_mass", severity="warning"):
    return CheckRow(model, name, 9, 0.3, severity, "Too low.")


def verdict(gate, checks, earlier_checks=()):
    gate = TypeAdapter(AnyGate).validate_python({"model": "new", "metric": "pbm@10", **gate})
    tables = Tables([VALUE], checks, [GAIN, GAIN._replace(segment="country", segment_value="DE")])
    now = RunSnapshot(date(2024, 1, 2), {}, {}, [VALUE], checks)
    then = RunSnapshot(date(2024, 1, 1), {}, {}, [VALUE], earlier_checks)
    return judge(gate, FinishedRun(tables, now, [then])).verdict


@pytest.mark.parametrize(
    ("gate", "check", "supported", "unsupported"),
    [
        (BEATS, warning("new"), "pass", "pass"),
        (BEATS, warning("old"), "pass", "inconclusive"),
        (BEATS, warning("old", severity="info"), "pass", "pass"),
        (BEATS, warning("old", "mean_weight"), "pass", "pass"),
        (BEATS, warning("old", "unsupported_segments"), "pass", "pass"),
        (BY_SEGMENT, warning("old", "unsupported_segments"), "pass", "inconclusive"),
        (BEATS | {"by": 0.2}, warning("new"), "fail", "inconclusive"),
        ({"kind": "floor", "value": 0.4}, warning("new"), "pass", "pass"),
        ({"kind": "floor", "value": 0.6}, warning("new"), "fail", "inconclusive"),
        ({"kind": "band", "low": 0.4, "high": 0.6}, warning("new"), "pass", "inconclusive"),
        ({"kind": "no_drop", "margin": 0.1}, warning("new"), "pass", "pass"),
    ],
)
def test_a_gate_passes_only_if_more_reward_would_pass_too(gate, check, supported, unsupported):
    assert (verdict(gate, []), verdict(gate, [check])) == (supported, unsupported)


def test_a_reference_run_that_was_too_low_sets_no_threshold():
    assert verdict({"kind": "no_drop", "margin": 0.1}, [], [warning("new")]) == "inconclusive"


def test_beside_ips_the_check_of_pbm_decides():
    assert verdict(BEATS, [warning("old"), warning("old", "unsupported_mass_pbm", "ok")]) == "pass"
