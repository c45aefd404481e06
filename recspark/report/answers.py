"""What a report answers to each of the reader's questions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from recspark.checks.weak_spots import advantage, is_clear, is_tested, quality_metric
from recspark.checks.weights import NAMES as WEIGHT_CHECKS
from recspark.monitoring.snapshots import RunSnapshot
from recspark.report import wording
from recspark.report.content import ReportContent
from recspark.report.values import Values
from recspark.spec.keys import split_objective
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CheckRow,
    ComparisonRow,
    MetricRow,
    Outcome,
    ReliabilityRow,
    counted,
    label_of,
)

VALUES_SHOWN = 12
CHARTS_SHOWN = 6


class Segment(NamedTuple):
    """The values of a segment that the section on users shows, and the number of others."""

    names: list[str]
    differences: dict[str, ComparisonRow]
    more: int


@dataclass(frozen=True)
class Answers:
    """The page leads with one metric and, if there are two models, with one pair."""

    report: ReportContent

    @cached_property
    def values(self) -> Values:
        """Those that the page has room for."""
        return Values(self.report)

    @cached_property
    def pair(self) -> ComparisonRow | None:
        """That of the first gate on two models, else two models, else one and the best baseline."""
        rows, baselines = self.report.comparisons, self.report.baselines
        for gate in self.report.config.get("gates", ()):
            key = gate["model"], gate.get("against"), gate.get("metric")
            if row := next((r for r in rows if (r.model, r.against, label_of(r)) == key), None):
                return row
        lead = quality_metric(rows)
        rows = [row for row in rows if lead in (None, label_of(row))]
        own = (row for row in rows if row.model not in baselines and row.against not in baselines)
        first = [row for row in rows if row.model == rows[0].model]
        return next(own, None) or min(first, key=advantage, default=None)

    @cached_property
    def metric(self) -> str | None:
        """The label of the leading one."""
        return label_of(self.pair) if self.pair else next(iter(self.report.overall), None)

    @property
    def model(self) -> str:
        """The one that the page is about."""
        return self.pair.model if self.pair else self.report.own_models[0]

    @property
    def decision(self) -> str:
        """The verdict in words."""
        gates, verdict = self.report.gates, self.report.verdict
        same = sum(gate.verdict == verdict and not gate.only_warns for gate in gates)
        of_all = f"{same} of {counted(len(gates), 'condition')}"
        if verdict == "fail":
            return f"Do not ship: {of_all} failed"
        if self.report.errors:
            return "Do not ship yet: a check on the data found an error"
        if verdict == "inconclusive":
            return f"Do not ship yet: {of_all} could not be settled"
        if verdict is None:
            why = "nothing was compared" if gates else "this run sets no conditions for shipping"
            return f"No verdict: {why}"
        if uncompared := sum(not gate.compared for gate in gates):
            return f"Ship, but {uncompared} of {counted(len(gates), 'condition')} compared nothing"
        if warned := sum(gate.only_warns for gate in gates):
            return f"Ship, with {counted(warned, 'warning')}"
        return "Ship: every condition is met"

    @cached_property
    def gates(self) -> list[tuple[str, Outcome]]:
        """What each gate asks, in words, with its outcome. The worst come first."""
        means = {(r.model, r.name): r.message for r in self.report.tables.checks}
        rules = [
            wording.rule(
                gate, means.get((gate["model"], split_objective(gate.get("check", ""))[0]), "")
            )
            for gate in self.report.config.get("gates", ())
        ]
        rules += [outcome.gate for outcome in self.report.gates[len(rules) :]]
        both = zip(rules, self.report.gates, strict=False)
        return sorted(
            both, key=lambda each: (each[1].verdict == "pass", each[1].only_warns, each[1].verdict)
        )

    @property
    def summary(self) -> Iterator[str]:
        """The few sentences under the verdict. An error leaves nothing to sum up."""
        if self.report.errors:
            return
        if self.pair:
            yield self._compared(self.pair)
        elif self.metric and (own := self.values.value(self.metric, self.model)):
            users = counted(own.users, "user")
            yield f"For {self.model}, {self.metric} is {own.value or 0:.4g}, on {users}."
        if self.losses and (worst := self.losses[0]):
            more = f" It also loses in {counted(len(self.losses) - 1, 'other comparison')}."
            yield (
                f"For {worst.segment} = {worst.segment_value} ({counted(worst.users, 'user')}), "
                f"{worst.model} is worse than {worst.against}, by {abs(worst.difference or 0):.2g}."
            ) + more * (len(self.losses) > 1)
        if self.report.verdict != "pass":
            changes = (row for row in self.report.tables.causes if row.kind == "change")
            for cause in (
                row for row in changes if (row.model, row.subject) == (self.model, self.metric)
            ):
                yield f"Since {cause.since}, {cause.message}"
        yield from (row.message for row in self.report.tables.funnel[:1] if row.message)

    def _compared(self, row: ComparisonRow) -> str:
        label, found = label_of(row), wording.reading(row)
        one, other = (self.values.value(label, name) for name in (row.model, row.against))
        if found.split()[-1] in ("better", "worse", "higher", "lower"):
            text = f"{row.model} is {found} than {row.against} in {label}"
        else:
            text = f"There is no clear difference between {row.model} and {row.against} in {label}"
        if one and other and one.value is not None and other.value is not None:
            text += f": {one.value:.3g} against {other.value:.3g}"
        text += f", on {counted(row.users, 'user')}."
        if None in (row.lift, row.lift_low, row.lift_high):
            return text
        ends = f"{row.lift_low:+.1%} and {row.lift_high:+.1%}"
        return f"{text} That is {row.lift:+.1%}, and likely between {ends}."

    def _of_pair(self, rows: Iterable[ComparisonRow]) -> list[ComparisonRow]:
        return [row for row in rows if self.pair and row[:2] == self.pair[:2]]

    @cached_property
    def differences(self) -> list[ComparisonRow]:
        """The leading pair's, overall, in every metric."""
        rows = (row for block in self.values.blocks.values() for row in block.differences)
        return self._of_pair(row for row in rows if row.segment == ALL)

    @cached_property
    def losses(self) -> list[ComparisonRow]:
        """Where the leading model clearly loses to any other, the largest loss first."""
        rows = self.values.blocks[self.metric].differences if self.metric else []
        rows = [row for row in rows if row.model == self.model and row.segment != ALL]
        return sorted((row for row in rows if is_clear(row) and advantage(row) < 0), key=advantage)

    @cached_property
    def segments(self) -> dict[str, Segment]:
        """For each segment, its clear losses and its largest values, the worst first."""
        block = self.values.blocks.get(self.metric or "")
        pairs = {
            (r.segment, r.segment_value): r
            for r in self._of_pair(block.differences if block else ())
        }
        lost, sizes, found = set(self.losses), self.values.sizes, {}
        for segment in self.values.segments if block else ():
            keys = [key for key in sizes if key[0] == segment]
            shown = [key for key in keys if key in self.values.kept]
            shown.sort(key=lambda key: (pairs.get(key) not in lost, -sizes[key]))
            rows = {key[1]: pairs[key] for key in shown[:VALUES_SHOWN] if key in pairs}
            tested = sorted(filter(is_tested, rows.values()), key=advantage)
            names = [
                *(row.segment_value for row in tested),
                *(key[1] for key in shown[:VALUES_SHOWN]),
            ]
            names = list(dict.fromkeys(names))
            found[segment] = Segment(names, rows, len(keys) - len(names))
        return found

    @cached_property
    def curves(self) -> dict[str, list[MetricRow]]:
        """The overall rows of the metrics that were taken at several values of k."""
        found: dict[str, list[MetricRow]] = defaultdict(list)
        for rows in self.report.overall.values():
            found[rows[0].metric] += [row for row in rows if row.k]
        several = [name for name, rows in found.items() if len({row.k for row in rows}) > 1]
        return {name: found[name] for name in several[:CHARTS_SHOWN]}

    @cached_property
    def trends(self) -> dict[str, list[tuple[date, MetricRow]]]:
        """The first metrics' values by date."""
        labels = [label for label in self.values.blocks if label in self.report.overall]
        labels = sorted(labels, key=lambda label: label != self.metric)[:CHARTS_SHOWN]
        points = [(day, row) for day, rows in sorted(self.report.trend.items()) for row in rows]
        points = [p for p in points if p[1].value is not None and p[1].model in self.report.models]
        found = {name: [p for p in points if label_of(p[1]) == name] for name in labels}
        return {name: own for name, own in found.items() if len({day for day, _ in own}) > 1}

    @cached_property
    def reliability(self) -> dict[str, list[ReliabilityRow]]:
        """By title, the bins of each objective: overall, and in the segment values shown."""
        shown = {(name, value) for name, each in self.segments.items() for value in each.names}
        found = defaultdict(list)
        for row in sorted(self.report.tables.reliability, key=lambda row: row.segment != ALL):
            if row.segment == ALL or (row.segment, row.segment_value) in shown:
                group = "All rows" if row.segment == ALL else f"{row.segment} = {row.segment_value}"
                found[group + (f", {row.objective}" if row.objective else "")].append(row)
        return dict(list(found.items())[:VALUES_SHOWN])

    @cached_property
    def checks(self) -> dict[str, dict[str, CheckRow]]:
        """Each model's, by name. Of several objectives, the first also has the plain names."""
        found: dict[str, dict[str, CheckRow]] = defaultdict(dict)
        for row in self.report.tables.checks:
            found[row.model].setdefault(row.name, row)
        return found

    @property
    def weights(self) -> dict[str, dict[str, CheckRow]]:
        """The checks of each model that has off-policy estimates."""
        return {name: own for name, own in self.checks.items() if own.keys() & WEIGHT_CHECKS}

    def left_out(self, model: str) -> list[tuple[int, str]]:
        """The numbers of users that a model's values do not take in, each with its cause."""
        own = self.checks[model]
        counted_in = {"with_truth": ["users_without_list"], "served": []}.get(
            self.report.conventions.get("population", ""),
            ["users_without_list", "users_without_truth"],
        )
        causes = {name: why for name, why in wording.LEFT_OUT.items() if name not in counted_in}
        causes["cold_users_dropped"] = "whom the split dropped, for lack of training events"
        return [(own[n].total, why) for n, why in causes.items() if n in own and own[n].total]

    @property
    def facts(self) -> Iterator[tuple[str, str]]:
        """What identifies the run, each with its title."""
        report = self.report
        yield "Run", f"{report.name}, {report.run_date}"
        yield "Id", report.run_id or "None: this report is not of a stored run."
        yield from wording.split(RunSnapshot(report.run_date, report.config, report.conventions))
        yield (
            "Models",
            ", ".join(n + " (a baseline)" * (n in report.baselines) for n in report.models),
        )

    @property
    def inputs(self) -> Iterator[tuple[str, str, str]]:
        """Each input's key, its source with any partitions, and its version."""
        for key, found in self.report.inputs.items():
            models = self.report.config.get("models", {})
            given = self.report.config.get(key) or models.get(key.removeprefix("models.")) or {}
            parts = [
                f"{c} = {v if isinstance(v, str) else ', '.join(v)}"
                for c, v in given.get("partition", {}).items()
            ]
            version = "None: not Delta" if found.get("version") is None else str(found["version"])
            yield key, "; ".join([str(found.get("source")), *parts]), version
