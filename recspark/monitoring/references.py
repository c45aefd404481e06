"""Choose a run's references: the earlier runs that it is compared with.

A reference has passed, or a person has accepted it. A run that failed must not become one, or a
lasting fault would pass in its second run. All lists of runs here have the latest first.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import replace

from recspark.metrics.registry import definition_of
from recspark.monitoring.snapshots import VOLUME_CHECKS, RunSnapshot
from recspark.spec.keys import MetricKey
from recspark.spec.segments import ALL
from recspark.spec.tables import Outcome

HISTORY_GATES = ("no_drop", "usual_range", "nothing_lost")
"""The kinds of gate that read earlier runs."""


def how_to_accept(day: dt.date | None) -> str:
    """The sentence that tells how to accept a run, for a gate that failed against earlier runs."""
    command = f"recspark accept your-config.yaml --date {day or 'D'}"
    return f" If the change is expected, make this run the reference with: {command}"


def for_metric(
    runs: Sequence[RunSnapshot], kind: str, model: str, metric: str
) -> list[RunSnapshot]:
    """The references of a model's `no_drop` or `usual_range` gate, named by `kind`, on a metric."""
    last_gain = 0.0

    def passed_test(run: RunSnapshot) -> bool | None:
        nonlocal last_gain
        on_metric = [gate for gate in run.gates if (gate.model, gate.metric) == (model, metric)]
        # While it collects its first runs, usual_range cannot itself keep a bad one out.
        if kind == "usual_range" and any(map(_is_out_of_bounds, on_metric)):
            return False
        gates = [gate for gate in on_metric if gate.kind == kind]
        if not gates:
            return None
        passed = all(_is_passed(gate, last_gain) for gate in gates)
        if passed:
            last_gain = max(_gain(gates[0]), 0) if gates[0].segment == ALL else 0
        return passed

    return _references(runs, model, passed_test)


def for_volume(runs: Sequence[RunSnapshot], model: str) -> list[RunSnapshot]:
    """The references of a model's volume checks and of its `nothing_lost` gate."""

    def passed_test(run: RunSnapshot) -> bool | None:
        gates = [gate for gate in run.gates if (gate.kind, gate.model) == ("nothing_lost", model)]
        if gates:
            return all(map(_is_passed, gates))
        rows = [row for row in run.checks if row.model == model and row.check in VOLUME_CHECKS]
        # Only the job runs these checks. Where it has none, it had nothing to compare with.
        if not rows and not run.is_of_job:
            return None
        return all(row.severity == "ok" for row in rows)

    return _references(runs, model, passed_test)


def needs_acceptance(gate: Outcome, now: RunSnapshot, earlier: Sequence[RunSnapshot]) -> bool:
    """Whether a gate's outcome keeps a run from being its next reference."""
    runs, model = [replace(now, gates=[gate]), *earlier], gate.model or ""
    if gate.kind == "nothing_lost":
        found = for_volume(runs, model)
    else:
        found = for_metric(runs, gate.kind or "", model, gate.metric or "")
    return not found or found[0] is not runs[0]


def is_significant_drop(gate: Outcome, direction: int) -> bool:
    """Whether the whole interval of a change that `no_drop` found is on the losing side."""
    return all(end is not None and direction * end < 0 for end in (gate.ci_low, gate.ci_high))


def since_acceptance(runs: Sequence[RunSnapshot]) -> list[RunSnapshot]:
    """The runs back to and including the latest accepted one, which overrules all before it."""
    for place, run in enumerate(runs):
        if run.accepted:
            return list(runs[: place + 1])
    return list(runs)


def _references(
    runs: Sequence[RunSnapshot], model: str, passed_test: Callable[[RunSnapshot], bool | None]
) -> list[RunSnapshot]:
    """The runs that may serve as a model's references for one gate or check.

    `passed_test` says whether a run passed it, or None if the run was not tested. It is called on
    the oldest run first.
    Untested runs count only from before the first test, so that a new gate has a start, and a run
    with the gate switched off resets nothing. Other models and other gates do not matter: a
    candidate that never beats the live model must not blind the live model's gates.
    """
    found: list[RunSnapshot] = []
    is_tested = False
    for run in reversed(runs):
        outcome = passed_test(run)
        is_tested |= outcome is not None
        passed = not is_tested if outcome is None else outcome
        has_error = any(row.model == model and row.severity == "error" for row in run.checks)
        if not has_error and (run.accepted or (passed and not _raised_alarm(run, model))):
            found.append(run)
    return found[::-1]


def _raised_alarm(run: RunSnapshot, model: str) -> bool:
    """Whether one of the model's gates on earlier runs stopped this run."""
    own = (gate for gate in run.gates if gate.model == model and gate.kind in HISTORY_GATES)
    return any(gate.verdict != "pass" and not gate.only_warns for gate in own)


def _is_out_of_bounds(gate: Outcome) -> bool:
    return gate.kind in ("floor", "band") and gate.verdict == "fail" and not gate.only_warns


def _is_passed(gate: Outcome, last_gain: float = 0) -> bool:
    """Whether a gate passed, or only warned without a sign that the value has moved.

    `last_gain` is how much the gate's reference run had itself gained over its own reference.
    """
    if gate.verdict != "inconclusive" or not gate.only_warns:
        return gate.verdict == "pass"
    if gate.value is None:
        return True  # There was nothing to compare with, so the comparison starts here.
    if gate.kind != "no_drop" or is_significant_drop(gate, _direction(gate)):
        return False
    # A large drop must not vanish, even if it may be noise. But a lucky run must not stay the
    # reference either, or a healthy one would fail against it sooner or later. So falling back
    # from it is no drop.
    margin = abs(gate.bar or 0)
    return -margin - last_gain <= _gain(gate) <= margin


def _gain(gate: Outcome) -> float:
    """The change that `no_drop` found, counted so that more is better."""
    return (gate.value or 0) * _direction(gate)


def _direction(gate: Outcome) -> int:
    definition = definition_of(MetricKey.parse(gate.metric or "").name)
    return definition.direction if definition else 1
