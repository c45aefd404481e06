"""The gate `no_drop`."""

import math
from typing import Literal

from recspark.gates.base import at_most_worse, outcome
from recspark.gates.history import Comparison, HistoryGate, Z, standard_error
from recspark.gates.thresholds import rounding_note
from recspark.spec.digits import Rounded
from recspark.spec.tables import Outcome, counted

_SUPPORTED_MARGIN = Z + 2.75
"""In standard errors. Under this margin, a healthy night's interval fits 997 times in 1,000."""


class NoDrop(HistoryGate):
    """The whole interval of the metric's change from its reference is within a margin."""

    kind: Literal["no_drop"]

    def judge_value(self, found: Comparison) -> Outcome:
        row, change = found.row, found.change
        error = found.reference.error(found.day, standard_error(row))
        interval = change - Z * error, change + Z * error
        users = min(row.users, found.last_row.users)
        margin = self.allowed_drop(found.expected)
        threshold = -self.direction * margin + 0.0
        can_judge = self.can_judge(row, found.last_row)
        verdict = self.verdict_at(threshold, interval if can_judge else (), users)

        no_interval = self.why_no_interval(row, found.last_row) if not (can_judge and error) else ""
        estimate = (change, None, None) if no_interval else (change, *interval)
        shown = Rounded(change, estimate[1], estimate[2], signed=True)
        evidence = (
            f"From {Rounded.of(found.last_row).alike(found.expected)} {found.source}, it changed "
            f"by {shown}, on {counted(row.users, 'user')} now and {found.last_row.users:,} then."
            f"{no_interval}{rounding_note(shown, threshold)}"
        )
        if users < self.min_users:
            evidence += f" A run with fewer than min_users ({self.min_users}) cannot be judged."
        elif verdict == "inconclusive" and can_judge:
            unmended = found.fall_if_unmended(error)
            if unmended is not None and -self.direction * change > unmended:
                verdict = "fail"
                evidence += " It has not recovered since the gate last failed."
            elif margin < _SUPPORTED_MARGIN * error:
                evidence += self._supported_margin(_SUPPORTED_MARGIN * error, found.expected)
        return outcome(verdict, evidence, row=row, estimate=estimate, threshold=threshold)

    def _supported_margin(self, least: float, level: float) -> str:
        """A sentence with the margin to set, rounded up to two digits."""
        if self.relative and not level:
            return ""
        least = least / abs(level) if self.relative else least
        step = 10 ** (math.floor(math.log10(least)) - 1)
        return (
            " So many users, with their spread from night to night, support a margin of "
            f"{math.ceil(least / step) * step:.2g} or more."
        )

    def __str__(self) -> str:
        worse = at_most_worse(self.margin, relative=self.relative)
        return (
            f"{self.model} {worse} in {self.metric_in_view} than its best steady level in earlier "
            f"runs{self.in_segments}"
        )
