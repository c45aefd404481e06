"""The gate `no_drop`."""

import math
from collections.abc import Sequence
from datetime import date
from typing import ClassVar, Literal

from recspark.gates.base import as_amount, at_most_worse, outcome
from recspark.gates.history import HistoryGate, half_width
from recspark.gates.thresholds import OVERALL, SegmentValue, rounding_note, worst_of
from recspark.monitoring import volume_checks
from recspark.monitoring.references import is_significant_drop, since_acceptance
from recspark.monitoring.snapshots import RunSnapshot, changed_truth
from recspark.spec.digits import Rounded
from recspark.spec.tables import MetricRow, Outcome, counted, some_of


class NoDrop(HistoryGate):
    """The metric is at most a margin worse than in the last run that passed."""

    kind: Literal["no_drop"]

    reads_whole_runs: ClassVar[bool] = True

    @property
    def runs_wanted(self) -> int:
        return volume_checks.REFERENCE_RUNS

    def references(self, earlier: Sequence[RunSnapshot]) -> list[RunSnapshot]:
        return since_acceptance(super().references(earlier))

    def has_all_references(self, earlier: Sequence[RunSnapshot]) -> bool:
        is_closed = any(run.accepted for run in self.references(earlier))
        return is_closed or super().has_all_references(earlier)

    def judge_against(self, now: RunSnapshot, references: Sequence[RunSnapshot]) -> Outcome:
        references = [run for run in references if self.has_value_in(run)] or references
        latest = references[0]
        # If only the latest run's truth was odd, an older one may be like this run.
        candidates = [latest] if self.changed_settings(latest, now) else references
        for then in candidates:
            if not (self.changed_settings(then, now) or changed_truth(then, now)):
                return self._judge_change(then, now)
        changes = "; ".join([*self.changed_settings(latest, now), *changed_truth(latest, now)])
        evidence = f"This run does not compare with that of {latest.date}: {changes}."
        return outcome("inconclusive", evidence)

    def _judge_change(self, then: RunSnapshot, now: RunSnapshot) -> Outcome:
        old, new = self.values_in(then), self.values_in(now)
        segment_values = [key for key in dict.fromkeys([*new, *old]) if key != OVERALL]
        least_users = max(self.skip_below, 1)
        kept = [key for key in segment_values if key in old and old[key].users >= least_users]

        def judge(key: SegmentValue) -> Outcome:
            return self._judge_drop(key, old.get(key), new.get(key), then.date)

        by_segment = sorted(map(judge, kept), key=lambda each: self.direction * (each.value or 0))
        outcomes = [judge(OVERALL), *by_segment]
        # Only the first row is stored, and it decides whether a run that warns is a reference.
        if any(each.verdict == "inconclusive" for each in outcomes):
            outcomes.sort(key=lambda each: not is_significant_drop(each, self.direction))
        if absent := sorted(set(self.segments) - {segment for segment, _ in old}):
            evidence = f"The run of {then.date} has no {some_of(absent)}."
            outcomes.append(outcome("inconclusive", evidence))
        if vanished := volume_checks.vanished(self.model, now, then):
            evidence = f"Since {then.date}, segment values have vanished: {some_of(vanished)}."
            outcomes.append(outcome("inconclusive", evidence))
        skipped = len(segment_values) - len(kept) if self.skip_below else 0
        return worst_of(outcomes, skipped=skipped, skip_below=self.skip_below)

    def _judge_drop(
        self, key: SegmentValue, old: MetricRow | None, new: MetricRow | None, day: date
    ) -> Outcome:
        if new is None or old is None or new.value is None or old.value is None:
            found = outcome("inconclusive", f"This run, or that of {day}, has no such value.")
            return found._replace(segment=key[0], segment_value=key[1])
        change = new.value - old.value
        error = math.hypot(half_width(new), half_width(old))
        interval = change - error, change + error
        users = min(new.users, old.users)
        threshold = -self.direction * self.allowed_drop(old.value) + 0.0
        verdict = self.verdict_at(threshold, interval if self.can_judge(new, old) else (), users)

        no_interval = self.why_no_interval(new, old)
        estimate = (change, None, None) if no_interval else (change, *interval)
        shown = Rounded(change, estimate[1], estimate[2], signed=True)
        too_few = ""
        if users < self.min_users:
            too_few = f" A run with fewer than min_users ({self.min_users}) cannot be judged."
        evidence = (
            f"From {Rounded.of(old).text} on {day}, it changed by {shown}, "
            f"on {counted(new.users, 'user')} now and {old.users:,} then."
            f"{too_few}{no_interval}{rounding_note(shown, threshold)}"
        )
        return outcome(verdict, evidence, row=new, estimate=estimate, threshold=threshold)

    def __str__(self) -> str:
        margin = as_amount(self.margin, relative=self.relative)
        return (
            f"{self.model}: {self.metric_in_view} is within {margin} of the last run that passed, "
            f"or better{self.in_segments}"
        )

    def in_plain_words(self, check_message: str = "") -> str:
        worse = at_most_worse(self.margin, relative=self.relative)
        return (
            f"{self.model} {worse} in {self.plain_metric} than in the last run that "
            f"passed{self.plain_segments}"
        )
