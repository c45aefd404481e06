"""Users' own metrics. They see `Ranks`, a small and stable view of `RelevantRanks`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.first_hit import expected_at_first_hit
from recspark.metrics.ranking import sum_over_slots
from recspark.metrics.registry import Fraction, define, summary_of
from recspark.spec.errors import ConfigError

Function = TypeVar("Function", bound=Callable[..., Any])
Worth = Callable[[Array], Array]


@dataclass(frozen=True)
class Ranks:
    """Where a batch of users' relevant items stand. Every array has one entry a user.

    A `worth` maps an array of ranks, from 1, to their values. Ties follow the run's convention.
    """

    _ranks: RelevantRanks

    @property
    def relevant(self) -> Array:
        """The number of relevant items."""
        return self._ranks.relevant.copy()

    @property
    def length(self) -> Array:
        """The number of ranked items."""
        return self._ranks.scored.copy()

    @property
    def total_gain(self) -> Array:
        """The sum of the gains of the relevant items."""
        return self._ranks.total_gain

    def ideal_gain(self, worth: Worth, k: int) -> Array:
        """The graded `sum_over_hits` of a list that has the highest gains first."""
        shape, gains = self._ranks.shape, self._ranks.ideal_gain
        top = shape.position < k
        each = gains[top] * worth(shape.position[top] + 1)
        return np.bincount(shape.owner[top], each, len(shape.lengths))

    def sum_over_hits(self, worth: Worth, k: int, *, graded: bool = False) -> Array:
        """The sum of the worth of the hits in the top k, each times its gain if `graded`."""
        hits = self._ranks.hits
        ranks = np.arange(1, min(k, self.length.max(initial=0)) + 1)
        worth_by_rank = np.zeros(len(ranks)) + worth(ranks)  # `worth` may return a scalar.
        each = sum_over_slots(worth_by_rank, hits.above, hits.slots(k))
        return hits.total(each / hits.tied * (hits.gain if graded else 1))

    def first_hit(self, worth: Worth, k: int) -> Array:
        """The worth of the first hit, or 0 if none is in the top k."""
        return expected_at_first_hit(self._ranks, k, worth)


def register_metric(name: str, *, lower_is_better: bool = False) -> Callable[[Function], Function]:
    """Make a function of `Ranks` and k the metric `name@k`. See docs/custom-metrics.md.

    It returns each user's value, or a numerator and a denominator. NaN is undefined.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ConfigError(f"A metric's name is lower-case letters, digits and _, not {name!r}.")

    def register(function: Function) -> Function:
        define(
            name,
            summary_of(function) or "A custom metric.",
            formula=_CheckedFormula(name, function),
            normalised=False,
            direction=-1 if lower_is_better else 1,
            custom=True,
        )
        return function

    return register


@dataclass(frozen=True)
class _CheckedFormula:
    """A user's function as a formula, which refuses results of the wrong shape or range."""

    name: str
    function: Callable[..., Any]

    def __call__(self, ranks: RelevantRanks, k: int) -> Fraction:
        found = self.function(Ranks(ranks), k)
        fraction = found if isinstance(found, tuple) else (found, 1)
        numerator, denominator = (np.asarray(part, float) for part in fraction)
        users = ranks.relevant.shape
        if numerator.shape != users or denominator.shape not in (users, ()):
            raise ConfigError(f"The metric {self.name!r} must return one value for each user.")
        denominator = np.where(np.isnan(numerator), 1, denominator)
        if np.isinf(numerator).any() or not (np.isfinite(denominator) & (denominator >= 0)).all():
            raise ConfigError(
                f"The metric {self.name!r} gave an infinite value, or a denominator that is no "
                "number from 0 up."
            )
        return numerator, denominator
