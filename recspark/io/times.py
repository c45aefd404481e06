"""Read a time column, whatever its type and the session's time zone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta, timezone
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.date_formats import as_iso, is_plain, needs_order, plain_as_iso, proves
from recspark.io.sources import Source, column, quoted_error, utc_clock
from recspark.io.time_patterns import ORDERS, Order, Pattern, parse_pattern
from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.settings import setting
from recspark.spark.sql import quoted
from recspark.spec.errors import ConfigError, InputError, suggest

TimeUnit = Literal["s", "ms", "us", "ns"]

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# 10^11 is the year 5138 in seconds and 1973 in milliseconds, so size tells the two apart.
_MILLISECONDS_FROM, _MILLISECONDS_TO = 1e11, 1e13
_DIGIT_PATTERNS = ("yyyyMMddHH", "yyyyMMddHHmm", "yyyyMMddHHmmss")
_PARSER = "spark.sql.legacy.timeParserPolicy"
_EPOCH_TEXT = r"^-?\d+(\.\d+)?$"


@dataclass(frozen=True)
class Times:
    """The times of events."""

    micros: Column
    """Microseconds since 1970."""
    at_or_after: Callable[[datetime], Column]
    """Compares a typed column with a literal of its own type, so that Spark can skip files."""
    time_format: str | None = None
    """The one that the times proved, which a part of the events may not."""

    def span(self, events: DataFrame, zone: ZoneInfo) -> dict[str, Any]:
        """The first and the last time, and the number of events more than a day ahead."""
        ahead = self.micros > micros_of(datetime.now(timezone.utc) + timedelta(days=1))
        found = events.agg(F.min(self.micros), F.max(self.micros), F.count_if(ahead))
        first, last, future = found.collect()[0]
        if first is None:
            return {}
        first, last = (instant_of(micros, zone).isoformat() for micros in (first, last))
        return {"first_event": first, "last_event": last, "future_events": future}


def read_times(source: Source, zone: ZoneInfo, unit: TimeUnit | None, pattern: str | None) -> Times:
    """The source's times. A missing or unreadable one is refused."""
    if unit not in (None, *get_args(TimeUnit)):
        raise ConfigError(f"Unknown time_unit {unit!r}. {suggest(unit, get_args(TimeUnit))}")
    field = source.required("time")
    values, kind = column(field), field.dataType
    missing = values.isNull()
    if isinstance(kind, T.FloatType | T.DoubleType):
        missing |= F.isnan(values)
    source.refuse(field, missing, "so its event belongs to no window. Filter or fill such rows.")

    if isinstance(kind, T.TimestampType):
        return _of_instants(values)
    if isinstance(kind, T.TimestampNTZType | T.DateType):
        spell = _first_day_from if isinstance(kind, T.DateType) else datetime.isoformat
        in_utc = (
            f"convert_timezone('{zone.key}', 'UTC', CAST({quoted(field.name)} AS timestamp_ntz))"
        )
        return Times(
            F.expr(f"timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', {in_utc})"),
            lambda at: values >= F.lit(spell(_wall_clock(at, zone))).cast(kind),
        )
    if isinstance(kind, T.NumericType) and not isinstance(kind, T.FloatType):
        if pattern is None:
            return _of_numbers(source, field, values, zone, unit)
    elif not isinstance(kind, T.StringType):
        raise source.wrong_type(field, "timestamps, dates, ISO text or 64-bit epoch numbers")

    text = F.trim(values.cast("string"))
    sample = source.frame.select(text.rlike(_EPOCH_TEXT)).first()
    if pattern is None and sample and sample[0]:
        source.refuse(field, ~text.rlike(_EPOCH_TEXT), "among epoch numbers. Use one form.")
        numbers = F.expr(f"try_cast(trim({quoted(field.name)}) AS decimal(38, 9))")
        return _of_numbers(source, field, numbers, zone, unit)
    if pattern not in (None, *ORDERS):
        return _by_pattern(source, field, text, zone, pattern or "")
    order = next((order for order in ORDERS if order == pattern), None)
    if source.frame.where(~is_plain(text)).isEmpty():
        instants = F.try_to_timestamp(plain_as_iso(text, zone.key))
    else:
        order = order or _order(source, field, text)
        instants = F.try_to_timestamp(as_iso(text, zone.key, order))
    advice = (
        "which is no time in a known spelling, such as 2024-03-31 or 2024-03-31T18:00:00Z. "
        "For another, set time_format, such as 'dd/MM/yy HH:mm'."
    )
    source.refuse(field, instants.isNull(), advice)
    return replace(_of_instants(instants), time_format=order)


def _order(source: Source, field: T.StructField, text: Column) -> Order | None:
    """The order of day and month that the dates prove. It is never guessed."""
    found = source.frame.agg(F.max(needs_order(text)), *(F.max(proves(text, o)) for o in ORDERS))
    needed, *proofs = found.collect()[0]
    proven = [order for order, proof in zip(ORDERS, proofs, strict=True) if proof]
    if needed and len(proven) != 1:
        reason = (
            "among dates of both orders. Use one."
            if proven
            else ("whose day and month are unclear. Set time_format to day_first or month_first.")
        )
        source.refuse(field, needs_order(text), reason)
    return proven[0] if proven else None


def _of_instants(instants: Column) -> Times:
    return Times(
        F.unix_micros(instants), lambda at: instants >= F.timestamp_micros(F.lit(micros_of(at)))
    )


def _by_pattern(
    source: Source, field: T.StructField, text: Column, zone: ZoneInfo, pattern: str
) -> Times:
    policy = setting(source.frame.sparkSession, _PARSER) or ""
    if policy.upper() == "LEGACY" and set(re.findall("S+", pattern)) - {"SSS"}:
        raise ConfigError(
            f"With {_PARSER} at LEGACY, Spark takes any fraction of a second for milliseconds, and "
            f"so misreads time_format {pattern!r}. Set it to CORRECTED."
        )
    instants = _parse(text, zone, parse_pattern(pattern))
    try:
        source.refuse(field, instants.isNull(), f"which does not fit time_format {pattern!r}.")
    except SPARK_ERRORS as error:
        if not re.search("(?i)DATETIME|pattern", str(error)):
            raise
        raise InputError(
            f"{source.label}: Spark cannot read {field.name!r} by time_format {pattern!r}. "
            + quoted_error(error)
        ) from error
    return _of_instants(instants)


def _parse(text: Column, zone: ZoneInfo, pattern: Pattern) -> Column:
    """Text as instants, null where it is no time. Text without an offset is read in `zone`."""
    where, form = "UTC", pattern.text
    if pattern.has_offset:
        instants = F.try_to_timestamp(text, F.lit(form))
    else:
        where = pattern.zone or zone.key
        # Spark's legacy parser knows no zone names, but both know offsets.
        clock = F.try_to_timestamp(F.concat(text, F.lit(" +00:00")), F.lit(f"{form} XXX"))
        instants = F.to_utc_timestamp(clock, where)
    if not pattern.short_year:
        return instants
    # Spark's parsers each have their own century for two digits. As in POSIX, it starts in 1969.
    wall = F.convert_timezone(F.lit("UTC"), F.lit(where), utc_clock(instants))
    parts = F.month(wall), F.dayofmonth(wall), F.hour(wall), F.minute(wall)
    seconds, year = F.date_part(F.lit("SECOND"), wall), F.pmod(F.year(wall) - 1969, 100) + 1969
    moved = F.make_timestamp(year, *parts, seconds, F.lit(where))
    return F.when(F.year(wall) != year, moved).otherwise(instants)


def _of_numbers(
    source: Source, field: T.StructField, numbers: Column, zone: ZoneInfo, unit: TimeUnit | None
) -> Times:
    """Epoch numbers, unless all of them spell a date and an hour, as 2024022923 does."""
    if unit is None:
        low, high = source.frame.agg(F.min(numbers), F.max(numbers)).collect()[0]
        for pattern in _DIGIT_PATTERNS if high is not None else ():
            scale = 10 ** (len(pattern) - 4)
            if 1970 * scale <= low and high < 2100 * scale:
                instants = _parse(numbers.cast("long").cast("string"), zone, parse_pattern(pattern))
                if source.frame.where(instants.isNull()).isEmpty():
                    return replace(_of_instants(instants), time_format=pattern)
        unit = _unit_by_size(source, field, low, high)
    return _of_epochs(numbers, unit)


def _of_epochs(numbers: Column, unit: TimeUnit) -> Times:
    per_second = _PER_SECOND[unit]

    def at_or_after(at: datetime) -> Column:
        ticks, rest = divmod(micros_of(at) * per_second, 10**6)
        return numbers >= (ticks + rest / 10**6 if rest else ticks)

    return Times(F.round(numbers * (10**6 / per_second)).cast("long"), at_or_after)


def _unit_by_size(source: Source, field: T.StructField, low: float, high: float | None) -> TimeUnit:
    if high is not None and 1900_01_01 <= low <= high <= 2100_12_31:
        advice = "They look like dates: set time_format to 'yyyyMMdd', or else set time_unit."
    elif high is not None and 20_000 <= low <= high <= 80_000:
        advice = "They look like a spreadsheet's day numbers: save them as dates, or set time_unit."
    elif high is None or high < _MILLISECONDS_FROM:
        return "s"
    elif low >= _MILLISECONDS_FROM and high < _MILLISECONDS_TO:
        return "ms"
    else:
        advice = "They are not all epoch seconds or all milliseconds. Fix them, or set time_unit."
    raise InputError(
        f"{source.label}: the times in {field.name!r} run from {low:.0f} to {high:.0f}. {advice}"
    )


def micros_of(at: datetime) -> int:
    """An instant in microseconds since 1970."""
    return (at - datetime(1970, 1, 1, tzinfo=timezone.utc)) // timedelta(microseconds=1)


def instant_of(micros: int, zone: ZoneInfo) -> datetime:
    """The reverse of `micros_of`. A stand-in such as 9999-12-31 becomes the year 9000."""
    low, high = (micros_of(datetime(year, 1, 1, tzinfo=timezone.utc)) for year in (2, 9000))
    since = timedelta(microseconds=min(max(micros, low), high))
    return (datetime(1970, 1, 1, tzinfo=timezone.utc) + since).astimezone(zone)


def _wall_clock(at: datetime, zone: ZoneInfo) -> datetime:
    return at.astimezone(zone).replace(tzinfo=None)


def _first_day_from(local: datetime) -> str:
    """The first date whose midnight is not before a local time."""
    return (local.date() + timedelta(days=local.time() != time())).isoformat()
