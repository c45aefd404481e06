"""Predicted against observed rates, with intervals by the delta method over users' sums."""

import math
from collections.abc import Sequence

import numpy as np

from recspark.core.ragged import Array
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, within
from recspark.stats.intervals import ENOUGH_USERS, standard_error, t_quantile

_PRODUCTS = np.triu_indices(4)
_WIDTH = len(Moments._fields)
_FEW_HITS = 100
"""With fewer users who have a relevant row, the rate's own interval is carried over."""


def summands(rows: Array, observed: Array, predicted: Array, loss: Array) -> list[Array]:
    """What each user adds to the sums of `Rates`, given their weighted sums over some rows."""
    terms = [rows, observed, predicted, loss]
    rate = np.where(rows > 0, observed / np.where(rows > 0, rows, 1), np.nan)
    products = [terms[i] * terms[j] for i, j in np.transpose(_PRODUCTS).tolist()]
    return [*moment_terms(rate, observed, rows), predicted, loss, *products]


class Rates:
    """A group's predicted and observed rates, from the totals of `summands` over its users."""

    def __init__(self, sums: Array) -> None:
        self._moments = Moments(*sums[:_WIDTH].tolist())
        self.users = int(self._moments.users)
        self.rows = self._moments.y
        self.hits = self._moments.x
        self.predicted, self._loss = sums[_WIDTH : _WIDTH + 2].tolist()
        products = sums[_WIDTH + 2 :][: len(_PRODUCTS[0])]
        self._gram = np.zeros((4, 4))
        self._gram[_PRODUCTS] = self._gram.T[_PRODUCTS] = products

    def error(
        self, *, rows: float = 0, hits: float = 0, predicted: float = 0, loss: float = 0
    ) -> float:
        """The standard error of a linear combination of the four totals, with these weights."""
        weights = np.array([rows, hits, predicted, loss])
        return standard_error(weights, self._gram, self.users) if self.users > 1 else 0

    @property
    def observed(self) -> Estimate:
        """The share of relevant rows."""
        return ratio_of_sums(self._moments, (0, 1))

    @property
    def calibration(self) -> Estimate:
        """Predicted over observed. Its interval is that of the inverse, which is less skewed."""
        if not self.hits:
            return Estimate(None, self.users)
        value = self.predicted / self.hits
        if self.users < 2 or not value:
            return Estimate(value, self.users)
        spread = t_quantile(self.users) * self.error(hits=1, predicted=-1 / value) / self.hits
        ends = [value * math.exp(-spread), value * math.exp(spread)]
        if self._is_sparse:
            rate = self.observed
            ends += [self.predicted / self.rows / end for end in (rate.ci_low, rate.ci_high) if end]
        if not spread:
            return Estimate(value, self.users)
        return Estimate(value, self.users, ci_low=min(ends), ci_high=max(ends))

    @property
    def normalized_entropy(self) -> Estimate:
        """The log loss, over that of always predicting the observed rate."""
        if not 0 < self.hits < self.rows * (1 - 1e-12):
            return Estimate(None, self.users)
        rate = self.hits / self.rows
        # The constant prediction loses this much on every row, and this much more on a hit.
        of_row = -math.log1p(-rate)
        of_hit = math.log1p(-rate) - math.log(rate)
        constant = self.rows * of_row + self.hits * of_hit
        value = self._loss / constant
        error = self.error(rows=-value * of_row, hits=-value * of_hit, loss=1) / constant
        if not error or self._users_with_hits < ENOUGH_USERS:
            return Estimate(value, self.users)
        margin = t_quantile(self._users_with_hits) * error
        return Estimate(value, self.users, max(value - margin, 0), value + margin)

    @property
    def _users_with_hits(self) -> float:
        """The effective number of users with relevant rows (Kish's formula)."""
        return self.hits**2 / self._moments.xx if self._moments.xx else 0

    @property
    def _is_sparse(self) -> bool:
        return self._users_with_hits < _FEW_HITS and self.hits < self.rows / 2


def expected_error(whole: Rates, bins: Sequence[Rates]) -> Estimate:
    """Expected calibration error: the mean absolute gap between predicted and observed.

    Noise can only add to the value, so the interval adds up the bins' standard errors.
    """
    if not whole.rows:
        return Estimate(None, whole.users)
    value = sum(abs(own.predicted - own.hits) for own in bins) / whole.rows
    if whole.users < 2:
        return Estimate(value, whole.users)
    errors = sum(own.error(hits=1, predicted=-1) for own in bins)
    margin = t_quantile(whole.users) * errors / whole.rows
    ends = within((value - margin, value + margin), (0, 1)) if margin else (None, None)
    return Estimate(value, whole.users, *ends)
