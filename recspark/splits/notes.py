"""What a split's part knows about itself. It rides in a column's metadata, also through Delta."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame

from recspark.io.sources import Source, column
from recspark.io.times import Times, read_times
from recspark.spec.errors import InputError

_NOTE = "recspark.split"


def with_note(events: DataFrame, carrier: str, note: Mapping[str, Any]) -> DataFrame:
    """The events with the note on the column `carrier`, in place of any earlier one."""

    def metadata(name: str, old: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in old.items() if key != _NOTE}
        given = {key: value for key, value in note.items() if value is not None}
        return {**kept, _NOTE: given} if name == carrier else {**kept, _NOTE: {}}

    return events.select(
        *(
            column(field).alias(field.name, metadata=metadata(field.name, field.metadata))
            if field.name == carrier or _NOTE in field.metadata
            else column(field)
            for field in events.schema
        )
    )


def split_note(events: DataFrame) -> dict[str, Any]:
    """The note of a split's part, or nothing for other events.

    Every note has `kind`. A temporal one has `window`, the `cutoff` date, the `start` and `end` of
    the part where it has them, how its times are read, and their `Times.span`. A held-out part
    with several lists for a user, or with no users, names its `request` column. Next-item cases
    also name their `history` column, and related items are `anchored`: the request is an item.
    Both name any `session` column, with `session_is_user` or a `visitor_prefix` where sessions
    stand in for all users or for the missing ones. A cutoff that was a share has `cutoff_share`.
    """
    notes = (field.metadata.get(_NOTE) for field in events.schema)
    return dict(next(filter(None, notes), {}))


def event_times(source: Source) -> Times:
    """The times of events, read as their split read them."""
    note = split_note(source.frame)
    zone = ZoneInfo(note.get("timezone", "UTC"))
    return read_times(source, zone, note.get("time_unit"), note.get("time_format"))


def times_read(note: Mapping[str, Any]) -> str:
    """The span of a split's events as a sentence, by which a misread time shows."""
    if "first_event" not in note:
        return ""
    return f"The events' times were read as {note['first_event']} to {note['last_event']}."


def empty_truth(truth: Source) -> InputError:
    """The error for truth without rows, which names its window if it came from a split."""
    note = split_note(truth.frame)
    if note.get("dropped", {}).get("cold_events_dropped"):
        return InputError(f"{truth.label}: all held-out events are cold, and were dropped.")
    if window := note.get("window"):
        fault, settings = "is empty", "the cutoff and horizon"
        if "history" in note:
            fault = "has no event with an earlier one in its session"
            settings = "the cutoff, the horizon, and session or gap"
        elif "anchored" in note:
            fault = "has no related items"
            settings = "the cutoff, the horizon, min_count, and session or gap"
        advice = f"Check {settings}. {times_read(note)}".strip()
        return InputError(f"{truth.label}: the {window} {fault}. {advice}")
    if note:
        return InputError(f"{truth.label}: the split holds no event out. Check its settings.")
    return InputError(f"{truth.label} is empty.")
