"""A column of times on its way to the tasks, where it becomes microseconds since 1970."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from recspark.core.ragged import Array
from recspark.io.selection import Value
from recspark.io.sources import Source, column
from recspark.io.text.times import PER_SECOND, TimeUnit, read_times

DAY = 86_400 * 10**6
"""In microseconds."""

_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_QUARTER_HOUR = DAY // 96
_YEARS_200 = 200 * 365 * DAY

ToMicros = Callable[[pa.Array], Array]
"""Gives 64-bit floats, which hold microseconds exactly, with NaN for no time."""


@dataclass(frozen=True)
class TimeColumn:
    """The values to send, which sort as their times do, and how a task then reads them."""

    value: Value
    to_micros: ToMicros


def time_column(
    source: Source, zone: ZoneInfo, unit: TimeUnit | None = None, pattern: str | None = None
) -> TimeColumn:
    """The source's times. Those of a plain type take no query, and the tasks may read their files.

    Text is left to `read_times`, which must look at all of it to know its spelling.
    """
    field = source.required("time")
    kind, stored = field.dataType, Value(column(field), (field.name,))
    if isinstance(kind, T.TimestampType):
        return TimeColumn(stored, partial(_of_clock, "UTC"))
    if isinstance(kind, T.TimestampNTZType | T.DateType):
        return TimeColumn(stored, partial(_of_clock, zone.key))
    if isinstance(kind, T.IntegralType | T.DoubleType) and pattern is None:
        return TimeColumn(stored, partial(_of_numbers, zone.key, unit))
    return TimeColumn(Value(read_times(source, zone, unit, pattern).micros), as_floats)


def as_floats(numbers: pa.Array) -> Array:
    """Numbers as 64-bit floats, with NaN for a null."""
    return np.asarray(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def is_midnight(micros: Array, zone: str) -> Array:
    """Whether each time starts a day in the zone, as one that was given as a date does."""
    with np.errstate(invalid="ignore"):
        found = np.asarray(micros % _QUARTER_HOUR == 0)
    instants = _as_index(micros[found]).tz_localize("UTC")
    clock = instants.tz_convert(zone).tz_localize(None)
    found[found] = clock == clock.normalize()
    return found


def _of_clock(zone: str, times: pa.Array) -> Array:
    """Timestamps or dates, as a clock in the zone shows them."""
    if pa.types.is_date(times.type):
        micros = as_floats(times.cast(pa.int32())) * DAY
    else:
        micros = as_floats(times.cast(pa.int64())) * (10**6 / PER_SECOND[times.type.unit])
    if zone == "UTC":
        return micros
    clock = _as_index(micros)
    is_summer = np.ones(len(clock), bool)  # Of an hour that comes twice, Spark takes the first.
    instants = clock.tz_localize(zone, ambiguous=is_summer, nonexistent=pd.Timedelta(hours=1))
    offsets = (clock - instants.tz_convert(None)).total_seconds().to_numpy()
    return np.asarray(micros - offsets * 10**6)


def _as_index(micros: Array) -> pd.DatetimeIndex:
    """Times in pandas, which cannot hold a stand-in such as 9999-12-31."""
    within = np.clip(np.nan_to_num(micros), -_YEARS_200, _YEARS_200)
    return pd.DatetimeIndex(within.astype(np.int64).astype("datetime64[us]"))


def _of_numbers(zone: str, unit: TimeUnit | None, values: pa.Array) -> Array:
    """Epoch numbers in the unit. Without one, each number's size tells, or it spells a date."""
    numbers = as_floats(values)
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if unit:
        return np.asarray(np.round(numbers * (10**6 / PER_SECOND[unit])))
    sizes = [numbers < 1e11, numbers < 1e14, numbers < 1e17]
    micros = np.round(numbers * np.select(sizes, [1e6, 1e3, 1], 1e-3))
    for digits, form in _DIGIT_FORMATS.items():
        scale = 10 ** (digits - 4)
        (rows,) = np.nonzero((numbers >= 1970 * scale) & (numbers < 2100 * scale))
        if len(rows):
            text = pa.array(numbers[rows].astype(np.int64)).cast(pa.string())
            spelled = _of_clock(zone, pc.strptime(text, form, "s", error_is_null=True))
            micros[rows] = np.where(np.isnan(spelled), micros[rows], spelled)
    return np.asarray(micros)
