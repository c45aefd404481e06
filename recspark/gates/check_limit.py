"""The gate `check`."""

from typing import Literal

from pydantic import Field, NonNegativeInt, model_validator
from typing_extensions import Self

from recspark.gates.base import FinishedRun, Gate, as_amount, outcome
from recspark.gates.check_titles import check_title, check_titles
from recspark.gates.history import NO_HISTORY
from recspark.monitoring import volume_checks
from recspark.spec.digits import Rounded
from recspark.spec.errors import suggest
from recspark.spec.keys import split_objective
from recspark.spec.tables import CheckRow, Outcome, worst


class CheckLimit(Gate):
    """A check's count or share is within a limit. Without an objective, the worst one decides."""

    kind: Literal["check"]
    check: str
    max_count: NonNegativeInt | None = None
    max_share: float | None = Field(default=None, ge=0, le=1)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        names = list(check_titles())
        if split_objective(self.check)[0] not in names:
            raise ValueError(f"unknown check {self.check!r}. {suggest(self.check, names)}")
        if self.reads_earlier_runs and self.check not in volume_checks.NAMES:
            raise ValueError(f"{split_objective(self.check)[0]} is one check for all objectives.")
        if self.max_count is None and self.max_share is None:
            raise ValueError("give max_count or max_share.")
        return self

    @property
    def reads_earlier_runs(self) -> bool:
        return split_objective(self.check)[0] in volume_checks.NAMES

    @property
    def fails_despite_errors(self) -> bool:
        return True  # No error makes a count wrong.

    def judge(self, run: FinishedRun) -> Outcome:
        named = [row for row in run.tables.checks if self.check in (row.check, row.name)]
        rows = [row for row in named if row.model == self.model]
        if self.reads_earlier_runs:
            # A baseline has no such rows. It shares the users and the truth of the other models.
            rows = rows or named
        if outcomes := [self._judge_row(row)._replace(metric=row.check) for row in rows]:
            verdict = worst(each.verdict for each in outcomes)
            return next(each for each in outcomes if each.verdict == verdict)
        if self.reads_earlier_runs:
            return NO_HISTORY._replace(metric=self.check)
        return outcome("inconclusive", "This run has no such check.")._replace(metric=self.check)

    def _judge_row(self, row: CheckRow) -> Outcome:
        if self.max_share is not None and row.share is None and row.total:
            return outcome("inconclusive", "This check has no share. Give max_count.")
        given = (row.total, self.max_count), (row.share or 0, self.max_share)
        limits = [(value, limit) for value, limit in given if limit is not None]
        value, limit = next((pair for pair in limits if pair[0] > pair[1]), limits[0])
        share = "" if row.share is None else f", a share of {Rounded(row.share, percent=True)}"
        return outcome(
            "fail" if value > limit else "pass",
            f"The count is {row.total:,}{share}.",
            estimate=(value, None, None),
            threshold=limit,
            checks=[row],
        )

    def __str__(self) -> str:
        limits = []
        if self.max_share is not None:
            limits.append(as_amount(self.max_share, relative=True))
        if self.max_count is not None:
            limits.append(f"{self.max_count:,}")
        named = f"“{check_title(self.check)}”"
        return f"For {self.model}, {named} may be at most {' and '.join(limits)}"
