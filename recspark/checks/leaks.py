"""Whether a model may have seen the events that it is judged on."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import functions as F

from recspark.aggregators.base import ObjectiveRun, once
from recspark.aggregators.overlap import overlap_of
from recspark.checks.base import (
    Evidence,
    Found,
    check,
    finding,
    found_if,
)
from recspark.checks.counts import Counts, counter
from recspark.io.sources import Source
from recspark.io.times import micros_of, read_times
from recspark.models.passes import Passes
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import ModelValues
from recspark.spec.errors import InputError
from recspark.spec.tables import Severity
from recspark.splits.info import event_times, split_info

OVERLAP_SHARE, KEPT_OVERLAP_SHARE = 0.05, 0.9
"""The share of the truth's pairs that `train` may have, under `seen: exclude` and `keep`."""

log = logging.getLogger(__name__)


@once
def _order_of_events(passes: Passes) -> Mapping[str, int]:
    """`train_after_test` with `train_events`, or `order_unchecked`, or nothing, from a query."""
    inputs = passes.data.inputs
    truth, train, split = inputs.truth, inputs.train, inputs.split
    if train is None:
        return {}
    try:
        if "start" in split and train.find(train.columns.time):
            return _events_since(train, split)
        if all(part.find(part.columns.time) for part in (truth, train)):
            return _later_events(truth, train)
    except InputError as error:
        log.warning("The order of train and truth is not checked. %s", error)
        return {"order_unchecked": 1}
    return {"order_unchecked": 1} if split else {}


def _events_since(train: Source, note: Mapping[str, Any]) -> dict[str, int]:
    """The training events from the start of the truth's window on. Notes outlive a union."""
    reading = split_info(train.frame) or note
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


def _made_late(table: Source, truth: Source) -> dict[str, int]:
    """The rows of a model's table that were made after the test began.

    Without a split at a cutoff, it is those made after the truth's last event.
    """
    field, note = table.find(table.columns.created), split_info(truth.frame)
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


@check("warning", for_policies=True, across_objectives=True)
def train_after_test(evidence: Evidence) -> Found | None:
    """Training events that are later than the first test event, as under any split that is not at a
    cutoff. Models have learnt from the future, and may do worse in production.
    """
    order = _order_of_events(evidence.totals.run.passes)
    if (later := order.get("train_after_test")) is None:
        return None
    events = order.get("train_events")
    found = Found(later, later / events if events else None)
    if not later or "start" not in evidence.split:  # Other splits mix the times by design.
        return found
    message = (
        "Training events from the start of the test window on. The models have seen the future "
        "that they are judged on. Train them on the split's training part, and pass that as train."
    )
    return found._replace(message=message, severity="error")


@check("warning", for_policies=True, across_objectives=True)
def order_unchecked(evidence: Evidence) -> int | None:
    """Training events may be later than test events: the split is not temporal, and there are no
    readable times to tell.
    """
    return _order_of_events(evidence.totals.run.passes).get("order_unchecked")


def _keeps_seen_items(run: ObjectiveRun, model: str) -> bool:
    """A split keeps its parts apart, and under `seen: exclude` the removed items tell."""
    data = run.passes.data
    is_kept = data.by_user("train") and run.spec.conventions.seen == "keep"
    return is_kept and not data.inputs.split and not data.inputs.models[model].is_baseline


@counter(_keeps_seen_items)
def count_pairs_in_train(values: ModelValues) -> Counts:
    """The truth's pairs, and those of them that `train` has too."""
    context = values.context
    pairs = context.set_of(context.rows("truth"))
    return {"pairs": pairs.shape.lengths, "pairs_in_train": pairs.within(context.items("train"))}


@finding()
def train_test_overlap(evidence: Evidence) -> Found | None:
    """Many of the truth's pairs are in `train`, as when the test events were never taken out."""
    counts = evidence.counts
    severity: Severity = "warning"
    if "pairs" in counts:
        both, pairs, limit = counts["pairs_in_train"], counts["pairs"], KEPT_OVERLAP_SHARE
        advice = (
            "A model can score by memory. Check that the test events were kept out of train. If "
            "users really repeat so much, give both inputs their times, which then show it."
        )
        if _order_of_events(evidence.totals.run.passes).get("train_after_test") != 0:
            severity = "error"
    elif "train" in evidence.has and evidence.conventions.seen != "keep":
        both, limit = counts["truth_seen_removed"], OVERLAP_SHARE
        pairs = both + counts["truth_relevant"] + counts["truth_outside_removed"]
        advice = (
            "They left the truth. Check that the test events were kept out of train, or if users "
            "come back to items, set conventions.seen to keep."
        )
    else:
        return None
    place = "train or the history" if evidence.conventions.seen == "exclude_history" else "train"
    return found_if(
        both >= limit * pairs,
        f"{both:,} of the truth's {pairs:,} pairs of a user and an item are also in {place}.",
        advice,
        total=both,
        share=both / pairs,
        severity=severity,
    )


@finding(across_objectives=True)
def lists_after_cutoff(evidence: Evidence) -> Found | None:
    """The model's tables say that they were made after the test began."""
    inputs, counts = evidence.data.inputs, Counter[str]()
    for table in () if inputs.labelled else evidence.model.sources:
        counts.update(_made_late(table, inputs.truth))
    late, rows = counts["rows_made_late"], counts["rows_dated"]
    if not rows:
        return None
    start = evidence.split.get("start")
    when = f"the test began at {start}" if start else "the truth's last event"
    return found_if(
        late > 0,
        f"{late:,} of {rows:,} rows were made after {when}.",
        "The model may have seen the test events. Take older lists, or a later cutoff. If they "
        "were made from earlier data, say so: columns=rs.Columns(created=None), or in YAML "
        "columns: {created: null}.",
        total=late,
        share=late / rows,
        severity="error",
    )


@finding()
def items_after_cutoff(evidence: Evidence) -> Found | None:
    """The model knows items that only the test events have."""
    overlap, own = overlap_of(evidence.totals), model_input(evidence.name)
    is_temporal = evidence.split.get("kind", "temporal") == "temporal"
    if not (is_temporal and overlap.size("train") and (items := overlap.size(own))):
        return None
    new = overlap.new(own)
    return found_if(
        new > 0,
        f"{new:,} of the model's {items:,} items have test events and no training events.",
        "Unless it knows items by their content or from older events, it was trained on the "
        "future. Train it on the split's training part.",
        total=new,
        share=new / items,
    )
