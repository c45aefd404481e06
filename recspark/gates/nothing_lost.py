"""The gate `nothing_lost`."""

from typing import Literal

from pydantic import Field

from recspark.gates.base import FinishedRun, Gate, as_amount, outcome
from recspark.gates.history import NO_HISTORY, not_compared
from recspark.monitoring import volume_checks
from recspark.monitoring.references import is_good
from recspark.spec.digits import Rounded
from recspark.spec.tables import CheckRow, Outcome


class NothingLost(Gate):
    """No segment value, and no large share of the users, the truth or the lists, has gone."""

    kind: Literal["nothing_lost"]
    max_share: float = Field(default=volume_checks.LARGE_SHARE, ge=0, le=1)

    @property
    def reads_earlier_runs(self) -> bool:
        return True

    @property
    def fails_despite_errors(self) -> bool:
        return True  # No error makes a count wrong.

    def judge(self, run: FinishedRun) -> Outcome:
        rows = [row for row in run.tables.checks if row.check in volume_checks.NAMES]
        # A baseline has no such rows. It shares the users and the truth of the other models.
        rows = [row for row in rows if row.model == self.model] or rows
        if not rows and any(is_good(each, self.model) for each in run.earlier):
            return not_compared("The earlier runs have no counts that compare with this run's.")
        if not rows:
            return NO_HISTORY
        too_large = [row for row in rows if self._is_too_large(row)]
        sentences = [
            row.message
            if row.total
            else f"{row.model} has {row.check} at {Rounded(row.share, percent=True)}."
            for row in too_large
        ]
        largest = max(too_large or rows, key=_lost_share)
        found = outcome(
            "fail" if too_large else "pass",
            " ".join(dict.fromkeys(sentences)) or "Nothing has gone.",
            estimate=(_lost_share(largest), None, None),
            threshold=self.max_share,
            checks=too_large,
        )
        return found._replace(metric=largest.check)

    def _is_too_large(self, row: CheckRow) -> bool:
        return row.total > 0 if row.share is None else row.share > self.max_share

    def __str__(self) -> str:
        return (
            f"Compared with earlier runs, {self.model} must lose no group of users, and at most "
            f"{as_amount(self.max_share, relative=True)} of its data"
        )


def _lost_share(row: CheckRow) -> float:
    """A lost segment value has no share, and counts as a whole loss."""
    return float(row.total > 0) if row.share is None else row.share
