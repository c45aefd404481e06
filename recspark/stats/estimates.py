"""Means and ratios over users, with 95% intervals, from sums."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array

ROUNDING = 1e-14
"""A sum below this share of its terms' sizes is 0. Otherwise the order of the users would show."""


class Moments(NamedTuple):
    """Sums over the users for whom a metric is defined: of x / y, and of x and y themselves."""

    users: float
    ratio: float
    ratio_squared: float
    x: float
    y: float
    xx: float
    yy: float
    xy: float


@dataclass(frozen=True)
class Estimate:
    """A value over some users. Without users it is None, and so is an interval that needs more."""

    value: float | None
    users: int
    ci_low: float | None = None
    ci_high: float | None = None
    error_bound: float | None = None
    """How far binning can have moved a pooled value."""

    def square_root(self) -> "Estimate":
        """The estimate of the root of this quantity."""
        value, low, high = (v and math.sqrt(v) for v in (self.value, self.ci_low, self.ci_high))
        return Estimate(value, self.users, low, high)


def mean_of_ratios(sums: Moments, ceiling: float, floor: float = 0.0) -> Estimate:
    """The macro view, with Student's t interval: the ratio of sums in which each y is 1."""
    users, ratio, squared, *_ = sums
    plain = sums._replace(x=ratio, y=users, xx=squared, yy=users, xy=ratio)
    return ratio_of_sums(plain, ceiling, floor)


def ratio_of_sums(sums: Moments, ceiling: float, floor: float = 0.0) -> Estimate:
    """The micro view. Its error is that of the sum of x - r y, over the sum of y."""
    users = int(sums.users)
    if not sums.y:
        return Estimate(0.0 if users else None, users)
    ratio = sums.x / sums.y
    if users < 2:
        return Estimate(ratio, users)
    products = np.array([[sums.xx, sums.xy], [sums.xy, sums.yy]])
    margin = t_quantile(users) * standard_error(np.array([1, -ratio]), products, users) / sums.y
    return Estimate(ratio, users, max(ratio - margin, floor), min(ratio + margin, ceiling))


def standard_error(weights: Array, products: Array, users: float) -> float:
    """The delta method: the error of a value to which each user adds `weights` times their terms.

    `products` has the sum over users of each product of two terms.
    """
    squares = float(weights @ products @ weights)
    if squares <= ROUNDING * float(np.abs(weights) @ np.abs(products) @ np.abs(weights)):
        return 0.0
    return math.sqrt(squares * users / (users - 1))


def t_quantile(users: float) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    from scipy.special import stdtrit  # Executors import this module, and may lack SciPy.

    return float(stdtrit(users - 1, 0.975))
