"""`pbm` in a report: the forecast of an A/B test in plain words, and what it rests on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recspark.off_policy.policy import LOGGED
from recspark.off_policy.position_checks import unsupported_in
from recspark.report.content import ReportContent
from recspark.spec.digits import Rounded
from recspark.spec.tables import ComparisonRow

MOST_SENTENCES = 6

ASSUMPTION = (
    "The forecast assumes that the chance of a look depends only on an item's position, and not on "
    "the items around it."
)
ESTIMATED = "That position bias was estimated from a log. Its error is in the interval."
EXACT = "That position bias is taken as exact, so its error is not in the interval."


@dataclass(frozen=True)
class Forecast:
    """What a run with `pbm` predicts for each model against the ranker that served the log."""

    report: ReportContent

    @cached_property
    def rows(self) -> list[ComparisonRow]:
        """The comparisons with `logged`, under the first `pbm` that has the largest k."""
        rows = [
            row
            for row in self.report.comparisons
            if row.key.name == "pbm" and row.against == LOGGED and row.difference is not None
            if row.model in self.report.own_models
        ]
        chosen = max(rows, key=lambda row: row.k or 0, default=None)
        return [row for row in rows if chosen and row.key.requested == chosen.key.requested]

    @property
    def sentences(self) -> Iterator[str]:
        """A sentence for each model and objective, and then the assumption."""
        for row in self.rows[:MOST_SENTENCES]:
            yield self._sentence(row)
        if self.rows:
            yield f"{ASSUMPTION} {ESTIMATED if self.curve_has_error else EXACT}"

    @property
    def curve(self) -> Sequence[Mapping[str, Any]]:
        """The run's examination: each `position` with `examination`, `ci_low` and `ci_high`."""
        return list(self.report.config.get("examination_used", {}).get("curve", ()))

    @property
    def curve_has_error(self) -> bool:
        """Whether the curve was estimated, so that its error is in the intervals of `pbm`."""
        return bool(self.report.config.get("examination_used", {}).get("estimated"))

    def _sentence(self, row: ComparisonRow) -> str:
        reward, each = self._reward(row), f"for each {self._unit}"
        if row.lift is None:
            change = f"{Rounded.difference(row).text} {reward} {each}"
        else:
            fewer = "fewer" if reward.endswith("s") else "less"
            change = in_words(row.lift, row.lift_low, row.lift_high, f"{reward} {each}", fewer)
        text = (
            f"Forecast: in its top {row.k}, against the ranker that served the log, {row.model} "
            f"would earn {change}."
        )
        checks = {own.name: own for own in self.report.tables.checks if own.model == row.model}
        if (lacking := unsupported_in(checks)) and lacking.severity == "warning":
            text += (
                f" That is too low, since {Rounded(lacking.share, percent=True)} of its looks go "
                "to items that the log did not show."
            )
        return text

    @property
    def _columns(self) -> Mapping[str, str | None]:
        """The run's column names, with those of a config's truth on top."""
        config = self.report.config
        return {**config.get("columns", {}), **config.get("truth", {}).get("columns", {})}

    @property
    def _unit(self) -> str:
        return "request" if self._columns.get("request") else "user"

    def _reward(self, row: ComparisonRow) -> str:
        """What is earned, from the name of the objective or of the relevance column."""
        name = row.key.objective or self._columns.get("relevance") or ""
        if re.fullmatch(r"(is_?|n_|num_)?click(s|ed)?", name, re.IGNORECASE):
            return "clicks"
        return (
            name if name.casefold() in ("revenue", "reward") else f"reward ({name or 'relevance'})"
        )


def in_words(lift: float, low: float | None, high: float | None, what: str, fewer: str) -> str:
    """Such as `about 4.1% more clicks for each request, from 2.2% to 6.0%`."""

    def side(value: float) -> str:
        return fewer if value < 0 else "more"

    shown = Rounded(lift, low, high, percent=True)

    def size(value: float) -> str:
        return shown.alike(abs(value))

    text = f"about {size(lift)} {side(lift)} {what}"
    if low is None or high is None:
        return f"{text}, on too few users for an interval"
    if low < 0 <= high:
        return f"{text}, from {size(low)} {fewer} to {size(high)} more"
    near, far = sorted((low, high), key=abs)
    return f"{text}, from {size(near)} to {size(far)}"
