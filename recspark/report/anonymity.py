"""Take out of a report what could name a user. People pass reports around; the tables stay put."""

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
class _Segments:
    """A run's segment values: those of several users, and those that stand for a single one."""

    shared: dict[str, set[str]]
    single: dict[str, set[str]]

    @classmethod
    def of(cls, metrics: Iterable[MetricRow]) -> "_Segments":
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
        """A value that only an earlier run had is hidden if most of its segment's values are."""
        if segment is None or segment not in self.single or value in self.shared[segment]:
            return False
        single = self.single[segment]
        return value in single or len(single) >= len(self.shared[segment])

    def kept(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if not self.hides(row.segment, row.segment_value)]

    def hidden_in(self, text: str) -> str:
        """A sentence with each such value of a `segment = value` hidden."""
        for segment in self.single:
            first, *parts = text.split(f"{segment} = ")
            text = f"{segment} = ".join([first, *(self._hide_start(segment, p) for p in parts)])
        return text

    def _hide_start(self, segment: str, text: str) -> str:
        starts = [text[: end.start()] for end in _AFTER_VALUE.finditer(text)]
        known = [s for s in starts if s in self.single[segment] or s in self.shared[segment]]
        value = known[-1] if known else next((s for s in starts if text[len(s) :][:1] != ","), "")
        return HIDDEN + text[len(value) :] if self.hides(segment, value) else text


def anonymous(report: ReportContent) -> ReportContent:
    """The report without the segment values of single users, in its rows and in its sentences."""
    tables, segments = report.tables, _Segments.of(report.tables.metrics)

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
