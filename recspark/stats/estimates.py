"""Means and ratios over users, with 95% intervals, from sums."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array
from recspark.stats.intervals import Bounds, Ends, Sample, Shape, standard_error


class Moments(NamedTuple):
    """Sums over the users for whom a metric is defined, from which its interval follows.

    Each user has a numerator x, a denominator y, and their ratio.
    """

    users: float
    ratio: float
    ratio_squared: float
    ratio_cubed: float
    ratio_fourth: float
    x: float
    y: float
    xx: float
    yy: float
    xy: float


@dataclass(frozen=True)
class Estimate:
    """A metric's value with its 95% confidence interval. Either is None with too few users."""

    value: float | None
    users: int
    ci_low: float | None = None
    ci_high: float | None = None
    error_bound: float | None = None
    """How far binning can have moved a pooled value."""
    lists: int | None = None
    served: int | None = None
    """How many of the `lists` the model has any item for."""
    served_value: float | None = None
    """For a plain mean over lists: the mean over the served lists alone."""
    served_error: float | None = None
    """The standard error of `served_value`."""

    def square_root(self) -> "Estimate":
        """The estimate of the root of this quantity."""
        value, low, high = (v and math.sqrt(v) for v in (self.value, self.ci_low, self.ci_high))
        return replace(self, value=value, ci_low=low, ci_high=high)


def user_means(total: Array, weight: Array, lists: Array) -> Array:
    """Each user's mean from their sums: NaN without a list, and 0 without weight."""
    return np.where(lists > 0, total / np.where(weight > 0, weight, 1), np.nan)


def moment_terms(ratios: Array, x: Array, y: Array) -> list[Array]:
    """What each user adds to each of the `Moments`. A ratio of NaN is undefined."""
    defined = ~np.isnan(ratios)
    r, x, y = (np.where(defined, part, 0) for part in (ratios, x, y))
    squares = r * r
    return [defined, r, squares, squares * r, squares * squares, x, y, x * x, y * y, x * y]


def ratio_of_sums(sums: Moments, bounds: Bounds) -> Estimate:
    """Estimate r = sum(x) / sum(y). For a mean, y is the user's weight.

    The standard error comes from that of the sum of x - r y (the delta method).
    """
    users = int(sums.users)
    if not sums.y:
        return Estimate(0.0 if users else None, users)
    ratio = sums.x / sums.y
    if users < 2:
        return Estimate(ratio, users)
    products = np.array([[sums.xx, sums.xy], [sums.xy, sums.yy]])
    error = standard_error(np.array([1, -ratio]), products, users) / sums.y
    shape = Shape.of(
        sums.users, sums.ratio, sums.ratio_squared, sums.ratio_cubed, sums.ratio_fourth
    )
    sample = Sample(ratio, error, users, bounds, shape, effective=sums.y**2 / sums.yy)
    return Estimate(ratio, users, *within(sample.interval(), bounds))


def within(ends: Ends, bounds: Bounds) -> Ends:
    """Clip an interval to the values that can occur."""
    if ends[0] is None:
        return None, None
    return max(ends[0], bounds[0]), min(ends[1], bounds[1])
