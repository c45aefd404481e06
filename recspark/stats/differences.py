"""Paired differences with their intervals and tests.

A model's value is the sum of x over the sum of y, where y is a user's weight: 1 for a plain mean.
Each user has the terms (1, x - x', y - y', x', y'), with ' for the second model. Differences are
taken first, so that two equal models differ by exactly 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from recspark.core.ragged import Array
from recspark.spec.errors import ConfigError, suggest
from recspark.stats.estimates import ROUNDING, standard_error, t_quantile

MethodName = Literal["t", "bootstrap"]

DEFAULT_RESAMPLES = 2000

TERMS = 5
PRODUCTS = np.triu_indices(TERMS)


@dataclass(frozen=True)
class Method:
    """How intervals and p-values are found."""

    name: MethodName = "t"
    seed: int = 0
    resamples: int = DEFAULT_RESAMPLES

    def __post_init__(self) -> None:
        if self.name not in get_args(MethodName):
            choices = suggest(self.name, get_args(MethodName))
            raise ConfigError(f"Unknown method {self.name!r}. {choices}")
        if not isinstance(self.seed, int) or not 0 <= self.seed < 2**63:
            raise ConfigError(f"seed must be a whole number from 0 up, not {self.seed!r}.")
        if not isinstance(self.resamples, int) or not 200 <= self.resamples <= 100_000:
            raise ConfigError(f"resamples must be from 200 to 100,000, not {self.resamples!r}.")


@dataclass(frozen=True)
class Difference:
    """The first model minus the second, on the users who have a value under both."""

    users: int
    higher: int = 0
    lower: int = 0
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    lift: float | None = None
    lift_low: float | None = None
    lift_high: float | None = None
    p_value: float | None = None


def paired_difference(sums: Array, resampled: Array | None = None) -> Difference:
    """One metric's difference, by Student's t or by the bootstrap.

    `sums` has the sums of the terms' `PRODUCTS`, and the numbers of users with a higher and with a
    lower value. `resampled` has a row for each resample, with its sums of the last four terms.
    """
    from scipy.special import stdtr

    *products, higher, lower = sums
    gram = np.zeros((TERMS, TERMS))
    gram[PRODUCTS] = gram.T[PRODUCTS] = products
    users, dx, dy, x, y = map(float, gram[0])
    found = Difference(int(users), int(higher), int(lower))
    if not (y and y + dy):
        return found
    second = x / y
    difference = (dx - second * dy) / (y + dy)
    # The root of n times a sum of squares is at least the sum of the terms' sizes.
    sizes = np.sqrt(users * np.diag(gram)[1:3]) @ [1, abs(second)]
    noise = ROUNDING * float(sizes) / (y + dy)
    difference = difference if abs(difference) > noise else 0.0
    found = replace(found, difference=difference, lift=difference / second if second > 0 else None)
    if users < 2:
        return found
    if resampled is not None:
        return _by_bootstrap(found, resampled.T, noise)

    # What one user adds to each model's error, as weights on the terms (the delta method).
    first = second + difference
    of_first = np.array([0, 1, -first, 1, -first]) / (y + dy)
    of_second = np.array([0, 0, 0, 1, -second]) / y
    quantile, spread = t_quantile(users), standard_error(of_first - of_second, gram, users)
    tail = stdtr(users - 1, -abs(difference) / spread) if spread else (difference == 0) / 2
    low, high = difference - quantile * spread, difference + quantile * spread
    found = replace(found, ci_low=low, ci_high=high, p_value=2 * float(tail))
    if found.lift is None:
        return found
    margin = quantile * standard_error(
        (of_first - first / second * of_second) / second, gram, users
    )
    return replace(found, lift_low=found.lift - margin, lift_high=found.lift + margin)


def _by_bootstrap(found: Difference, resampled: Array, noise: float) -> Difference:
    """Percentiles, widened for a small sample as Student's t widens the normal interval."""
    from scipy.special import ndtr, ndtri, stdtr

    dx, dy, x, y = resampled[:, (resampled[3] > 0) & (resampled[3] + resampled[1] > 0)]
    second = x / y
    differences = (dx - second * dy) / (y + dy)
    differences[np.abs(differences) <= noise] = 0
    freedom, stretch = found.users - 1, math.sqrt(found.users / (found.users - 1))
    tail = float(ndtr(-stretch * t_quantile(found.users)))
    low, high = map(float, np.quantile(differences, [tail, 1 - tail]))
    beyond = min((differences <= 0).sum(), (differences >= 0).sum())
    share = min((beyond + 1) / (len(differences) + 1), 0.5)
    p_value = 2 * float(stdtr(freedom, ndtri(share) / stretch))
    found = replace(found, ci_low=low, ci_high=high, p_value=p_value)
    if found.lift is None or not (second > 0).all():
        return found
    low, high = map(float, np.quantile(differences / second, [tail, 1 - tail]))
    return replace(found, lift_low=low, lift_high=high)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. A missing p-value is no test."""
    tests = sorted((p, i) for i, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, i) in enumerate(tests):
        adjusted[i] = highest = max(highest, min((len(tests) - rank) * p, 1.0))
    return adjusted
