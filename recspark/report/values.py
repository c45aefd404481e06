"""The values that a page has room for, by metric."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, zip_longest

from recspark.checks.weak_spots import advantage, is_clear
from recspark.report.content import ReportContent
from recspark.spec.segments import ALL
from recspark.spec.tables import ComparisonRow, MetricRow, counted, label_of

ROWS = 6000
"""Of values and differences by segment. A browser lays so many out in about a second."""

Group = tuple[str, str]


@dataclass
class Block:
    """One metric at one k."""

    metric: str
    k: int | None
    values: dict[tuple[str, str, str], dict[str, MetricRow]] = field(default_factory=dict)
    """By segment, its value and model, each view's row."""
    differences: list[ComparisonRow] = field(default_factory=list)

    @property
    def has_micro(self) -> bool:
        """Whether the metric has that view."""
        return any("micro" in views for views in self.values.values())


@dataclass(frozen=True)
class Values:
    """All overall values, and those of the segment values that matter most."""

    report: ReportContent

    @cached_property
    def sizes(self) -> dict[Group, int]:
        """Each segment value's users."""
        found: dict[Group, int] = defaultdict(int)
        for row in self.report.tables.metrics:
            if row.segment != ALL:
                key = row.segment, row.segment_value
                found[key] = max(found[key], row.users)
        return dict(found)

    @cached_property
    def kept(self) -> set[Group]:
        """The segments take turns, each with its clear differences first and then its largest."""
        tables = self.report.tables
        cost = Counter((r.segment, r.segment_value) for r in tables.metrics if r.view == "macro")
        cost.update((row.segment, row.segment_value) for row in tables.comparisons)
        lost = {
            (r.segment, r.segment_value)
            for r in tables.comparisons
            if is_clear(r) and advantage(r) < 0
        }
        queues = defaultdict(list)
        for key in sorted(self.sizes, key=lambda key: (key not in lost, -self.sizes[key])):
            queues[key[0]].append(key)
        turns = [key for turn in zip_longest(*queues.values()) for key in turn if key]
        totals = accumulate(cost[key] for key in turns)
        return {(ALL, ALL), *(key for key, rows in zip(turns, totals, strict=True) if rows <= ROWS)}

    @cached_property
    def left_out(self) -> list[str]:
        """A sentence for each segment that is not shown whole."""
        values = Counter(segment for segment, _ in self.sizes)
        missing = Counter(key[0] for key in self.sizes if key not in self.kept)
        return self.single_users + [
            f"Left out: {count:,} of the {counted(values[name], 'value')} of {name}. Those "
            "with a clear loss and the largest are shown. The table metrics has all."
            for name, count in missing.items()
        ]

    @property
    def single_users(self) -> list[str]:
        """A sentence for each segment with values that could name a user."""
        shown = {segment for segment, _ in self.sizes}
        return [
            f"Left out: {'all ' * (name not in shown)}{counted(count, 'value')} of {name}, since "
            "values that stand for single users could name them."
            for name, count in self.report.single_users.items()
        ]

    @cached_property
    def segments(self) -> list[str]:
        """The names of those that are shown."""
        return list(dict.fromkeys(key[0] for key in self.sizes if key in self.kept))

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """By label: the metrics as they were asked for, each with its k ascending."""
        found: dict[str, Block] = {}
        place = {name: number for number, name in enumerate(self.report.models)}
        groups = {key: number for number, key in enumerate([(ALL, ALL), *self.sizes])}
        rows = [r for r in self.report.tables.metrics if (r.segment, r.segment_value) in self.kept]
        for row in sorted(rows, key=lambda r: (groups[r.segment, r.segment_value], place[r.model])):
            block = found.setdefault(label_of(row), Block(row.metric, row.k))
            block.values.setdefault((row.segment, row.segment_value, row.model), {})[row.view] = row
        pairs = [
            r for r in self.report.tables.comparisons if (r.segment, r.segment_value) in self.kept
        ]
        for pair in sorted(pairs, key=lambda r: groups[r.segment, r.segment_value]):
            if pair.users and label_of(pair) in found:
                found[label_of(pair)].differences.append(pair)
        names = list(dict.fromkeys(block.metric for block in found.values()))
        order = sorted(found, key=lambda key: (names.index(found[key].metric), found[key].k or 0))
        return {label: found[label] for label in order}

    def value(self, label: str, model: str, group: Group = (ALL, ALL)) -> MetricRow | None:
        """A macro row."""
        return self.blocks[label].values.get((*group, model), {}).get("macro")
