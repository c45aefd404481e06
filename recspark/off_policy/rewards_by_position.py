"""`pbm` and its comparisons. An estimated curve's error enters by the delta method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, Totals
from recspark.aggregators.comparisons import Comparisons, adjusted
from recspark.aggregators.facts import RunFacts
from recspark.core.examination import Examination
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.metrics import Metric
from recspark.off_policy.position_based_log import PositionBasedLog, position_based_log
from recspark.off_policy.rewards import RewardComparisons, Rewards, pairs_of_policies
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import Segments
from recspark.spec.tables import ComparisonRow, Tables, label_of
from recspark.stats.widening import raised_p_value, widened


class _Sensitivity(NamedTuple):
    """A model's value in one group, and its `(positions,)` derivatives by each log of e."""

    value: float
    slopes: Array


@dataclass(eq=False)
class _Slopes(Accumulator[EvaluatedBatch]):
    """How estimates move with the curve. A group names one model or a pair, with a column for each.

    For each metric, the keys are the positions, then the numerator and the denominator.
    """

    owners: Sequence[tuple[str, ...]]
    metrics: Sequence[Metric]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for models in self.owners:
            logs = [position_based_log(batch.models[name]) for name in models]
            groups = (logs[0].context if len(logs) == 1 else batch.context).groups
            is_logged = np.all([log.rows.shape.lengths > 0 for log in logs], axis=0)
            # The other lists go into one more stratum, which is left out.
            stratum, strata = np.where(is_logged, groups.stratum, groups.strata), groups.strata
            each = [self._by_stratum(log, stratum, strata + 1)[:strata] for log in logs]
            keys = each[0].shape[1]
            yield from groups.sums(
                models,
                stratum=np.repeat(np.arange(strata), keys),
                key=np.tile(np.arange(keys), strata),
                values=np.stack(each, axis=-1).reshape(-1, len(logs)),
            )

    def _by_stratum(self, log: PositionBasedLog, stratum: Array, strata: int) -> Array:
        """`(strata, keys)`."""
        columns = []
        for metric, *fraction in zip(self.metrics, *log.fractions(self.metrics), strict=True):
            columns.append(log.slopes(metric, stratum, strata))
            columns += [np.bincount(stratum, part, strata)[:, None] for part in fraction]
        return np.hstack(columns)

    def result(
        self, total: Sums, segments: Segments
    ) -> dict[tuple[tuple[str, ...], str, str, str], list[_Sensitivity]]:
        """By (models, segment, segment value, metric), an entry for each of the models."""
        found = {}
        for (models, segment, value), _, sums in total.by_group():
            by_metric = sums.reshape(len(self.metrics), -1, len(models))
            for metric, own in zip(self.metrics, by_metric, strict=True):
                if own[-1].all():
                    means = (own[:-1] / own[-1]).T
                    key = models, segments.name(segment), value, metric.label
                    found[key] = [_Sensitivity(float(row[-1]), row[:-1]) for row in means]
        return found


@dataclass(eq=False)
class PositionBasedRewards(Rewards):
    """`pbm`."""

    curve: Examination

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if metrics := run.spec.position_based:
            yield cls(metrics, run.segments, run.policies, run.spec.examination)

    @cached_property
    def _slopes(self) -> _Slopes:
        return _Slopes([(name,) for name in self.models], self.metrics)

    @property
    def accumulators(self) -> list[Accumulator[EvaluatedBatch]]:
        return [self, self._slopes] if self.curve.is_estimated else [self]

    def finish(self, totals: Totals) -> Tables:
        estimates = self.estimates(totals[self], totals.groups)
        if self.curve.is_estimated:
            estimates = self.with_curve_error(estimates, totals[self._slopes])
        return totals.metric_rows(estimates)

    def with_curve_error(self, estimates: Estimates, slopes: Sums) -> Estimates:
        """The estimates with wider intervals. `slopes` is the total of the second accumulator."""
        sensitivities, found = self._slopes.result(slopes, self.segments), dict(estimates)
        for key, own in estimates.items():
            (model, segment, value), metric, _ = key
            if own.ci_low is None:
                continue
            (moves,) = sensitivities[(model,), self.segments.name(segment), value, metric.label]
            error = self.curve.error_of(moves.slopes)
            bounds = 0 if own.ci_low >= 0 else -math.inf, math.inf
            low, high = widened(own.value, own.ci_low, own.ci_high, error, bounds)
            found[key] = replace(own, ci_low=low, ci_high=high)
        return found


@dataclass(eq=False)
class PositionBasedComparisons(RewardComparisons):
    """Comparisons of `pbm`. Both models share the curve, so part of its error cancels."""

    curve: Examination

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Comparisons]:
        if (pairs := pairs_of_policies(run)) and run.spec.position_based:
            yield cls(pairs, run.spec.position_based, run.method, run.spec.examination)

    @cached_property
    def _slopes(self) -> _Slopes:
        return _Slopes(self.pairs, self.metrics)

    @cached_property
    def accumulators(self) -> list[Accumulator[EvaluatedBatch]]:
        own = super().accumulators
        return [*own, self._slopes] if self.curve.is_estimated else own

    def result(self, totals: Sequence[Sums], segments: Segments) -> list[ComparisonRow]:
        if not self.curve.is_estimated:
            return super().result(totals, segments)
        sensitivities = self._slopes.result(totals[-1], segments)
        rows = []
        for row in super().result(totals[:-1], segments):
            key = (row.model, row.against), row.segment, row.segment_value, label_of(row)
            rows.append(row if row.ci_low is None else self._widened(row, *sensitivities[key]))
        return adjusted(rows)

    def _widened(
        self, row: ComparisonRow, first: _Sensitivity, second: _Sensitivity
    ) -> ComparisonRow:
        estimate = row.difference, row.ci_low, row.ci_high
        error = self.curve.error_of(first.slopes - second.slopes)
        low, high = widened(*estimate, error, (-math.inf, math.inf))
        p_value = raised_p_value(row.p_value, *estimate, error)
        row = row._replace(ci_low=low, ci_high=high, p_value=p_value)
        if row.lift_low is None:
            return row
        slopes = (first.slopes - first.value / second.value * second.slopes) / second.value
        bounds = min(row.lift_low, -1), math.inf
        error = self.curve.error_of(slopes)
        low, high = widened(row.lift, row.lift_low, row.lift_high, error, bounds)
        return row._replace(lift_low=low, lift_high=high)
