"""Remove from a report the segment values that could identify a user, since reports get shared.

The stored tables are not changed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from recspark.report.content import ReportContent
from recspark.spark.redaction import HIDDEN
from recspark.spec.segments import ACTIVITY, ALL, NULL, UNKNOWN
from recspark.spec.tables import ComparisonRow, MetricRow, Outcome, ReliabilityRow

Row = TypeVar("Row", MetricRow, ComparisonRow, ReliabilityRow)

_AFTER_VALUE = re.compile(r": | went from | accounts for | \(|, |$")
"""What follows `segment = value` in the sentences of gates, findings and causes."""


@dataclass(frozen=True)
class _SegmentValues:
    """By segment, the values that several users share and those that only a single user has."""

    shared: dict[str, set[str]]
    single: dict[str, set[str]]

    @classmethod
    def of(cls, metrics: Iterable[MetricRow]) -> "_SegmentValues":
        sizes = Counter[tuple[str, str]]()
        for row in metrics:
            key = row.segment, row.segment_value
            sizes[key] = max(sizes[key], row.users)
        shared: dict[str, set[str]] = defaultdict(set)
        single: dict[str, set[str]] = defaultdict(set)
        for (segment, value), users in sizes.items():
            names_nobody = segment in (ALL, ACTIVITY) or value in (UNKNOWN, NULL)
            (shared if users > 1 or names_nobody else single)[segment].add(value)
        return cls(shared, dict(single))

    def hides(self, segment: str | None, value: str | None) -> bool:
        """Whether a segment value must be hidden.

        A value that only an earlier run had is hidden if most values of its segment are.
        """
        if segment is None or segment not in self.single or value in self.shared[segment]:
            return False
        single = self.single[segment]
        return value in single or len(single) >= len(self.shared[segment])

    def kept(self, rows: Iterable[Row]) -> list[Row]:
        """The rows whose segment value may be shown."""
        return [row for row in rows if not self.hides(row.segment, row.segment_value)]

    def hidden_in(self, text: str) -> str:
        """The text with the value of each `segment = value` masked, if it must be hidden."""
        for segment in self.single:
            prefix = f"{segment} = "
            first, *rest = text.split(prefix)
            masked = [self._mask_leading_value(segment, part) for part in rest]
            text = prefix.join([first, *masked])
        return text

    def _mask_leading_value(self, segment: str, text: str) -> str:
        """Mask the segment value that a text starts with, if it must be hidden."""
        # A value may itself hold punctuation, so it may end at any of several places.
        candidates = [text[: end.start()] for end in _AFTER_VALUE.finditer(text)]
        known = [
            candidate
            for candidate in candidates
            if candidate in self.single[segment] or candidate in self.shared[segment]
        ]
        if known:
            value = known[-1]
        else:
            not_at_comma = (each for each in candidates if not text.startswith(",", len(each)))
            value = next(not_at_comma, "")
        return HIDDEN + text[len(value) :] if self.hides(segment, value) else text


def anonymous(report: ReportContent) -> ReportContent:
    """The report without the segment values of single users, in its rows and in its sentences."""
    tables = report.tables
    segments = _SegmentValues.of(tables.metrics)

    def public(gate: Outcome) -> Outcome:
        value = HIDDEN if segments.hides(gate.segment, gate.segment_value) else gate.segment_value
        return gate._replace(evidence=segments.hidden_in(gate.evidence), segment_value=value)

    public_tables = replace(
        tables,
        metrics=segments.kept(tables.metrics),
        comparisons=segments.kept(tables.comparisons),
        reliability=segments.kept(tables.reliability),
        checks=[row._replace(message=segments.hidden_in(row.message)) for row in tables.checks],
        causes=[row._replace(message=segments.hidden_in(row.message)) for row in tables.causes],
    )
    return replace(
        report,
        tables=public_tables,
        gates=list(map(public, report.gates)),
        single_users={segment: len(values) for segment, values in segments.single.items()},
    )
