"""Whether training saw the future, and what the split dropped."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import functions as F

from recspark.io.sources import Source
from recspark.io.times import micros_of, read_times
from recspark.spec.errors import InputError
from recspark.splits.notes import event_times, split_note

log = logging.getLogger(__name__)


def split_counts(truth: Source, train: Source | None) -> dict[str, int]:
    """The counts for the checks on the split."""
    note = split_note(truth.frame)
    counts: dict[str, int] = dict(note.get("dropped", {}))
    if "first_event" in note:
        counts |= {"event_times": 1, "events_in_future": note["future_events"]}
    if train is None:
        return counts
    try:
        if "start" in note and train.find(train.columns.time):
            return counts | _events_since(train, note)
        if all(part.find(part.columns.time) for part in (truth, train)):
            return counts | _later_events(truth, train)
    except InputError as error:
        log.warning("The order of train and truth is not checked. %s", error)
        return counts | {"order_unchecked": 1}
    return counts | ({"order_unchecked": 1} if note else {})


def _events_since(train: Source, note: Mapping[str, Any]) -> dict[str, int]:
    """The training events from the start of the truth's window on. Notes outlive a union."""
    reading = split_note(train.frame) or note
    zone = ZoneInfo(reading.get("timezone", "UTC"))
    times = read_times(train, zone, reading.get("time_unit"), reading.get("time_format"))
    # Where train is a split's own part, this contradicts its filter, and Spark skips the files.
    later = train.frame.where(times.at_or_after(datetime.fromisoformat(note["start"]))).count()
    return {"train_after_test": later} | ({"train_events": train.frame.count()} if later else {})


def _later_events(truth: Source, train: Source) -> dict[str, int]:
    first = truth.frame.agg(F.min(event_times(truth).micros).alias("first"))
    times = train.frame.select(event_times(train).micros.alias("time")).crossJoin(first)
    later, events = times.selectExpr("count_if(`time` > first)", "count(*)").collect()[0]
    return {"train_after_test": later, "train_events": events}


def made_late(table: Source, truth: Source) -> dict[str, int]:
    """The rows of a model's table that were made after the test began.

    Without a split at a cutoff, it is those made after the truth's last event.
    """
    field, note = table.find(table.columns.created), split_note(truth.frame)
    if field is None:
        return {}
    if "start" in note:
        latest = micros_of(datetime.fromisoformat(note["start"]))
    elif not note and truth.find(truth.columns.time) and truth.frame is not table.frame:
        latest = truth.frame.agg(F.max(event_times(truth).micros)).collect()[0][0]
    else:
        return {}
    timed = Source(table.frame, table.label, replace(table.columns, time=field.name))
    try:
        micros = read_times(timed, ZoneInfo(note.get("timezone", "UTC")), None, None).micros
    except InputError as error:
        raise InputError(f"{error.marked} Or set columns.created to null.") from error
    count, rows = table.frame.agg(F.count_if(micros > latest), F.count("*")).collect()[0]
    return {"rows_made_late": count, "rows_dated": rows}
