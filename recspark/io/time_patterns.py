"""Check a `time_format` before Spark reads anything by it. Needs no Spark."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from recspark.spec.errors import ConfigError

Order = Literal["day_first", "month_first"]
ORDERS: tuple[Order, ...] = get_args(Order)

_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "e": "d", "j": "DDD", "b": "MMM"}
_STRFTIME |= {"B": "MMMM", "H": "HH", "I": "hh", "M": "mm", "S": "ss", "f": "SSSSSS", "p": "a"}
_STRFTIME |= {"z": "XX", "Z": "z", "F": "yyyy-MM-dd", "T": "HH:mm:ss"}
_TOKENS = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.DOTALL)
_LETTERS = "GyDMLdQqahKkHmsSVzOXxZ"
_HOURS, _OFFSETS = set("HhKk"), set("XxZVOz")


@dataclass(frozen=True)
class Pattern:
    """A Spark datetime pattern, and what it says about the times."""

    text: str
    has_offset: bool
    zone: str | None
    """The zone that it spells as a literal, such as the `'Z'` of UTC."""
    short_year: bool


def parse_pattern(given: str) -> Pattern:
    """Refuse a pattern that Spark would fail on, or read as something else than was meant."""
    if "%" in given:
        text = re.sub(r"(?<!%)(?<!%-)([A-Za-z]+)", r"'\1'", re.sub(r"(%-?.)", "\\1\0", given))
        text = re.sub(r"%-?(.)\0", lambda code: _STRFTIME.get(code[1], code[0][:-1]), text)
        raise _refused(given, "is in the style of strftime, and Spark has its own", text)
    tokens = [match[0] for match in _TOKENS.finditer(given)]
    if (meant := _as_meant(tokens)) != tokens:
        cause = "yyyy is the year, MM the month, dd its day, HH the hour, mm minutes, ss seconds"
        raise _refused(given, f"does not say what it seems to: in Spark, {cause}", "".join(meant))
    letters = {token[0] for token in tokens if token[0].isascii() and token[0].isalpha()}
    if unknown := sorted(letters - set(_LETTERS)):
        raise _refused(given, f"has the letter {unknown[0]!r}, by which Spark cannot read a time")
    if "y" not in letters or not (letters & set("MLD") or letters == {"y"}):
        raise _refused(given, "lacks the year or the month")
    if re.search(r"\[[^\]]*[XxZVOz]", re.sub(r"'[^']*'", "", given)):
        raise ConfigError(f"In time_format {given!r}, the offset cannot be optional.")
    if "a" not in letters:  # Spark would take 12:30 for half past midnight.
        tokens = [token.upper() if token[0] == "h" else token for token in tokens]
    literal = re.search(r"(Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?)?'?\s*$", given)
    zone = literal and (literal[2] or (literal[1] and "UTC"))
    has_offset = bool(letters & _OFFSETS)
    timed = letters & _HOURS or (literal and literal[1])
    return Pattern(
        "".join(tokens), has_offset, zone if timed and not has_offset else None, "yy" in tokens
    )


def _as_meant(tokens: list[str]) -> list[str]:
    """With the usual slips in case put right."""
    has_seconds, has_month = any(t[0] == "s" for t in tokens), any(t[0] in "ML" for t in tokens)
    meant, last = [], " "
    for token in tokens:
        kind = token[0]
        if kind in "Yu":
            token = "y" * len(token)
        elif kind == "D" and (has_month or len(token) < 3):
            token = token.lower()
        elif kind == "m" and last not in _HOURS and not has_month:
            token = token.upper()
        elif (kind == "M" and len(token) == 2 and last in _HOURS and tokens.count(token) > 1) or (
            kind == "S" and last == "m" and not has_seconds
        ):
            token = token.lower()
        elif kind in "TA":
            token = "'T'" if kind == "T" else "a"
        meant.append(token)
        last = token[0] if token[0].isalpha() else last
    return meant


def _refused(given: str, cause: str, meant: str | None = None) -> ConfigError:
    advice = f'Write "{meant}"' if meant else 'Give a Spark pattern, such as "yyyy-MM-dd HH:mm:ss"'
    return ConfigError(f"time_format {given!r} {cause}. {advice}.")
