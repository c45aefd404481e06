"""The gate `band`."""

from typing import ClassVar, Literal

from pydantic import FiniteFloat, model_validator
from typing_extensions import Self

from recspark.checks.findings import prediction_error
from recspark.gates.base import FinishedRun, outcome
from recspark.gates.thresholds import DIGITS, SegmentedGate, rounding_note, worst_of
from recspark.spec.digits import Rounded
from recspark.spec.segments import ALL
from recspark.spec.tables import MetricRow, Outcome, Verdict


class Band(SegmentedGate):
    """The metric is between two values, as calibration must be near 1."""

    kind: Literal["band"]
    low: FiniteFloat
    high: FiniteFloat

    needs_direction: ClassVar[bool] = False

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        return self

    def judge_metric(self, run: FinishedRun) -> Outcome:
        rows = self.rows_in(run.tables.metrics, self.segments).values()
        kept = [row for row in rows if row.segment == ALL or row.users >= self.skip_below]
        users = max((row.users for row in rows), default=0)
        outcomes = self.without_strays(kept, [self._judge_row(row) for row in kept], users)
        decided = worst_of(
            outcomes or [outcome("inconclusive", "The run has no such value.")],
            skipped=len(rows) - len(kept),
            skip_below=self.skip_below,
        )
        return decided._replace(bar=self.low, bar_high=self.high)

    def _judge_row(self, row: MetricRow) -> Outcome:
        estimate = row.value, row.ci_low, row.ci_high
        ends = [round(end, DIGITS) for end in estimate if end is not None]
        verdict: Verdict = "inconclusive"
        if self.can_judge(row) and ends and row.users >= self.min_users:
            if self.low <= min(ends) and max(ends) <= self.high:
                verdict = "pass"
            elif max(ends) < self.low or min(ends) > self.high:
                verdict = "fail"
        evidence = self.describe(row) + rounding_note(Rounded.of(row), self.low, self.high)
        if verdict == "fail" and self.key.name == "calibration":
            evidence += f" So {prediction_error(row, self.model, self.key.objective)}."
        return outcome(verdict, evidence, row=row, estimate=estimate)

    def __str__(self) -> str:
        limits = f"from {self.low:g} to {self.high:g}"
        return f"For {self.model}, {self.metric_in_view} must be {limits}{self.in_segments}"
