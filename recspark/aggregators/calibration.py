"""Scores as probabilities: each group's predicted and observed rates, by bin and in all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, Totals
from recspark.aggregators.facts import RunFacts
from recspark.core.groups import Group
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.metrics import Metric
from recspark.metrics.pointwise import log_losses
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.segments import Segments
from recspark.spec.tables import ReliabilityRow, Tables
from recspark.stats.calibration import Rates, expected_error, summands
from recspark.stats.estimates import Estimate

EDGES = np.linspace(0, 1, 11)
"""A score on an edge is in the lower bin, as in scikit-learn's `calibration_curve`."""
_BINS = len(EDGES) - 1


@dataclass(eq=False)
class Calibration(Aggregator):
    """`calibration`, `ece`, `normalized_entropy` and the table `reliability`.

    A key is a bin of scores, and the last one is for all bins together. The columns are the sums of
    `Rates`, the number of rows, and the number of lists.
    """

    metrics: Sequence[Metric]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if run.spec.calibrated:
            yield cls(run.spec.calibrated)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            if terms := _by_list(values):
                members = values.context.groups.members(values.predicted)
                for users, sums, _ in values.context.user_sums(("bins", name), members, terms):
                    with np.errstate(over="ignore", invalid="ignore"):  # Such values stop the run.
                        found = list(users.sums(name, [*summands(*sums[:4]), *sums[4:]]))
                    yield from found

    def finish(self, totals: Totals) -> Tables:
        tables = totals.metric_rows(self.estimates(totals[self], totals.groups))
        bins = self.reliability(totals[self], totals.groups, totals.run.segments)
        return replace(tables, reliability=list(bins))

    def estimates(self, total: Sums, groups: Sequence[Group]) -> Estimates:
        """Each group's estimates, which are the same in both views. A baseline has none."""
        sums, found = {group: values for group, _, values in total.by_group()}, {}
        for group in groups:
            values: Mapping[str, Estimate] = {}
            if group in sums:
                *bins, whole = map(Rates, sums[group])
                values = {"calibration": whole.calibration, "ece": expected_error(whole, bins)}
                values = {**values, "normalized_entropy": whole.normalized_entropy}
            lists = int(sums[group][-1, -1]) if values else 0
            for metric in self.metrics:
                value = replace(values.get(metric.label, Estimate(None, 0)), lists=lists)
                found[group, metric, "macro"] = found[group, metric, "micro"] = value
        return found

    def reliability(
        self, total: Sums, groups: Sequence[Group], segments: Segments
    ) -> Iterator[ReliabilityRow]:
        """A row for each bin that has weight."""
        sums = {group: values[:-1] for group, _, values in total.by_group()}
        edges = EDGES.round(12).tolist()
        for group in groups:
            model, segment, value = group
            for number, own in enumerate(sums.get(group, ())):
                if (rates := Rates(own)).rows:
                    observed = rates.observed
                    yield ReliabilityRow(
                        model=model,
                        objective=None,
                        segment=segments.name(segment),
                        segment_value=value,
                        score_from=edges[number],
                        score_to=edges[number + 1],
                        rows=int(own[-2]),
                        predicted=rates.predicted / rates.rows,
                        observed=observed.value or 0,
                        ci_low=observed.ci_low,
                        ci_high=observed.ci_high,
                    )


def _by_list(values: ModelValues) -> list[Array]:
    """Six arrays of shape (bins + 1, lists), whose last row is the sum over the bins.

    They hold the weighted rows, labels, scores and losses, the number of rows, and whether there
    is any.
    """
    if values.relevant_ranks.predictions is None:
        return []
    rows, size = values.relevant_ranks.predictions.labelled, len(values.evaluated)
    cells = np.searchsorted(EDGES[1:-1], rows.score) * size + rows.shape.owner

    def by_bin(part: Array | None) -> Array:
        sums = np.bincount(cells, part, _BINS * size).reshape(_BINS, size)
        return np.vstack([sums, sums.sum(axis=0)])

    parts = (1, rows.label, np.clip(rows.score, 0, 1), log_losses(rows))
    weighted, counts = [by_bin(rows.weight * part) for part in parts], by_bin(None)
    return [*(term * values.context.weights for term in weighted), counts, counts > 0]
