"""Paired differences of a metric that is the root of a mean, such as RMSE."""

import math

import numpy as np

from recspark.core.ragged import Array
from recspark.stats.differences import TERMS


def as_roots(sums: Array, resampled: Array | None) -> tuple[Array, Array | None]:
    """Turn the arguments of `paired_difference` for two mean squares into those for their roots.

    Near a mean square m, the root of v is sqrt(m) / 2 + v / (2 sqrt(m)). That line is exact at m,
    so the difference and the lift are exact, and their errors are those of the delta method.
    """
    products = np.triu_indices(TERMS)
    count = len(products[0])
    gram = np.zeros((TERMS, TERMS))
    gram[products] = gram.T[products] = sums[:count]
    _, dx, dy, x, y = gram[0]
    if not (y and y + dy):
        return sums, resampled
    first, second = math.sqrt(max(x + dx, 0) / (y + dy)), math.sqrt(x / y)
    first_slope, second_slope = (0.5 / root if root else 0.0 for root in (first, second))
    change = np.eye(TERMS)
    change[1] = 0, first_slope, first / 2, first_slope - second_slope, (first - second) / 2
    change[3] = 0, 0, 0, second_slope, second / 2

    # The sums end with four powers of each user's difference, and the counts of wins and losses.
    scale = 1 / (first + second) if first + second else 1.0
    rest = sums[count:] * scale ** np.array([1, 2, 3, 4, 0, 0])
    changed = np.append((change @ gram @ change.T)[products], rest)
    return changed, None if resampled is None else resampled @ change[1:, 1:].T
