"""Position bias: the chance that a user looks at each position of a list."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from recspark.core.ragged import Array
from recspark.spec.errors import InputError

_INTERVAL_ERRORS = 2 * 1.96
"""The width of a 95% interval in standard errors."""


@dataclass(frozen=True, eq=False)
class Examination:
    """An examination curve, given by the user or estimated from a log."""

    chances: Mapping[int, float] = field(default_factory=dict)
    """By position, from 1."""
    intervals: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """The 95% confidence intervals of the chances that have one."""
    covariance: Array | None = None
    """`(last, last)`: of the chances' logarithms, by position - 1. None if it is not known."""

    @property
    def is_estimated(self) -> bool:
        """Whether the curve says anything about its own error. If not, it counts as exact."""
        return self.covariance is not None or bool(self.intervals)

    def error_of(self, slopes: Array) -> float:
        """The standard error that the curve gives a value with these `(last,)` slopes by log e.

        Intervals alone do not say how the positions' errors go together. So they are taken to push
        the value the same way, which no covariance can exceed.
        """
        if self.covariance is not None:
            return math.sqrt(max(float(slopes @ self.covariance @ slopes), 0))
        return sum(
            abs(float(slopes[at - 1]) * (high - low)) / _INTERVAL_ERRORS / self.chances[at]
            for at, (low, high) in self.intervals.items()
            if self.chances[at]
        )

    @property
    def last(self) -> int:
        """The last position. Nobody looks beyond it."""
        return max(self.chances, default=0)

    @cached_property
    def by_rank(self) -> Array:
        """`(last,)`: the chances by position - 1, with 0 for a position that has none."""
        return np.array([self.chances.get(at, 0.0) for at in range(1, self.last + 1)])

    def described(self) -> dict[str, Any]:
        """The curve as a stored run keeps it, for its report."""
        curve = []
        for position, chance in self.chances.items():
            values = chance, *self.intervals.get(position, (None, None))
            value, low, high = (each and round(each, 10) for each in values)
            curve.append(
                {"position": position, "examination": value, "ci_low": low, "ci_high": high}
            )
        return {"estimated": self.is_estimated, "curve": curve}

    def at_logged(self, positions: Array) -> Array:
        """`(rows,)`: the chance of each logged position. It is a divisor, so 0 is an error."""
        chances = np.append(self.by_rank, 0)[np.minimum(positions - 1, self.last)]
        if chances.all():
            return np.asarray(chances)
        position = int(positions[chances == 0].min())
        cause = "where examination is 0" if position in self.chances else "which examination lacks"
        raise InputError(
            f"The truth has the position {position}, {cause}. A row that nobody looks at says "
            "nothing about its item. Give that position a chance above 0, or filter out its rows."
        )
