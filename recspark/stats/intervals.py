"""95% intervals that still cover where a few users make up a value. See docs/metrics.md.

Student's t interval is too short if the users' values are lopsided, as with a handful of hits. It
is then widened to the mean of the users and one more, who has the lowest or the highest possible
value (Gaffke, 2005). A beta distribution with that mean's first two moments gives the ends, which
for values of 0 and 1 are those of Clopper and Pearson.

Uneven weights alone do less harm: they make the standard error itself uncertain. The widening then
stops at Student's interval for the smaller number of users that the weights amount to.
"""

import math
from dataclasses import dataclass

import numpy as np

from recspark.core.ragged import Array

ROUNDING = 1e-14
"""A sum below this share of its terms' sizes is 0. Otherwise the order of the users would show."""

ENOUGH_USERS = 30
"""Fewer cannot show the shape of their values. `checks` says so, and only width 0 is widened."""

TAIL = 0.025

_SKEW_USERS = 16
"""Values are lopsided if there are fewer users than this times their squared skewness."""
_FEW_OUTLIERS = 6
"""They are lopsided too if in effect fewer users than this make up their variance."""
_FEW_WEIGHTS = 45
"""A weighted mean is in doubt if it has in effect fewer users than this, and 4 in 5 at most."""

Bounds = tuple[float, float]
"""A lowest and a highest value."""
Ends = tuple[float, float] | tuple[None, None]
"""The ends of a confidence interval, or Nones if there is none."""


@dataclass(frozen=True)
class Shape:
    """What the third and fourth moments say about the users' values."""

    lopsided: bool = False
    """Whether the values are too skewed, or too heavy-tailed, for Student's t."""
    reach: float = 0
    """How far from the mean those values lie that make up the variance."""

    @classmethod
    def of(cls, users: float, *sums: float) -> "Shape":
        """Build from the sums of the values' first four powers."""
        a, b, c, d = (total / max(users, 1) for total in sums)
        if not math.isfinite(d):
            return cls()
        # The central moments.
        second = b - a * a
        third = c - 3 * a * b + 2 * a**3
        fourth = d - 4 * a * c + 6 * a * a * b - 3 * a**4
        if second <= 0 or fourth <= 1e-12 * d:
            return cls(reach=math.sqrt(max(second, 0)))
        reach = math.sqrt(fourth / second)
        skewed = _SKEW_USERS * (third / second) ** 2 > users * second * (1 + 1e-9)
        heavy_tailed = _FEW_OUTLIERS * reach**2 > users * second * (1 + 1e-9)
        return cls(lopsided=skewed or heavy_tailed, reach=reach)


@dataclass(frozen=True)
class Sample:
    """A value over two or more users, and its standard error."""

    value: float
    error: float
    users: float
    bounds: Bounds
    """The lowest and the highest value that a user can have."""
    shape: Shape
    effective: float = math.inf
    """The effective sample size of a weighted mean, by Kish's formula."""

    @property
    def is_widened(self) -> bool:
        """Whether Student's t interval would be too short, and so is widened."""
        few_weights = self.effective < min(_FEW_WEIGHTS, 0.8 * self.users)
        return self._is_lopsided or (self.users >= ENOUGH_USERS and few_weights)

    def interval(self, plain: tuple[float, float] | None = None) -> Ends:
        """Student's interval or the given one, widened if need be.

        Equal values of a metric without bounds say nothing about other users, and have none.
        """
        from scipy.special import betaincinv

        margin = t_quantile(self.users) * self.error
        ends = list(plain or (self.value - margin, self.value + margin))
        if not self.is_widened:
            return ends[0], ends[1]
        if not math.isfinite(self._bound(0) + self._bound(1)):
            return None, None
        wider = []
        for side in (0, 1):
            own, other = self._bound(side), self._bound(1 - side)
            # So many users could have the bound, and none of them be in the sample.
            wider.append(self.value + (1 - TAIL ** (1 / self._size)) * (own - self.value))
            if beta := self._beta(side):
                wider.append(own + float(betaincinv(*beta, TAIL)) * (other - own))
        most = math.inf if self._is_lopsided else t_quantile(self._size) * self._error_at_size
        ends += [min(max(end, self.value - most), self.value + most) for end in wider]
        return min(ends), max(ends)

    def p_value(self, plain: float | None = None) -> float | None:
        """The two-sided p-value for a true value of 0. It is raised where the interval is widened.

        `plain` is a p-value to start from in place of Student's.
        """
        from scipy.special import betainc, stdtr

        if not self.value:
            return 1.0
        if plain is None:
            statistic = abs(self.value) / self.error if self.error else math.inf
            plain = 2 * float(stdtr(self.users - 1, -statistic))
        if not self.is_widened:
            return plain
        side = int(self.value < 0)
        own, other = self._bound(side), self._bound(1 - side)
        if not math.isfinite(own + other):
            return None
        zero = min(max(own / (own - other), 0), 1)
        tails = [max(own / (own - self.value), 0) ** self._size]
        if beta := self._beta(side):
            tails.append(float(betainc(*beta, zero)))
        tail = max(tails)
        if not self._is_lopsided:
            tail = min(tail, float(stdtr(self._size - 1, -abs(self.value) / self._error_at_size)))
        return min(max(plain, 2 * tail), 1.0)

    @property
    def _is_lopsided(self) -> bool:
        """Whether the values themselves are in doubt, and not only their weights."""
        return not self.error or (self.users >= ENOUGH_USERS and self.shape.lopsided)

    @property
    def _error_at_size(self) -> float:
        """The standard error, with Bessel's correction for a sample of `_size` users."""
        return self.error * math.sqrt(self._size / (self._size - 1))

    @property
    def _size(self) -> float:
        """The users, or fewer if weights differ: the one more user may outweigh all those seen."""
        return max(1 / (6 / min(self.users, self.effective) - 5 / self.users), 1.5)

    def _bound(self, side: int) -> float:
        """The lower (0) or upper (1) bound. If the metric has none, one well beyond the sample."""
        if math.isfinite(self.bounds[side]) or not self.error:
            return self.bounds[side]
        reach = max(self.shape.reach, self.error * math.sqrt(self._size))
        return self.value + (2 * reach if side else -2 * reach)

    def _beta(self, side: int) -> tuple[float, float] | None:
        """The beta parameters of the mean's distance from a bound, with one more user at it."""
        if not self.error:
            return None
        own, other = self._bound(side), self._bound(1 - side)
        share = (self.value - own) / (other - own)
        if share <= 0:
            return None
        n = self._size
        squares = (self.error / (other - own)) ** 2 * (n - 1) + share**2
        mean = n * share / (n + 1)
        variance = min(n * squares / (n + 1) - mean**2, mean * (1 - mean))
        size = mean * (1 - mean) * (n + 2) / variance - 1
        return mean * size, (1 - mean) * size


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

    return float(stdtrit(users - 1, 1 - TAIL))
