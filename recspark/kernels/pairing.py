"""Sum what paired comparisons need, for every pair of models and group of users.

A model's value is the sum of x over the sum of y, where y is a user's weight: 1 for a plain mean.
Each user has the terms (1, x - x', y - y', x', y'), with ' for the second model. Differences are
taken first, so that two equal models differ by exactly 0.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.kernels.batches import flatten
from recspark.kernels.hashing import mix, salts
from recspark.kernels.ragged import Array, runs

PAIRED_SCHEMA = "pair int, segment int, segment_value string, sums array<double>"
"""For each metric, `sums` has the sums of the products of the terms (`PRODUCTS`), the numbers of
users with a higher and with a lower value, and each resample's sums of the last four terms."""

TERMS = 5
PRODUCTS = np.triu_indices(TERMS)

_TIE = 1e-12
_BLOCK_VALUES = 4_000_000
_POISSON = np.cumsum([math.exp(-1) / math.factorial(times) for times in range(15)])


@dataclass(frozen=True)
class Pairing:
    """Reads the segments, `seed`, and `numbers`: a value and a weight by model and metric."""

    pairs: tuple[tuple[int, int], ...]
    metrics: int
    segments: int
    overall: str
    resamples: int = 0

    def __call__(self, batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        size = max(_BLOCK_VALUES // (self.resamples + TERMS**2 * self.metrics), 1)
        for batch in batches:
            blocks = (batch[start : start + size] for start in range(0, len(batch), size))
            for block in blocks:
                yield from self._sums(block)

    def _sums(self, block: pd.DataFrame) -> Iterator[pd.DataFrame]:
        numbers = flatten(block["numbers"].to_numpy()).reshape(len(block), -1, self.metrics, 2)
        labels = [pd.Series(self.overall, block.index)]
        labels += [block[f"segment_{i}"] for i in range(self.segments)]
        groupings = [pd.factorize(values) for values in labels]
        draws = mix(block["seed"].to_numpy().astype(np.uint64)[:, None] + salts(self.resamples))
        times = np.searchsorted(_POISSON, draws / 2.0**64).astype(np.float64)
        for pair, (first, second) in enumerate(self.pairs):
            terms, sign = _terms(numbers[:, first], numbers[:, second])
            products = terms[..., PRODUCTS[0]] * terms[..., PRODUCTS[1]]
            each = np.dstack([products, sign > 0, sign < 0])
            for segment, (codes, values) in enumerate(groupings, -1):
                order = np.argsort(codes, kind="stable")
                starts = runs(codes[order]).starts
                sums = np.add.reduceat(each[order], starts)
                if self.resamples:
                    drawn = [_resampled(terms[g], times[g]) for g in np.split(order, starts[1:])]
                    sums = np.dstack([sums, np.array(drawn)])
                found = {"segment_value": values, "sums": list(sums.reshape(len(values), -1))}
                yield pd.DataFrame({"pair": pair, "segment": segment, **found})


def _terms(first: Array, second: Array) -> tuple[Array, Array]:
    """The terms by user and metric, all 0 where either value is undefined, and which is higher."""
    both = ~np.isnan(first[..., 0] + second[..., 0])
    (a, weight_a), (b, weight_b) = (
        np.where(both, np.moveaxis(m, 2, 0), 0) for m in (first, second)
    )
    a = np.where(np.abs(a - b) <= _TIE * np.maximum(np.abs(b), 1), b, a)
    differences = a * weight_a - b * weight_b, weight_a - weight_b
    return np.dstack([both, *differences, b * weight_b, weight_b]), np.sign(a - b)


def _resampled(terms: Array, times: Array) -> Array:
    return np.tensordot(terms[..., 1:], times, (0, 0)).reshape(terms.shape[1], -1)
