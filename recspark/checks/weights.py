"""When not to believe an off-policy estimate: few effective rows, odd weights, no support."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.groups import OVERALL
from recspark.core.hashing import mix, shard_of
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import ALL
from recspark.spec.tables import CheckRow, Severity
from recspark.stats.estimates import Moments, moment_terms, ratio_of_sums

LEAST_ROWS, LEAST_SHARE = 100, 0.1
MEAN_WEIGHT_GAP, UNSUPPORTED_SHARE = 0.1, 0.01
NAMES = (
    *("effective_sample", "low_effective_sample", "low_effective_segments", "largest_weight"),
    *("mean_weight", "unsupported_mass", "rows_without_policy"),
)


@dataclass(eq=False)
class WeightSums(Accumulator[EvaluatedBatch]):
    """For each group: the `Moments` of the weights, then the sums that `weight_rows` names."""

    models: Sequence[str]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name in self.models:
            replay = batch.models[name].replay
            assert replay.chances is not None
            context, shape, weights = replay.context, replay.rows.shape, replay.weights
            empty = ~replay.chances.fills(shape.owner, replay.slots)
            scale = np.nan_to_num(context.weights)
            weights = weights * replay.row_weights
            x, y, squares, rows, empty = (
                np.bincount(shape.owner, part, len(scale))[None]
                for part in (weights, replay.row_weights, weights**2, None, empty)
            )
            terms = [x * scale, y * scale, squares * scale**2, rows, empty]
            members = context.groups.members(shape.lengths > 0)
            for users, (x, y, *rest), _ in context.user_sums(("weights", name), members, terms):
                yield from users.sums(name, [*moment_terms(x / np.where(y, y, 1), x, y), *rest])


@dataclass(eq=False)
class LargestWeight(Accumulator[EvaluatedBatch]):
    """For each model, a row whose key has the bits of its largest weight."""

    models: Sequence[str]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name in self.models:
            largest = np.array([batch.models[name].replay.weights.max(initial=0)], np.float64)
            yield Sums.of(name, largest.view(np.int64), np.ones((1, 1)))

    def shrink(self, total: Sums) -> Sums:
        return total[np.append(total.group[1:] != total.group[:-1], True)]


@dataclass(eq=False)
class Support(Accumulator[EvaluatedBatch]):
    """For each item at a position: the logged rows, and those in which each model would show it."""

    models: Sequence[str]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        found = []
        for number, name in enumerate(self.models, 1):
            replay = batch.models[name].replay
            assert replay.chances is not None
            rows, slots = replay.rows, replay.slots
            found += [self._sums(0, rows.columns["item"], slots, np.ones(len(slots)))] * (
                number == 1
            )
            found.append(self._sums(number, *replay.chances.actions(rows.shape.owner, slots)))
        yield from found

    def _sums(self, column: int, items: Array, slots: Array, mass: Array) -> Sums:
        keys = (mix(items.view(np.uint64)) + slots.astype(np.uint64)).view(np.int64)
        codes, distinct = pd.factorize(keys)
        values = np.zeros((len(distinct), 1 + len(self.models)))
        values[:, column] = np.bincount(codes, mass, len(distinct))
        return Sums.of(None, distinct, values)

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 8

    def shrink(self, total: Sums) -> Sums:
        """Each model's mass on what the log never has."""
        unsupported = total.values[total.values[:, 0] == 0, 1:].sum(axis=0)
        return Sums.of(None, np.zeros(1, np.int64), unsupported[None])


def weight_rows(model: str, sums: Sums, largest: float, unsupported: float) -> Iterator[CheckRow]:
    """The rows of `checks`, from the total of `WeightSums` and the model's part of the others."""

    def row(name: str, count: float, share: float | None, kind: Severity, text: str) -> CheckRow:
        return CheckRow(model, name, round(count), share, kind, text)

    def warning(fires: object) -> Severity:
        return "warning" if fires else "ok"

    own = {
        group[1:]: values[0].tolist() for group, _, values in sums.by_group() if group[0] == model
    }
    *moments, _, rows, empty = whole = own.pop((OVERALL, ALL))
    size, low = _effective(whole), _is_low(whole)
    worth = f"The weights make the {rows:,.0f} logged rows worth {size:,.0f} equal ones."
    yield row("effective_sample", size, size / rows, "info", worth)
    advice = (
        f" That is below {LEAST_ROWS} or a tenth of them, so the estimates and their intervals "
        "cannot be trusted, and gates on them are inconclusive. Log with more exploration, or "
        "evaluate a policy nearer to the logging one."
    )
    yield row("low_effective_sample", low, size / rows, warning(low), worth + advice * low)
    if own:
        count = sum(map(_is_low, own.values()))
        text = "Segment values whose effective sample is too low to trust their estimates."
        yield row("low_effective_segments", count, count / len(own), warning(count), text)
    total = Moments(*moments).x
    text = f"The largest weight is {largest:,.4g}. The share is its part of all weight."
    yield row("largest_weight", largest, largest / total if total else None, "info", text)

    mean = ratio_of_sums(Moments(*moments), (0, math.inf))
    value = mean.value or 0
    off = abs(value - 1) > MEAN_WEIGHT_GAP and not (mean.ci_low or 0) <= 1 <= (mean.ci_high or 0)
    text = f"The mean weight is {value:.4g}, and should be near 1."
    advice = " The propensities are wrong, or the model shows what the log seldom or never has."
    yield row("mean_weight", off, value, warning(off), text + advice * off)

    share = unsupported / rows
    kind: Severity = "warning" if share >= UNSUPPORTED_SHARE else "info" if share else "ok"
    text = (
        "Logged rows in which the model would show an item at a position where the log never has "
        "it. ips takes their reward as 0, and snips as the mean of the others."
    )
    yield row("unsupported_mass", math.ceil(round(unsupported, 6)), share, kind, text)
    text = "Logged rows at whose position the model shows that user nothing. They earn it nothing."
    yield row("rows_without_policy", empty, empty / rows, warning(empty), text)


def _effective(sums: Sequence[float]) -> float:
    return Moments(*sums[:-3]).x ** 2 / sums[-3] if sums[-3] else 0


def _is_low(sums: Sequence[float]) -> bool:
    return _effective(sums) < max(LEAST_ROWS, LEAST_SHARE * sums[-2]) * (1 - 1e-9)
