"""What a run asks of its pass, and the small tables that it makes of the answers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from recspark.aggregators.calibration import Calibration
from recspark.aggregators.comparisons import Comparisons
from recspark.aggregators.coverage import Exposure, Spread
from recspark.aggregators.means import Estimates, GroupSizes, Means, Size
from recspark.aggregators.pooling import poolings
from recspark.api.audit import Audit
from recspark.api.replaying import Replaying
from recspark.core.groups import OVERALL, Group
from recspark.core.sums import Accumulator
from recspark.models.passes import Passes, Totals
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import ALL, value_order
from recspark.spec.tables import ComparisonRow, MetricRow, ReliabilityRow, Tables, is_empty_unknown
from recspark.stats.estimates import Estimate


class Summary:
    """The accumulators of `metrics`, `checks` and `comparisons`."""

    def __init__(self, run: Passes, comparisons: Sequence[Comparisons], objective: int) -> None:
        self.run, self.spec, self.models = run, run.spec, run.data.inputs.models
        self.sizes, self.means = GroupSizes(run.segments), Means(self.spec)
        self.audit, self.poolings = Audit(run, objective), poolings(run, objective)
        self.comparisons, self.calibration = comparisons, Calibration(self.spec.calibrated)
        self.replaying = Replaying(run, objective)
        self.exposure = Exposure(sorted({metric.k or 0 for metric in self.spec.catalogue}))

    @property
    def accumulators(self) -> Iterator[Accumulator[EvaluatedBatch]]:
        """Those that the run needs."""
        yield from (self.sizes, *self.audit.accumulators, self.means)
        yield from (part for pooling in self.poolings for part in pooling.accumulators)
        yield from (self.exposure,) if self.spec.catalogue else ()
        yield from (self.calibration,) if self.spec.calibrated else ()
        yield from self.replaying.accumulators
        yield from (part for each in self.comparisons for part in each.accumulators)

    def tables(self, totals: Totals) -> Tables:
        """The tables of a run in which the audit has found no problem."""
        counts = self.audit.model_counts(totals)
        sizes = {(name, OVERALL, ALL): Size() for name in self.models}
        rewards = self.replaying.rewards
        if rewards.metrics:
            sizes |= {group: Size() for group, _, _ in totals[rewards].by_group()}
        sizes |= self.sizes.result(totals[self.sizes])
        place = {name: number for number, name in enumerate(self.models)}
        groups = sorted(sizes, key=lambda g: (place[g[0]], g[1], *value_order(g[2])))
        values = self.means.result(totals[self.means], groups)
        for pooling in self.poolings:
            values |= pooling.estimates(totals, groups)
        if self.spec.catalogue:
            values |= self._spreads(totals, sizes, counts)
        if rewards.metrics:
            values |= rewards.estimates(totals[rewards], groups)
        bins: list[ReliabilityRow] = []
        if self.spec.calibrated:
            values |= self.calibration.estimates(totals[self.calibration], groups)
            bins += self.calibration.reliability(
                totals[self.calibration], groups, self.run.segments
            )
        metrics = [
            MetricRow(
                *(group[0], self.run.segments.name(group[1]), group[2]),
                *(metric.key.without_k, metric.k, view),
                **vars(values[group, metric, view]),
                lower_is_better={1: False, -1: True}.get(metric.definition.direction),
            )
            for group in groups
            for metric in self.spec.metrics
            for view in ("macro", "micro")
            if (group, metric, view) in values
        ]
        metrics = [row for row in metrics if not is_empty_unknown(row)]
        compared: list[ComparisonRow] = []
        for each in self.comparisons:
            compared += each.result([totals[a] for a in each.accumulators], self.run.segments)
        compared = [row for row in compared if not is_empty_unknown(row)]
        checks = [*self.audit.rows(totals, counts, metrics, compared), *self.replaying.rows(totals)]
        return Tables(metrics, checks, compared, reliability=bins)

    def _spreads(
        self, totals: Totals, sizes: Mapping[Group, Size], counts: dict[str, Counter[str]]
    ) -> Estimates:
        """Also adds each model's counts of top items to `counts`."""
        catalogues = self.audit.catalogue_sizes(totals)
        spreads, values = self.exposure.result(totals[self.exposure], catalogues), {}
        for group, (users, lists) in sizes.items():
            for metric in self.spec.catalogue:
                spread = spreads.get((group, metric.k or 0), Spread())
                found = spread._asdict() | {"coverage": spread.covered / catalogues[group[0]]}
                value = Estimate(found[metric.name], users, lists=lists)
                has_value = self.models[group[0]].names_items
                values[group, metric, "macro"] = value if has_value else Estimate(None, 0, lists=0)
        for name in self.models:
            covered, outside, *_ = spreads.get(
                ((name, OVERALL, ALL), self.exposure.cuts[-1]), Spread()
            )
            counts[name].update(items_outside_catalogue=outside, top_items=outside + covered)
        return values
