"""Means and ratios over users, with 95% intervals, from sums."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import stdtrit


class Sums(NamedTuple):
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


def mean_of_ratios(sums: Sums, ceiling: float, floor: float = 0.0) -> Estimate:
    """The macro view, with Student's t interval."""
    if not sums.users:
        return Estimate(None, 0)
    mean = sums.ratio / sums.users
    return _with_interval(mean, sums.ratio_squared - mean * sums.ratio, sums.users, floor, ceiling)


def ratio_of_sums(sums: Sums, ceiling: float, floor: float = 0.0) -> Estimate:
    """The micro view. By the delta method, its error is that of the mean of (x - r y) / mean y."""
    if not sums.y:
        return Estimate(0.0 if sums.users else None, int(sums.users))
    ratio = sums.x / sums.y
    residual = sums.xx - 2 * ratio * sums.xy + ratio**2 * sums.yy
    return _with_interval(ratio, residual / (sums.y / sums.users) ** 2, sums.users, floor, ceiling)


def _with_interval(
    value: float, squares: float, users: float, floor: float, ceiling: float
) -> Estimate:
    if users < 2:
        return Estimate(value, int(users))
    margin = float(stdtrit(users - 1, 0.975)) * math.sqrt(max(squares, 0) / (users - 1) / users)
    return Estimate(value, int(users), max(value - margin, floor), min(value + margin, ceiling))
