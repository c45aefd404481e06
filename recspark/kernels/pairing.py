"""Sum what paired comparisons need, for every pair of models and group of users.

A model's value is the sum of x over the sum of y, where y is a user's weight: 1 for a plain mean.
Each user has the terms (1, x - x', y - y', x', y'), with ' for the second model. Differences are
taken first, so that two equal models differ by exactly 0.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.hashing import mix, salts
from recspark.core.ragged import Array
from recspark.kernels.batches import flatten
from recspark.kernels.groups import Groups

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
        by_model = np.ascontiguousarray(numbers.transpose(1, 3, 2, 0))
        labels = [pd.Series(self.overall, block.index)]
        labels += [block[f"segment_{i}"] for i in range(self.segments)]
        groupings = [Groups.of(values.to_frame("segment_value")) for values in labels]
        draws = mix(block["seed"].to_numpy().astype(np.uint64)[:, None] + salts(self.resamples))
        times = np.searchsorted(_POISSON, draws / 2.0**64).astype(np.float64)
        for pair, (first, second) in enumerate(self.pairs):
            terms = _terms(by_model[first], by_model[second])
            for segment, groups in enumerate(groupings, -1):
                sums = _group_sums(terms.take(groups.order, axis=-1), times[groups.order], groups)
                found = {"segment_value": groups.labels["segment_value"].values, "sums": list(sums)}
                yield pd.DataFrame({"pair": pair, "segment": segment, **found})


def _terms(first: Array, second: Array) -> Array:
    """The terms and which value is higher, by metric and user. 0 where either is undefined."""
    both = ~np.isnan(first[0] + second[0])
    (a, weight_a), (b, weight_b) = (np.where(both, model, 0) for model in (first, second))
    a = np.where(np.abs(a - b) <= _TIE * np.maximum(np.abs(b), 1), b, a)
    differences = a * weight_a - b * weight_b, weight_a - weight_b
    return np.array([both, *differences, b * weight_b, weight_b, np.sign(a - b)])


def _group_sums(terms: Array, times: Array, groups: Groups) -> Array:
    """A row of `sums` for each group. `times` is how often each resample draws each user."""
    products = (terms[i] * terms[j] for i, j in zip(*PRODUCTS, strict=True))
    each = itertools.chain(products, [terms[TERMS] > 0, terms[TERMS] < 0])
    sums = np.array([groups.totals(values) for values in each]).T
    if times.size:
        spans = itertools.pairwise([*groups.starts, len(times)])
        drawn = np.array([terms[1:TERMS, :, a:b] @ times[a:b] for a, b in spans])
        sums = np.dstack([sums, drawn.swapaxes(1, 2).reshape(*sums.shape[:2], -1)])
    return sums.reshape(len(sums), -1)
