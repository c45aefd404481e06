"""Check a `time_format`, so that Spark does not misread times by it. Needs no Spark."""

import re
from dataclasses import dataclass

from recspark.spec.errors import ConfigError

ORDERS = ("day_first", "month_first")
"""The values of `time_format` that are no patterns."""

_KNOWN_LETTERS = set("GyDMLdQqahKkHmsSVzOXxZ")
_HOUR_LETTERS = set("HhKk")
_OFFSET_LETTERS = set("XxZVOz")
_QUOTED_TEXT = r"'[^']*'"

_CASE_SLIPS = {
    r"(?<![HhKk])m": "has mm, the minutes, where no hour comes before them",
    r"M.*[HhKk]M|[HhKk]M.*M": "has MM, the month, in place of the minutes",
    r"mS": "has SS, a fraction of a second, in place of the seconds",
    r"D.*[ML]|[ML].*D": "has DD, the day of the year, beside a month",
}
"""Letters in the wrong case. Each key is a regex for a pattern's field letters, as in `yMdHm`."""


@dataclass(frozen=True)
class Pattern:
    """A Spark datetime pattern, and what it says about the times.

    Attributes:
        text: The pattern to give to Spark.
        has_offset: Whether each time names its own offset or zone.
        zone: The zone that the pattern spells as a literal, such as the `'Z'` of UTC.
        short_year: Whether years have two digits.
    """

    text: str
    has_offset: bool
    zone: str | None
    short_year: bool


def parse_pattern(given: str) -> Pattern:
    """Refuse a pattern that Spark would fail on, or read as something else than was meant."""
    unquoted = re.sub(_QUOTED_TEXT, " ", given)
    fields = [match[0] for match in re.finditer(r"([A-Za-z])\1*", unquoted)]
    letters = "".join(field[0] for field in fields)
    if "%" in given:
        raise _pattern_error(given, "is in the style of strftime, and Spark has its own")
    if unknown := sorted(set(letters) - _KNOWN_LETTERS):
        cause = f"has the letter {unknown[0]!r}, by which Spark cannot read a time"
        raise _pattern_error(given, cause)
    for slip, cause in _CASE_SLIPS.items():
        if re.search(slip, letters):
            raise _pattern_error(given, cause)
    has_month = "M" in letters or "L" in letters or "DDD" in fields
    if "y" not in letters or not (has_month or letters == "y"):
        raise _pattern_error(given, "lacks the year or the month")
    if re.search(r"\[[^\]]*[XxZVOz]", unquoted):
        raise ConfigError(f"In time_format {given!r}, the offset cannot be optional.")

    text = given
    if "a" not in letters:
        # With hh and no AM or PM, Spark would take 12:30 for half past midnight.
        text = re.sub(rf"({_QUOTED_TEXT})|h", lambda match: match[1] or "H", given)
    has_offset = bool(set(letters) & _OFFSET_LETTERS)
    has_hour = bool(set(letters) & _HOUR_LETTERS)
    zone = None if has_offset else _literal_zone(given, has_hour=has_hour)
    return Pattern(text, has_offset=has_offset, zone=zone, short_year="yy" in fields)


def _literal_zone(pattern: str, *, has_hour: bool) -> str | None:
    """The zone that a pattern ends in. An ending such as `-01` is one only if it has an hour."""
    ending = re.search(r"(Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?)?'?\s*$", pattern)
    name, offset = ending.groups() if ending else (None, None)
    if name:
        return offset or "UTC"
    return offset if has_hour else None


def _pattern_error(given: str, cause: str) -> ConfigError:
    return ConfigError(
        f"time_format {given!r} {cause}. Give a Spark pattern, such as "
        "\"yyyy-MM-dd'T'HH:mm:ss\": yyyy is the year, MM the month, dd its day, HH the hour, mm "
        "the minutes and ss the seconds. Other letters go in single quotes."
    )
