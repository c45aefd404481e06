"""What a funnel adds to a run's tables: what each stage achieves and loses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from recspark.core.groups import OVERALL
from recspark.funnel.aggregator import Key, StageMeasures, StageSums
from recspark.funnel.reading import FATES
from recspark.funnel.verdict import FunnelEvidence
from recspark.metrics.registry import definition_of
from recspark.spec.funnel import FunnelRow
from recspark.spec.keys import MetricKey
from recspark.spec.segments import ALL, Segments, value_order
from recspark.spec.tables import CheckRow, MetricRow, Tables

NEVER_CANDIDATES = "never_candidates"


@dataclass(frozen=True)
class Diagnosis:
    """A funnel's evidence, and what else its run measured."""

    evidence: FunnelEvidence
    measures: StageMeasures
    tables: Tables

    def added(self, segments: Segments) -> Tables:
        """The run's tables with the funnel's rows."""
        metrics, checks = [*self.tables.metrics, *self._metrics(segments)], [*self.tables.checks]
        return replace(
            self.tables,
            metrics=metrics,
            checks=[*checks, *self._checks()],
            funnel=list(self._rows()),
        )

    @property
    def _sums(self) -> StageSums:
        return self.evidence.trace

    def _rows(self) -> Iterator[FunnelRow]:
        """The table `funnel`, in reading order."""
        funnel, stages = self.evidence.funnel, self.measures.stages
        (retrieval, *later), n, last = stages, funnel.n, len(stages) - 1
        yield self.evidence.verdict()
        yield from (self._recall(retrieval, "retrieval", k) for k in funnel.depths)
        yield self._recall(retrieval, "control", n)
        yield self._row(Key("ceiling"), n)
        for s, stage in enumerate(later, 1):
            pair = stage, retrieval, ALL, ALL, "recall", n
            gain = next(row for row in self.tables.comparisons if row[:6] == pair)
            yield self._recall(stage, "top_n", n)
            yield FunnelRow(stage, "gain", n, None, gain.difference, gain.ci_low, gain.ci_high)
            yield self._row(Key("over_random", s), n)
        yield from (self._row(Key("loss", s), n) for s in range(last + 1))
        yield from (self._row(Key("depth", s), n) for s in range(last))
        yield from (self._row(Key("dropped", s), None) for s in range(last + 1))
        for name in self.evidence.scoring:
            yield from (self._row(Key("lead", s, name), n) for s in range(last + 1))
        for s, stage in enumerate(stages):
            found = self.evidence.potential(s)
            yield FunnelRow(stage, "potential", n, None, *(found[:3] if found.value else [0.0]))
        for key in (Key(fate, last) for fate in FATES):
            yield self._row(key, n)._replace(items=self._sums.total(key))
        for channel in self.measures.channels:
            for name in ("recall", "alone"):
                items = self._sums.total(Key(f"items_{name}", 0, channel))
                yield self._row(Key(f"channel_{name}", 0, channel), None)._replace(items=items)

    def _metrics(self, segments: Segments) -> Iterator[MetricRow]:
        """The stages' measures in every group."""
        for group in sorted(self._sums.sums, key=lambda group: (group[0], *value_order(group[1]))):
            for key in sorted(
                self._sums.sums[group], key=lambda key: (key.stage, key.of or "", key.measure)
            ):
                name = key.measure if key.of in self.measures.channels else f"funnel_{key.measure}"
                if (kind := definition_of(name)) is None or kind.views != "funnel":
                    continue
                yield MetricRow(
                    model=self.measures.stages[key.stage],
                    segment=segments.name(group[0]),
                    segment_value=group[1],
                    metric=MetricKey(name, channel=key.of).without_k,
                    k=None if kind.cut == "none" else self.measures.n,
                    view="macro",
                    **vars(self._sums.estimate(key, group)),
                    lower_is_better=kind.direction < 0,
                )

    def _checks(self) -> Iterator[CheckRow]:
        """For each later stage, its items that retrieval never gave the user."""
        cause = "that the stages' tables are from one run"
        if self.measures.depth:
            cause = (
                f"that retrieval gives {self.measures.depth:,} candidates, the largest of depths"
            )
        for s, stage in enumerate(self.measures.stages[1:], 1):
            sums = self._sums.sums[OVERALL, ALL][Key("foreign", s)]
            yield CheckRow(
                model=stage,
                check=NEVER_CANDIDATES,
                total=int(sums.x),
                share=sums.x / sums.y if sums.y else None,
                severity="warning" if sums.x else "ok",
                message=f"Ranked items that retrieval never gave the user. Check {cause}: the "
                "funnel's ceiling does not hold for such items.",
            )

    def _row(self, key: Key, k: int | None) -> FunnelRow:
        found, stage = self._sums.estimate(key), self.measures.stages[key.stage]
        return FunnelRow(stage, key.measure, k, key.of, found.value, found.ci_low, found.ci_high)

    def _recall(self, stage: str, measure: str, k: int) -> FunnelRow:
        key = stage, ALL, ALL, "recall", k, "macro"
        row = next(row for row in self.tables.metrics if row[:6] == key)
        return FunnelRow(stage, measure, k, None, row.value, row.ci_low, row.ci_high)
