"""Split events into training data and truth."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

from pyspark.sql import DataFrame

from recspark.columns import Columns
from recspark.errors import ConfigError, suggest
from recspark.sources import Source, column
from recspark.times import TimeUnit, time_comparison
from recspark.windows import Duration, Window, Windows

_NOTE = "recspark.split"


@dataclass(frozen=True)
class Split:
    """The events of each window, with all their columns. `validation` is None unless asked for."""

    train: DataFrame
    test: DataFrame
    validation: DataFrame | None = None


def temporal_split(
    events: DataFrame,
    cutoff: str | date,
    horizon: Duration | None = None,
    *,
    timezone: str = "UTC",
    train_window: Duration | None = None,
    validation_window: Duration | None = None,
    time_unit: TimeUnit | None = None,
    time_format: str | None = None,
    columns: Columns | None = None,
) -> Split:
    """Split events at one cutoff. Each window includes its start and excludes its end.

    Args:
        events: Rows with a time: timestamps, dates, ISO text, or epoch seconds or milliseconds.
        cutoff: Where the test window starts, as an ISO date or time.
        horizon: The test window's length, such as `14d`, `2w`, `36h` or `90min`. None has no end.
        timezone: The IANA zone of the cutoff, and of any time that has no offset of its own.
        train_window: How far back training reaches from its end. None has no limit.
        validation_window: The length of a window that ends at the cutoff. Training ends before it.
        time_unit: `s`, `ms`, `us` or `ns`, for epoch numbers whose size does not tell.
        time_format: A Spark datetime pattern, such as `dd/MM/yyyy`, for text that is not ISO.
        columns: Names the time column.
    """
    windows = Windows.around(cutoff, horizon, timezone, train_window, validation_window)
    source = Source(events, "events", columns or Columns())
    return split_source(source, windows, time_unit, time_format)


def split_source(
    source: Source, windows: Windows, unit: TimeUnit | None, pattern: str | None
) -> Split:
    """The events of each window."""
    if unit not in (None, *get_args(TimeUnit)):
        raise ConfigError(f"Unknown time_unit {unit!r}. {suggest(unit, get_args(TimeUnit))}")
    at_or_after = time_comparison(source, windows.zone, unit, pattern)
    field = source.required("time")

    def events_in(window: Window, name: str) -> DataFrame:
        events = source.frame
        if window.start:
            events = events.where(at_or_after(window.start))
        if window.end:
            events = events.where(~at_or_after(window.end))
        note = {"window": f"{name} window {window}", "cutoff": windows.cutoff.date().isoformat()}
        noted = column(field).alias(field.name, metadata={**field.metadata, _NOTE: note})
        return events.withColumn(field.name, noted)

    return Split(
        events_in(windows.train, "training"),
        events_in(windows.test, "test"),
        events_in(windows.validation, "validation") if windows.validation else None,
    )


def split_note(events: DataFrame) -> dict[str, str]:
    """The `window` and `cutoff` date of a split's part, kept in its time column's metadata."""
    notes = [field.metadata[_NOTE] for field in events.schema if _NOTE in field.metadata]
    return dict(notes[0]) if notes else {}
