"""What the gates that read earlier runs share. See docs/monitoring.md."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from recspark.gates.base import FinishedRun, Margin, outcome
from recspark.gates.thresholds import OVERALL, SegmentedGate, SegmentValue
from recspark.gates.trust import as_evidence
from recspark.monitoring.references import for_metric, how_to_accept, needs_acceptance
from recspark.monitoring.snapshots import (
    RunSnapshot,
    changed_activity_bounds,
    changed_settings,
    redefined,
)
from recspark.spec.tables import MetricRow, Outcome


def not_compared(why: str) -> Outcome:
    """The outcome of a gate with too few earlier runs. It only warns, so a new job can start."""
    found = outcome("inconclusive", f"Nothing was compared. {why}")
    return found._replace(only_warns=True, compared=False)


NO_HISTORY = not_compared(
    "No earlier run passed or was accepted. If this is not the first night, check whether name or "
    "output has changed."
)


def with_advice_to_accept(found: Outcome, run: FinishedRun) -> Outcome:
    """A gate that an earlier run holds back says, once, how to accept this one."""
    if found.verdict == "pass" or not found.compared:
        return found
    advice = how_to_accept(run.run_date)
    return found._replace(evidence=found.evidence.replace(advice, "") + advice)


def without_idle_advice(found: Outcome, run: FinishedRun) -> Outcome:
    """Drop the advice to accept a run that cannot be accepted, or is a reference anyway."""
    advice = how_to_accept(run.run_date)
    if run.snapshot is None or advice not in found.evidence:
        return found
    has_error = any(
        row.severity == "error" and row.model in run.snapshot.own_models
        for row in run.tables.checks
    )
    if not has_error and needs_acceptance(found, run.snapshot, run.earlier):
        return found
    return found._replace(evidence=found.evidence.replace(advice, ""))


def half_width(row: MetricRow) -> float:
    """The longer side of a row's interval, since the other may be cut to the metric's range."""
    ends = (end for end in (row.ci_low, row.ci_high) if end is not None)
    return max((abs(end - (row.value or 0)) for end in ends), default=0)


class HistoryGate(SegmentedGate):
    """A gate that holds a metric against its references: runs that passed, or were accepted."""

    margin: Margin
    relative: bool = False

    reads_whole_runs: ClassVar[bool] = False
    """Whether the job must load all of a reference's values, and not only the gate's metric."""

    @property
    @abstractmethod
    def runs_wanted(self) -> int:
        """How many references the gate reads at most."""

    @abstractmethod
    def judge_against(self, now: RunSnapshot, references: Sequence[RunSnapshot]) -> Outcome:
        """The outcome, given at least one reference. The latest comes first."""

    @property
    def reads_earlier_runs(self) -> bool:
        return True

    def references(self, earlier: Sequence[RunSnapshot]) -> list[RunSnapshot]:
        """The earlier runs that the gate reads. Both lists have the latest first."""
        return for_metric(earlier, self.kind, self.model, self.metric)[: self.runs_wanted]

    def has_all_references(self, earlier: Sequence[RunSnapshot]) -> bool:
        """Whether runs older than these would add none."""
        return len(self.references(earlier)) == self.runs_wanted

    def judge_metric(self, run: FinishedRun) -> Outcome:
        references = self.references(run.earlier)
        if run.snapshot is None or not references:
            return NO_HISTORY
        if sound := [each for each in references if not self.too_low_in(each.checks)]:
            return with_advice_to_accept(self.judge_against(run.snapshot, sound), run)
        cause = as_evidence(self.too_low_in(references[0].checks)[0])
        evidence = f"The value of {references[0].date} is too low to hold a run against: {cause}"
        return with_advice_to_accept(outcome("inconclusive", evidence), run)

    def values_in(self, run: RunSnapshot) -> dict[SegmentValue, MetricRow]:
        """The gate's rows of a run."""
        return self.rows_in(run.metrics, self.segments)

    def has_value_in(self, run: RunSnapshot) -> bool:
        """Whether a run has the gate's overall value."""
        overall = self.values_in(run).get(OVERALL)
        return overall is not None and overall.value is not None

    def changed_settings(self, then: RunSnapshot, now: RunSnapshot) -> list[str]:
        """The settings and upgrades that keep the gate's values in two runs from comparing."""
        changes = redefined(then, now, [self.metric], self.view) + changed_settings(then, now)
        if any("activity" in name for name in self.segments):
            changes += changed_activity_bounds(then, now)
        return changes

    def allowed_drop(self, level: float) -> float:
        """The margin at that level of the metric."""
        return self.margin * abs(level) if self.relative else self.margin
