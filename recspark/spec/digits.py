"""How an estimate is printed: with the digits that its confidence interval supports.

Reports, messages and the console all print through `Rounded`, so a number looks the same in each.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from recspark.spec.tables import ComparisonRow

_NOISE = 1e-12
"""A smaller number counts as 0, since it may be only the rounding error of a sum."""
_USUAL_DECIMALS = 4
"""The decimals of a value that has no interval, or a very narrow one."""
_EXTRA_DECIMALS = 2
"""How many more decimals an interval may get, to show that it leaves out 0."""


class _Estimate(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def ci_low(self) -> float | None: ...
    @property
    def ci_high(self) -> float | None: ...


@dataclass(frozen=True)
class Rounded:
    """A value and its 95% interval, rounded to the second digit of the interval's width."""

    value: float | None
    low: float | None = None
    high: float | None = None
    signed: bool = False
    """Whether a positive number gets a plus, as a difference does."""
    percent: bool = False

    @classmethod
    def of(cls, row: _Estimate, *, signed: bool = False) -> "Rounded":
        """The `value` of a row that has `ci_low` and `ci_high`."""
        return cls(row.value, row.ci_low, row.ci_high, signed=signed)

    @classmethod
    def difference(cls, row: ComparisonRow) -> "Rounded":
        """A comparison's difference."""
        return cls(row.difference, row.ci_low, row.ci_high, signed=True)

    @classmethod
    def lift(cls, row: ComparisonRow) -> "Rounded":
        """A comparison's lift, in percent."""
        return cls(row.lift, row.lift_low, row.lift_high, signed=True, percent=True)

    @property
    def text(self) -> str:
        """The value alone, such as `0.208`."""
        return self.alike(self.value)

    @property
    def interval(self) -> str:
        """Such as `0.197 to 0.219`. It is empty if there is no interval, or one of no width."""
        return f"{self.alike(self.low)} to {self.alike(self.high)}" if self._width else ""

    def __str__(self) -> str:
        """For a sentence: `0.208 (95% interval 0.197 to 0.219)`."""
        if self.value is None:
            return "undefined"
        return f"{self.text} (95% interval {self.interval})" if self.interval else self.text

    def alike(self, number: float | None) -> str:
        """Another number on the same scale, such as a threshold, with the same digits."""
        if number is None:
            return "n/a"
        shown = self._rounded(number)
        sign = "+" if self.signed and shown else ""
        return format(shown, f"{sign},.{self._decimals}f") + ("%" if self.percent else "")

    def as_shown(self, number: float) -> float:
        """The number after the rounding that `alike` prints it with."""
        return self._rounded(number) / self._scale

    def _rounded(self, number: float) -> float:
        # NumPy's floats round in another way. The sum turns -0.0 into 0.0.
        return round(self._scale * float(number), self._decimals) + 0.0

    @property
    def _scale(self) -> int:
        return 100 if self.percent else 1

    @property
    def _width(self) -> float:
        if self.low is None or self.high is None:
            return 0
        width = self.high - self.low
        return width if _NOISE < width < math.inf else 0

    @property
    def _decimals(self) -> int:
        if self.low is None or self.high is None or not self._width:
            return self._decimals_without_interval
        decimals = max(_first_digit(self._scale * self._width) + 1, 0)
        if _NOISE < (size := abs(self.value or 0)) < math.inf:
            decimals = min(decimals, max(_USUAL_DECIMALS, _first_digit(self._scale * size) + 1))
        if not self.percent and self._width <= 1:
            decimals = max(decimals, 2)  # On a toy example, 0.75 as 0.8 would look like a fault.
        # An interval that leaves out 0 must not seem to reach it.
        gap = self._scale * max(self.low, -self.high)
        if gap > _NOISE:
            for more in range(_EXTRA_DECIMALS + 1):
                if round(gap, decimals + more):
                    return decimals + more
        return decimals

    @property
    def _decimals_without_interval(self) -> int:
        """The usual decimals, or as many as give from two to five significant digits."""
        size = abs(self.value or 0)
        if not _NOISE < size < math.inf:
            return 0
        usual = 1 if self.percent else _USUAL_DECIMALS
        first = _first_digit(self._scale * size)
        return max(min(usual, first + 4), first + 1, 0)


def aligned(numbers: Iterable[str]) -> list[str]:
    """A column's numbers, padded on the right so that their decimal points line up."""
    parts = [text.partition(".") for text in numbers]
    width = max(len(point + decimals) for _, point, decimals in parts)
    return [whole + (point + decimals).ljust(width) for whole, point, decimals in parts]


def _first_digit(number: float) -> int:
    """The decimal place of a positive number's first digit: 1 for 0.5, and -1 for 50."""
    return -math.floor(math.log10(number) + 1e-9)
