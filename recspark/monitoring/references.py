"""Which earlier runs a run is held against: those that passed, or that a person accepted.

A run that failed must not become the reference, or a lasting fault would pass on its second night.
"""

import datetime as dt
from collections.abc import Callable, Sequence

from recspark.metrics.registry import definition_of
from recspark.monitoring.snapshots import LOSS_CHECKS, RunSnapshot
from recspark.spec.keys import MetricKey
from recspark.spec.segments import ALL
from recspark.spec.tables import Outcome

GATES = ("no_drop", "usual_range", "nothing_lost")
"""The kinds of gate that read earlier runs."""


def how_to_accept(day: dt.date | None) -> str:
    """The sentence that ends the evidence of a gate that an earlier run holds back."""
    command = f"recspark accept CONFIG --date {day or 'D'}"
    return f" If the change is expected, make this run the reference with: {command}"


def for_metric(
    nights: Sequence[RunSnapshot], kind: str, model: str, metric: str
) -> list[RunSnapshot]:
    """The references of a `no_drop` or `usual_range` gate. Both lists have the latest first."""
    last_gain = 0.0

    def held(night: RunSnapshot) -> bool | None:
        nonlocal last_gain
        on_metric = [gate for gate in night.gates if (gate.model, gate.metric) == (model, metric)]
        # While it collects its first runs, usual_range cannot itself keep a bad one out.
        if kind == "usual_range" and any(map(_is_out_of_bounds, on_metric)):
            return False
        if not (own := [gate for gate in on_metric if gate.kind == kind]):
            return None
        if is_held := all(_held(gate, last_gain) for gate in own):
            last_gain = max(_gain(own[0]), 0) if own[0].segment == ALL else 0
        return is_held

    return _references(nights, model, held)


def for_losses(nights: Sequence[RunSnapshot], model: str) -> list[RunSnapshot]:
    """The references of the loss checks and of `nothing_lost`, in the same order."""

    def held(night: RunSnapshot) -> bool | None:
        if own := [g for g in night.gates if (g.kind, g.model) == ("nothing_lost", model)]:
            return all(map(_held, own))
        rows = [row for row in night.checks if row.model == model and row.check in LOSS_CHECKS]
        # Only the job runs these checks. Where it has none, it had nothing to compare with.
        return all(row.severity == "ok" for row in rows) if rows or night.is_of_job else None

    return _references(nights, model, held)


def since_acceptance(nights: Sequence[RunSnapshot]) -> list[RunSnapshot]:
    """The runs back to the latest accepted one, which overrules all before it."""
    accepted = (place for place, night in enumerate(nights) if night.accepted)
    return list(nights[: next(accepted, len(nights)) + 1])


def _references(
    nights: Sequence[RunSnapshot], model: str, held: Callable[[RunSnapshot], bool | None]
) -> list[RunSnapshot]:
    """`held` says whether a run stood the test in question, or None if it was not put to it.

    Untested runs count only from before the first test, so that a new gate has a start, and a run
    with the gate switched off resets nothing. Other models and other gates do not matter: a
    candidate that never beats the live model must not blind the live model's gates.
    """
    found: list[RunSnapshot] = []
    is_tested = False
    for night in reversed(nights):
        outcome = held(night)
        is_tested |= outcome is not None
        passed = not is_tested if outcome is None else outcome
        has_error = any(row.model == model and row.severity == "error" for row in night.checks)
        if not has_error and (night.accepted or (passed and not _raised_alarm(night, model))):
            found.append(night)
    return found[::-1]


def _raised_alarm(night: RunSnapshot, model: str) -> bool:
    own = (gate for gate in night.gates if gate.model == model and gate.kind in GATES)
    return any(gate.verdict != "pass" and not gate.only_warns for gate in own)


def _is_out_of_bounds(gate: Outcome) -> bool:
    return gate.kind in ("floor", "band") and gate.verdict == "fail" and not gate.only_warns


def _held(gate: Outcome, last_gain: float = 0) -> bool:
    """Whether a gate passed, or only warned without a sign that the value has moved.

    `last_gain` is how much better the gate's reference was than its own.
    """
    if gate.verdict != "inconclusive" or not gate.only_warns:
        return gate.verdict == "pass"
    if gate.value is None:
        return True  # There was nothing to compare with, so the comparison starts here.
    if gate.kind != "no_drop":
        return False
    # Drops that only warn must not add up. But a lucky night must not stay the reference either, or
    # a healthy one would fail against it sooner or later. So falling back from it is no drop.
    margin = abs(gate.bar or 0)
    return -margin - last_gain <= _gain(gate) <= margin


def _gain(gate: Outcome) -> float:
    """The change that `no_drop` found, counted so that more is better."""
    definition = definition_of(MetricKey.parse(gate.metric or "").name)
    return (gate.value or 0) * (definition.direction if definition else 1)
