"""Bring the common spellings of a date and time to ISO text."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from recspark.io.time_patterns import Order

_CLOCK = (
    r"(?:(?:T|,? )(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)? ?"
    r"(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"
)
_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_MONTHS = [
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
]
_MONTH = f"({'|'.join([*_MONTHS, 'SEPT', *(month[:3] for month in _MONTHS)])})\\.?"
_DAY = r"(\d\d?)(?:ST|ND|RD|TH|\.)?"


def proves(text: Column, order: Order) -> Column:
    """Whether a date such as 25/03/2024 can only be read in that order."""
    day = F.regexp_extract(text, _YEAR_LAST, 1 if order == "day_first" else 2)
    return F.lpad(day, 2, "0") > "12"


def needs_order(text: Column) -> Column:
    """Whether a date has its year last and its month as a number."""
    return text.rlike(_YEAR_LAST)


def is_plain(text: Column) -> Column:
    """Whether a text is ISO as programs write it, which is far quicker to read."""
    return text.rlike(r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?$")


def plain_as_iso(text: Column, zone: str) -> Column:
    """As `as_iso`, for plain text."""
    rest = F.when(F.length(text) == 10, f" 00:00:00 {zone}").when(text.rlike("(Z|[+-]..:..)$"), "")
    return F.concat(text, rest.otherwise(f" {zone}"))


def as_iso(text: Column, zone: str, order: Order | None) -> Column:
    """Text that Spark reads as an instant, or null. Without an offset, it gains the zone."""
    text = F.upper(text)
    if order:
        text = F.regexp_replace(
            text, _YEAR_LAST, "$3-$2-$1" if order == "day_first" else "$3-$1-$2"
        )
    text = F.regexp_replace(text, rf"^{_DAY}[- ]{_MONTH}[-, ]+(\d{{4}})", "$3-$2-$1")
    text = F.regexp_replace(text, rf"^{_MONTH} {_DAY},? (\d{{4}})", "$3-$1-$2")
    # In an array of one, each step's input is computed once, however often the step reads it.
    numbered = F.transform(F.array(text), _month_as_number)
    return F.transform(numbered, lambda each: _year_first(each, zone))[0]


def _month_as_number(text: Column) -> Column:
    name = F.substring(F.regexp_extract(text, rf"^\d{{4}}-{_MONTH}-", 1), 1, 3)
    place = F.find_in_set(name, F.lit(",".join(month[:3] for month in _MONTHS)))
    return F.regexp_replace(text, F.lit(_MONTH), place.cast("string"))


def _year_first(text: Column, zone: str) -> Column:
    def part(group: int, default: str) -> Column:
        found = F.regexp_extract(text, _YEAR_FIRST + _CLOCK, group)
        return F.when(found == "", default).otherwise(found)

    hour, half = part(4, "0").cast("int"), part(6, "")
    hour = F.when(half == "", hour).when(
        hour <= 12, hour % 12 + F.when(half == "PM", 12).otherwise(0)
    )
    day = F.regexp_replace(text, _YEAR_FIRST + _CLOCK, "$1-$2-$3 ")
    seconds = F.regexp_replace(part(5, "00"), r"^(\d\d)$", "$1:00")
    full = F.concat(day, hour.cast("string"), F.lit(":"), seconds, F.lit(" "), part(7, zone))
    return F.when(text.rlike(_YEAR_FIRST + _CLOCK), full)
