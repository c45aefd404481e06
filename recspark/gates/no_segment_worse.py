"""The gate `no_segment_worse`."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import NonNegativeInt

from recspark.gates.base import (
    Margin,
    RunOutline,
    at_most_worse,
    unknown_names,
)
from recspark.gates.paired import PairedGate
from recspark.gates.thresholds import worst_of
from recspark.spec.segments import ALL
from recspark.spec.tables import ComparisonRow, Ground, Outcome


class NoSegmentWorse(PairedGate):
    """In no segment value is the model worse than another by more than a margin."""

    kind: Literal["no_segment_worse"]
    margin: Margin
    segments: list[str] = []
    skip_below: NonNegativeInt = 0

    @property
    def by_segment(self) -> bool:
        return True

    def judge_rows(self, rows: Sequence[ComparisonRow], ground: Ground) -> Outcome:
        users = max((row.users for row in rows), default=0)
        rows = [row for row in rows if row.segment != ALL]
        if self.segments:
            rows = [row for row in rows if row.segment in self.segments]
        kept = [row for row in rows if row.users >= self.skip_below]
        outcomes = [self.judge_lead(row, ground, -self.margin, strict=False) for row in kept]
        outcomes = self.without_strays(kept, outcomes, users)
        outcomes.sort(key=lambda each: self.direction * (each.value or 0))
        return worst_of(outcomes, skipped=len(rows) - len(kept), skip_below=self.skip_below)

    def problems(self, run: RunOutline) -> Iterator[str]:
        yield from super().problems(run)
        if run.segments:
            yield from unknown_names("segment", self.segments, run.segments)
        else:
            yield "the gate no_segment_worse needs segments."

    def __str__(self) -> str:
        groups = " and ".join(self.segments) or "group of users"
        worse = at_most_worse(self.margin, relative=self.relative)
        return f"For each {groups}, {self.model} {worse} than {self.against} in {self.metric}"
