"""The gate `beats`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import FiniteFloat

from recspark.gates.base import as_amount, outcome
from recspark.gates.paired import PairedGate
from recspark.spec.segments import ALL
from recspark.spec.tables import ComparisonRow, Ground, Outcome


class Beats(PairedGate):
    """The model is better than another by more than `by`."""

    kind: Literal["beats"]
    by: FiniteFloat = 0

    def judge_rows(self, rows: Sequence[ComparisonRow], ground: Ground) -> Outcome:
        for row in rows:
            if row.segment == ALL:
                # Two equal models differ by exactly 0, which beats nothing.
                return self.judge_lead(row, ground, self.by, strict=True)
        evidence = "The two models have no user in common."
        return outcome("inconclusive", evidence, threshold=self.threshold_for(self.by))

    def __str__(self) -> str:
        by = f" by more than {as_amount(self.by, relative=self.relative)}" if self.by else ""
        return f"{self.model} must be better than {self.against} in {self.metric}{by}"
