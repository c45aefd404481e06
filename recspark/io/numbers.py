"""Read numbers that come as text, with a decimal point or a decimal comma."""

from typing import Literal

from pyspark.sql import Column
from pyspark.sql import functions as F

Mark = Literal[".", ","]

_TRUE = ("true", "t", "yes")
_FALSE = ("false", "f", "no")


def is_number(text: Column, mark: Mark, *, grouped: bool = True) -> Column:
    """Whether `as_double` can read a text: a number with that decimal mark, a boolean, or nothing.

    With `grouped`, the number may have marks between its thousands.
    """
    groups = f"[{_thousands_marks(mark)}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+)" if grouped else r"\d+"
    number = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    words = "|".join(("nan", *_TRUE, *_FALSE))
    return F.coalesce(text.rlike(rf"(?i)^([+-]?({number}|inf|infinity)|{words})?$"), F.lit(True))


def as_double(text: Column, mark: Mark) -> Column:
    """Read texts that `fits` accepts as doubles. True is 1, false is 0, and empty is null."""
    plain = F.lower(F.translate(text, mark + _thousands_marks(mark), "."))
    truth = F.when(F.lower(text).isin(*_TRUE), 1.0).when(F.lower(text).isin(*_FALSE), 0.0)
    return truth.when(plain != "", plain.cast("double"))


def _thousands_marks(mark: Mark) -> str:
    """What may stand between thousands: the other mark, an apostrophe, or a space."""
    return ("." if mark == "," else ",") + "' \u00a0\u202f"
