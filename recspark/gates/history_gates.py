"""The gates that set a run beside earlier ones. See docs/monitoring.md."""

import datetime as dt
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import stdtrit

from recspark.gates import settings as gates
from recspark.gates import thresholds
from recspark.gates.thresholds import outcome
from recspark.monitoring import volume_checks
from recspark.monitoring.references import for_metric, since_acceptance
from recspark.monitoring.snapshots import (
    RunSnapshot,
    other_settings,
    other_truth,
    redefined,
    regrouped,
)
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    MetricRow,
    Outcome,
    Tables,
    Verdict,
    counted,
    some_of,
    with_interval,
)

FALSE_ALARMS = 0.005
"""The share of healthy nights that `usual_range` is built to fail, over all its segment values."""
_OUTLIER = 4
"""In standard deviations from the median. Such a night is no part of the usual range."""
_OVERALL = ALL, ALL


def _not_compared(why: str) -> Outcome:
    """A new job has to be able to collect its nights, so this only warns."""
    found = outcome("inconclusive", f"Nothing was compared. {why}")
    return found._replace(only_warns=True, compared=False)


NO_HISTORY = _not_compared(
    "This name has no earlier run in this output that passed or was accepted, and that counts as "
    "this one does. Unless this is a first night, check name and output."
)


def references(gate: gates.OverNights, nights: Sequence[RunSnapshot]) -> list[RunSnapshot]:
    """The runs that a gate reads. Both lists have the latest first."""
    found = for_metric(nights, gate.kind, gate.model, gate.metric)
    if isinstance(gate, gates.NoDrop):
        found = since_acceptance(found)
    return found[: runs_wanted(gate)]


def runs_wanted(gate: gates.OverNights) -> int:
    """How many references a gate reads at most."""
    return gate.nights if isinstance(gate, gates.UsualRange) else volume_checks.NIGHTS


@dataclass(frozen=True)
class Earlier:
    """An earlier run, and why its values do not compare with this run's, if they do not."""

    date: dt.date
    metrics: Sequence[MetricRow]
    other_settings: Sequence[str] = ()
    other_truth: Sequence[str] = ()
    vanished: Sequence[str] = ()
    """Its segment values that this run lacks."""
    starts_level: bool = False
    """Whether it was accepted although it was not usual, and so sets a new level."""

    @classmethod
    def for_gate(cls, gate: gates.OverNights, then: RunSnapshot, now: RunSnapshot) -> "Earlier":
        """As that gate sees it."""
        by_activity = any("activity" in name for name in gate.segments)
        settings = redefined(then, now, [gate.metric], gate.view) + other_settings(then, now)
        settings += regrouped(then, now) * by_activity
        gone = (
            volume_checks.vanished(gate.model, now, then) if isinstance(gate, gates.NoDrop) else ()
        )
        passed = {(g.kind, g.model, g.metric) for g in then.gates if g.verdict == "pass"}
        starts_level = then.accepted and (gate.kind, gate.model, gate.metric) not in passed
        return cls(then.date, then.metrics, settings, other_truth(then, now), gone, starts_level)

    @property
    def differences(self) -> str:
        """As a part of a sentence."""
        return "; ".join([*self.other_settings, *self.other_truth])


def no_drop(gate: gates.NoDrop, tables: Tables, earlier: Sequence[Earlier]) -> Outcome:
    """Against the latest reference or, if only its truth was odd, the latest like this run."""
    if not earlier:
        return NO_HISTORY
    earlier = [run for run in earlier if _has_value(gate, run)] or earlier
    recent = earlier[: 1 if earlier[0].other_settings else volume_checks.NIGHTS]
    if (last := next((run for run in recent if not run.differences), None)) is None:
        why = f"This run does not compare with that of {earlier[0].date}: {earlier[0].differences}."
        return outcome("inconclusive", why)
    now, then = thresholds.rows_of(gate, tables.metrics), thresholds.rows_of(gate, last.metrics)
    keys = list(dict.fromkeys([_OVERALL, *now, *then]))
    # A value that is new has nothing to drop from.
    sizes = {key: then[key].users if key in then else 0 for key in keys}
    kept = [key for key in keys[1:] if sizes[key] >= max(gate.skip_below, 1)]
    found = [_drop(gate, key, now.get(key), then.get(key), last.date) for key in [_OVERALL, *kept]]
    found[1:] = sorted(found[1:], key=lambda each: thresholds.direction(gate) * (each.value or 0))
    if absent := sorted(set(gate.segments) - {segment for segment, _ in then}):
        found.append(outcome("inconclusive", f"The run of {last.date} has no {some_of(absent)}."))
    if last.vanished:
        gone = some_of(last.vanished)
        why = f"This run does not compare with that of {last.date}: it lacks {gone}."
        found.append(outcome("inconclusive", why))
    skipped = sum(0 < size < gate.skip_below for key, size in sizes.items() if key != _OVERALL)
    return thresholds.deciding(found, skipped, gate.skip_below)


def _has_value(gate: gates.OverNights, run: Earlier) -> bool:
    overall = thresholds.rows_of(gate, run.metrics).get(_OVERALL)
    return overall is not None and overall.value is not None


def _drop(
    gate: gates.NoDrop,
    key: tuple[str, str],
    now: MetricRow | None,
    then: MetricRow | None,
    day: dt.date,
) -> Outcome:
    if now is None or then is None or now.value is None or then.value is None:
        found = outcome("inconclusive", f"This run, or that of {day}, has no such value.")
        return found._replace(segment=key[0], segment_value=key[1])
    change, margin = now.value - then.value, math.hypot(_margin(now), _margin(then))
    ends, users = (change - margin, change + margin), min(now.users, then.users)
    bar = -thresholds.direction(gate) * _allowed(gate, then.value) + 0.0
    known, why = thresholds.without_interval(gate, now, then)
    shown = (change, None, None) if why else (change, *ends)
    evidence = (
        f"From {then.value:.4g} on {day}, it changed by {with_interval(*shown)}, "
        f"{thresholds.on_users(gate, users)}{why}"
    )
    return outcome(
        thresholds.against(gate, users, ends if known else (), bar), evidence, now, shown, bar
    )


def _allowed(gate: gates.NoDrop | gates.UsualRange, level: float) -> float:
    return gate.margin * (abs(level) if gate.relative else 1)


def _margin(row: MetricRow) -> float:
    """Half an interval's width. Its longer side, since the other may be cut to the range."""
    ends = (end for end in (row.ci_low, row.ci_high) if end is not None)
    return max((abs(end - (row.value or 0)) for end in ends), default=0)


def usual_range(gate: gates.UsualRange, tables: Tables, earlier: Sequence[Earlier]) -> Outcome:
    """Against a prediction bound from the comparable runs among the references."""
    if not earlier:
        return NO_HISTORY
    earlier, needed = earlier[: gate.nights], min(gate.min_nights, gate.nights)
    past, level = [], 0
    for run in earlier:
        if not run.differences and _has_value(gate, run):
            past.append((level, thresholds.rows_of(gate, run.metrics)))
        level += run.starts_level
    if len(past) < needed:
        why = f"The usual range takes {needed} comparable runs, and there are {len(past)}."
        if other := next((run for run in earlier if run.differences), None):
            why += f" That of {other.date} does not compare: {other.differences}."
        has_odd_truth = earlier[0].other_truth and not earlier[0].other_settings
        return outcome("inconclusive", why) if has_odd_truth else _not_compared(why)
    now = thresholds.rows_of(gate, tables.metrics)
    series = {
        key: [
            _Past(level, rows[key])
            for level, rows in past
            if key in rows and rows[key].value is not None
        ]
        for key in dict.fromkeys([_OVERALL, *now, *past[0][1]])
    }
    series = {key: runs for key, runs in series.items() if len(runs) >= needed}
    kept = {
        key: runs
        for key, runs in series.items()
        if key == _OVERALL or statistics.median(run.row.users for run in runs) >= gate.skip_below
    }
    found = [_usual(gate, now.get(key), runs, len(kept)) for key, runs in kept.items()]
    return thresholds.deciding(found, len(series) - len(kept), gate.skip_below)


class _Past(NamedTuple):
    """An earlier value. `level` counts the accepted changes since."""

    level: int
    row: MetricRow


def _at_latest_level(past: Sequence[_Past]) -> list[float]:
    """The values, moved by each accepted change. The runs before one still tell the spread."""
    by_level = defaultdict(list)
    for run in past:
        by_level[run.level].append(run.row.value or 0.0)
    middles = {level: statistics.median(values) for level, values in by_level.items()}
    return [(run.row.value or 0.0) + (middles[past[0].level] - middles[run.level]) for run in past]


def _usual(
    gate: gates.UsualRange, now: MetricRow | None, past: Sequence[_Past], tests: int
) -> Outcome:
    if now is None or now.value is None:
        return outcome("inconclusive", "This run has no such value.", past[0].row)
    values = _at_latest_level(past)
    noise = statistics.median(_margin(run.row) for run in past) / 1.96
    middle = statistics.median(values)
    spread = 1.4826 * statistics.median(abs(value - middle) for value in values)
    usual = [value for value in values if abs(value - middle) <= _OUTLIER * max(spread, noise)]
    values = usual if len(usual) >= 3 else values
    mean, runs = statistics.fmean(values), len(values)
    deviation = max(statistics.stdev(values), noise)
    # With fewer users than usual, this run's value has more noise than the range allows for.
    more = max((_margin(now) / 1.96) ** 2 - noise**2, 0)
    factor, sign = float(stdtrit(runs - 1, 1 - FALSE_ALARMS / tests)), thresholds.direction(gate)
    at_level = min(runs, sum(run.level == past[0].level for run in past))
    variance = deviation**2 * (1 + 1 / at_level)
    bar, far = (
        mean - sign * (factor * math.sqrt(variance + v) + _allowed(gate, mean)) for v in (0, more)
    )
    verdicts = {thresholds.against(gate, now.users, [now.value], end) for end in (bar, far)}
    verdict: Verdict = verdicts.pop() if len(verdicts) == 1 else "inconclusive"
    evidence = (
        f"It is {now.value:.4g}, {thresholds.on_users(gate, now.users)} "
        f"Over {counted(runs, 'run')} it was {mean:.4g}, and the range ends at {bar:.4g}."
    )
    return outcome(verdict, evidence, now, (now.value, now.ci_low, now.ci_high), bar)


def nothing_lost(gate: gates.NothingLost, tables: Tables) -> Outcome:
    """From the checks of `losses`."""
    rows = [row for row in tables.checks if row.check in volume_checks.NAMES]
    rows = [row for row in rows if row.model == gate.model] or rows
    if not rows:
        return NO_HISTORY
    shares = {row: float(row.total > 0) if row.share is None else row.share for row in rows}
    over = [row for row in rows if shares[row] > (0 if row.share is None else gate.max_share)]
    texts = [r.message if r.total else f"{r.check} has a share of {r.share:.0%}." for r in over]
    largest = max(over or rows, key=shares.__getitem__)
    evidence = " ".join(dict.fromkeys(texts)) or "No such part has gone."
    ends = shares[largest], None, None
    found = outcome("fail" if over else "pass", evidence, None, ends, gate.max_share)
    return found._replace(metric=largest.check)
