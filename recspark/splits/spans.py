"""The first and the last time of a split's events, and their strays.

Each kind of split takes these from a query that also finds out something of its own.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from recspark.io.text.times import Times, instant_of, micros_of


def span_columns(micros: Column) -> list[Column]:
    """The aggregates that `span_of` reads. `timed` is the number of events that have a time."""
    tomorrow = datetime.now(timezone.utc) + timedelta(days=1)
    return [
        F.min(micros).alias("first"),
        F.max(micros).alias("last"),
        F.count(micros).alias("timed"),
        F.count("*").alias("events"),
        F.count_if(micros > micros_of(tomorrow)).alias("future"),
    ]


def span_of(groups: Sequence[Row], zone: ZoneInfo) -> dict[str, Any]:
    """The keys of `SplitInfo` about all the events, from the `span_columns` of some groups."""
    timed = [group for group in groups if group.timed]
    if not timed:
        return {}
    return {
        "first_event": instant_of(min(group.first for group in timed), zone).isoformat(),
        "last_event": instant_of(max(group.last for group in timed), zone).isoformat(),
        "future_events": sum(group.future for group in timed),
        "untimed_events": sum(group.events - group.timed for group in groups) or None,
    }


def timed_only(events: DataFrame, times: Times, span: Mapping[str, Any]) -> DataFrame:
    """The events without the strays that have no time, if their span has counted any."""
    return events.where(times.micros.isNotNull()) if span.get("untimed_events") else events
