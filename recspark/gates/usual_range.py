"""The gate `usual_range`."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import Field
from scipy.special import stdtrit

from recspark.gates.base import Margin, as_amount, at_most_worse, outcome
from recspark.gates.history import HistoryGate, half_width, not_compared
from recspark.gates.thresholds import OVERALL, SegmentValue, worst_of
from recspark.monitoring.snapshots import RunSnapshot, changed_truth
from recspark.spec.digits import Rounded
from recspark.spec.tables import MetricRow, Outcome, counted

FALSE_ALARMS = 0.005
"""The share of healthy nights that the gate is built to fail, over all its segment values."""
_OUTLIER = 4
"""In standard deviations from the median. Such a night is no part of the usual range."""
_Z = 1.96
_MAD_TO_DEVIATION = 1.4826


class _PastValue(NamedTuple):
    """An earlier run's row. `level` counts the changes that have been accepted since."""

    level: int
    row: MetricRow


class UsualRange(HistoryGate):
    """The metric is no worse than a prediction bound from the last runs, by more than a margin."""

    kind: Literal["usual_range"]
    margin: Margin = 0
    nights: int = Field(default=14, ge=3, le=366)
    min_nights: int = Field(default=5, ge=3)

    @property
    def runs_wanted(self) -> int:
        return self.nights

    def judge_against(self, now: RunSnapshot, references: Sequence[RunSnapshot]) -> Outcome:
        needed = min(self.min_nights, self.nights)
        series = self._series(now, references)
        if len(series[OVERALL]) < needed:
            return self._too_few_runs(now, references, len(series[OVERALL]), needed)

        long_enough = {key: past for key, past in series.items() if len(past) >= needed}
        kept = {
            key: past
            for key, past in long_enough.items()
            if key == OVERALL or statistics.median(p.row.users for p in past) >= self.skip_below
        }
        rows = self.values_in(now)
        outcomes = [self._judge_row(rows.get(key), past, len(kept)) for key, past in kept.items()]
        return worst_of(outcomes, skipped=len(long_enough) - len(kept), skip_below=self.skip_below)

    def _changes(self, then: RunSnapshot, now: RunSnapshot) -> list[str]:
        return [*self.changed_settings(then, now), *changed_truth(then, now)]

    def _series(
        self, now: RunSnapshot, references: Sequence[RunSnapshot]
    ) -> dict[SegmentValue, list[_PastValue]]:
        """The comparable past values of each segment value that this run or the last one has."""
        comparable, level = [], 0
        for run in references:
            if self.has_value_in(run) and not self._changes(run, now):
                comparable.append((level, self.values_in(run)))
            if self._starts_level(run):
                level += 1
        latest = comparable[0][1] if comparable else {}
        return {
            key: [
                _PastValue(level, rows[key])
                for level, rows in comparable
                if key in rows and rows[key].value is not None
            ]
            for key in dict.fromkeys([OVERALL, *self.values_in(now), *latest])
        }

    def _starts_level(self, run: RunSnapshot) -> bool:
        """Whether a run was accepted although it was not usual, and so sets a new level."""
        passed = {(g.kind, g.model, g.metric) for g in run.gates if g.verdict == "pass"}
        return run.accepted and (self.kind, self.model, self.metric) not in passed

    def _too_few_runs(
        self, now: RunSnapshot, references: Sequence[RunSnapshot], found: int, needed: int
    ) -> Outcome:
        why = f"The usual range needs {needed} comparable runs, and has {found} so far."
        for run in references:
            if changes := self._changes(run, now):
                why += f" That of {run.date} does not compare: {'; '.join(changes)}."
                break
        latest = references[0]
        if changed_truth(latest, now) and not self.changed_settings(latest, now):
            return outcome("inconclusive", why)  # An odd truth is a fault, and no new start.
        return not_compared(why)

    def _judge_row(self, now: MetricRow | None, past: Sequence[_PastValue], tests: int) -> Outcome:
        """Hold one value against Student's prediction bound. So many `tests` share the risk."""
        if now is None or now.value is None:
            return outcome("inconclusive", "This run has no such value.", row=past[0].row)
        noise = statistics.median(half_width(each.row) for each in past) / _Z
        values = _without_outliers(_at_latest_level(past), noise)
        mean, runs = statistics.fmean(values), len(values)
        runs_at_level = min(runs, sum(each.level == past[0].level for each in past))
        variance = max(statistics.stdev(values), noise) ** 2 * (1 + 1 / runs_at_level)
        quantile = float(stdtrit(runs - 1, 1 - FALSE_ALARMS / tests))

        def bound(variance: float) -> float:
            drop = quantile * math.sqrt(variance) + self.allowed_drop(mean)
            return mean - self.direction * drop

        # With fewer users than usual, this run's value has more noise than the range allows for.
        extra_variance = max((half_width(now) / _Z) ** 2 - noise**2, 0)
        threshold = bound(variance)
        verdict = self.verdict_at(threshold, [now.value], now.users)
        if verdict != self.verdict_at(bound(variance + extra_variance), [now.value], now.users):
            verdict = "inconclusive"
        shown = Rounded.of(now)
        evidence = (
            f"It is {shown.text}, {self.on_users(now.users)} Over {counted(runs, 'run')} it "
            f"was {shown.alike(mean)}, and the range ends at {shown.alike(threshold)}."
        )
        if verdict == "fail" and shown.text == shown.alike(threshold):
            evidence += " Before rounding, it is just outside."
        estimate = now.value, now.ci_low, now.ci_high
        return outcome(verdict, evidence, row=now, estimate=estimate, threshold=threshold)

    def __str__(self) -> str:
        margin = f"{as_amount(self.margin, relative=self.relative)} of " if self.margin else ""
        return (
            f"{self.model}: {self.metric_in_view} is within {margin}its usual range "
            f"over {self.nights} runs, or better{self.in_segments}"
        )

    def in_plain_words(self, check_message: str = "") -> str:
        worse = at_most_worse(self.margin, relative=self.relative)
        return (
            f"{self.model} {worse} in {self.plain_metric} than is usual for its last "
            f"{self.nights} runs{self.plain_segments}"
        )


def _at_latest_level(past: Sequence[_PastValue]) -> list[float]:
    """The values, moved by each accepted change. The runs before one still tell the spread."""
    by_level = defaultdict(list)
    for each in past:
        by_level[each.level].append(each.row.value or 0.0)
    medians = {level: statistics.median(values) for level, values in by_level.items()}
    latest = medians[past[0].level]
    return [(each.row.value or 0.0) + (latest - medians[each.level]) for each in past]


def _without_outliers(values: list[float], noise: float) -> list[float]:
    """The values near their median, if that leaves enough for a deviation."""
    median = statistics.median(values)
    spread = _MAD_TO_DEVIATION * statistics.median(abs(value - median) for value in values)
    usual = [value for value in values if abs(value - median) <= _OUTLIER * max(spread, noise)]
    return usual if len(usual) >= 3 else values
