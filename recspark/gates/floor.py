"""The gate `floor`."""

from typing import Literal

from pydantic import FiniteFloat

from recspark.gates.base import FinishedRun, outcome
from recspark.gates.thresholds import OVERALL, ValueGate, rounding_note
from recspark.spec.digits import Rounded
from recspark.spec.tables import Outcome


class Floor(ValueGate):
    """The metric is no worse than a fixed value. Where lower is better, that is a ceiling."""

    kind: Literal["floor"]
    value: FiniteFloat

    def judge_metric(self, run: FinishedRun) -> Outcome:
        row = self.rows_in(run.tables.metrics).get(OVERALL)
        if row is None or row.value is None:
            return outcome("inconclusive", "The run has no such value.", threshold=self.value)
        estimate = row.value, row.ci_low, row.ci_high
        verdict = self.verdict_at(self.value, estimate if self.can_judge(row) else (), row.users)
        evidence = self.describe(row) + rounding_note(Rounded.of(row), self.value)
        return outcome(verdict, evidence, row=row, estimate=estimate, threshold=self.value)

    def __str__(self) -> str:
        side = "most" if self.direction < 0 else "least"
        return f"For {self.model}, {self.metric_in_view} must be at {side} {self.value:g}"
