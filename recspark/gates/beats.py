"""The gate `beats`."""

from typing import Literal

from pydantic import FiniteFloat

from recspark.gates.base import FinishedRun, by_more_than, outcome
from recspark.gates.thresholds import PairedGate
from recspark.spec.segments import ALL
from recspark.spec.tables import Outcome


class Beats(PairedGate):
    """The model is better than another by more than `by`."""

    kind: Literal["beats"]
    by: FiniteFloat = 0

    def judge_metric(self, run: FinishedRun) -> Outcome:
        for row in self.rows_in(run.tables.comparisons):
            if row.segment == ALL:
                # Two equal models differ by exactly 0, which beats nothing.
                return self.judge_lead(row, self.by, strict=True)
        evidence = "The two models have no user in common."
        return outcome("inconclusive", evidence, threshold=self.threshold_for(self.by))

    def __str__(self) -> str:
        by = by_more_than(self.by, relative=self.relative)
        return f"{self.model} beats {self.against} on {self.metric}{by}"

    def in_plain_words(self, check_message: str = "") -> str:
        by = by_more_than(self.by, relative=self.relative)
        return f"{self.model} must be better than {self.against} in {self.metric}{by}"
