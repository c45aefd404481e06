"""Keep a past night from being scored on an input that has been overwritten since.

A night is past once the job has gone on to a later one, or a day after it was first tried. The
stored runs tell which inputs do not depend on the date: another night has read them from the same
place. So the rule is the same however the date is given, and also for a config from Python code.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from recspark.api.result import Result
from recspark.io.input import Input
from recspark.io.opening.reader import open_input
from recspark.job.backfill import how_to_date, owner_of
from recspark.job.config import Config
from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.redaction import hide_secrets, without_secrets
from recspark.spark.sql import literal_path
from recspark.spec.errors import InputError
from recspark.spec.tables import MetricRow
from recspark.splits.fingerprints import fingerprint
from recspark.store.logs import attempts_from
from recspark.store.reader import RunReader
from recspark.store.tables import RunKey

_UNKNOWABLE: tuple[type[Exception], ...] = (InputError, *SPARK_ERRORS)
"""Raised if VACUUM has removed an old version, or a catalog does not let the job list files."""


def refuse_moved_inputs(config: Config, stored: RunReader, results: Sequence[Result]) -> None:
    """Stop if `results` are for a past night, and a model or the truth is not what it was then."""
    day = config.run_date
    own = next((run for run in stored.runs if run.run_date == day), None)
    later = [run for run in stored.runs if run.run_date > day]
    if own is None and not later:
        return
    earlier = stored.before(day)
    undated = dict(_undated_inputs(config, [*later, *filter(None, [earlier])]))
    attempts = attempts_from(stored.location, RunKey(config.name, day)) if undated else []
    if not undated or (due := _time_of_past_night(day, attempts, own, earlier, later)) is None:
        return

    old_values = stored.values([own])[day] if own else []
    new_values = [row for result in results for row in result._tables.metrics]
    moved = {}
    for key, owner in undated.items():
        rows = [row for row in new_values if owner in (row.model, "truth")]
        if not _are_same(old_values, rows) and _may_have_changed(stored, config, key, own, due):
            moved[key] = owner
    if moved:
        raise InputError(hide_secrets(_explanation(config, moved, own)))


def _undated_inputs(config: Config, others: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """The key and owner of each input that is neither pinned nor frozen, and that others share."""
    for key, spec in config.inputs.items():
        owner = owner_of(config, key)
        if owner is None or spec.pins or owner in config.frozen:
            continue
        if any(_has_read(run, config, key) for run in others):
            yield key, owner


def _has_read(run: Row, config: Config, key: str) -> bool:
    """Whether a stored run took an input from the place, and any cutoff, that the config names."""
    then, now = json.loads(run.config), config.for_storage()
    if key == "interactions":
        splits = then.get("split") or {}, now["split"]
        if any(splits[0].get(name) != splits[1].get(name) for name in ("cutoff", "cutoffs")):
            return False
    wanted = _place(without_secrets(config.inputs[key].model_dump(exclude_none=True)))
    return dict(_places(then)).get(key) == wanted


def _places(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The place of each input in a stored config, by its dotted key."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield f"{prefix}{name}", _place(value)
            yield from _places(value, f"{prefix}{name}.")


def _place(settings: Mapping[str, Any]) -> object:
    return [settings.get(name) or None for name in ("table", "path", "partition")]


def _time_of_past_night(
    day: date, attempts: Sequence[Row], own: Row | None, earlier: Row | None, later: Sequence[Row]
) -> datetime | None:
    """When the inputs were still those of a night. None unless that night is past.

    A night that was missed altogether goes by the run before it. A later date that was run before
    either of the two, as by a slip, does not make the night a past one.
    """
    tried = [row.started_at for row in attempts if row.run_date == day]
    tried += [_start_of(own)] if own else []
    known = [*tried, _start_of(earlier)] if earlier else tried
    moved_on = [time for time in map(_start_of, later) if any(time > each for each in known)]
    for row in attempts:
        if row.run_date > day and any(row.started_at > each for each in tried):
            moved_on.append(row.started_at)
    # A job that waits for its failed night runs no later one, while its tables move on.
    moved_on += [time for time in tried if time - min(tried) > timedelta(days=1)]
    if not moved_on:
        return None
    return _start_of(own) if own else max(time for time in known if time < min(moved_on))


def _start_of(run: Row) -> datetime:
    """When a run started. The first release stored only when it had finished."""
    start: datetime = run.asDict().get("started_at") or run.finished_at
    return start


def _are_same(old: Sequence[MetricRow], new: Sequence[MetricRow]) -> bool:
    """Whether a rerun has given the stored values again, so that replacing them loses nothing."""

    def by_key(rows: Sequence[MetricRow]) -> dict[object, float]:
        return {
            (row.model, row.segment, row.segment_value, row.metric, row.k, row.view): row.value
            for row in rows
            if row.value is not None
        }

    then, now = by_key(old), by_key(new)
    shared = then.keys() & now.keys()
    return bool(shared) and all(math.isclose(then[key], now[key], abs_tol=1e-12) for key in shared)


def _may_have_changed(
    stored: RunReader, config: Config, key: str, own: Row | None, since: datetime
) -> bool:
    """Whether an input is not known to hold the rows that it held on the night.

    A table with versions is compared with the version that the stored run read. Any other input
    goes by the times of its files.
    """
    spark, spec = stored.location.spark, config.inputs[key]
    read = json.loads(own.inputs).get(key) if own else None
    if own and read and not _has_read(own, config, key):
        return True
    is_own_version = read and read["source"] == without_secrets(spec.table or spec.path)
    version = read["version"] if read and is_own_version else None

    def rows_of(spec: Input) -> DataFrame:
        return open_input(spark, spec, key, spec.columns_over(config.columns)).source.frame

    try:
        if version is None:
            written = _last_written(spark, rows_of(spec))
            return written is None or written > since
        then = rows_of(spec.model_copy(update={"version": version}))
        return fingerprint(then) != fingerprint(rows_of(spec))
    except _UNKNOWABLE:
        return True


def _last_written(spark: SparkSession, rows: DataFrame) -> datetime | None:
    """The time of the newest file behind some rows, also behind a view. None without files."""
    if not (files := [literal_path(unquote(file)) for file in rows.inputFiles()]):
        return None
    listed = spark.read.format("binaryFile").load(files)
    newest: datetime | None = listed.agg(F.max("modificationTime")).collect()[0][0]
    return newest


def _explanation(config: Config, moved: Mapping[str, str], own: Row | None) -> str:
    versions = json.loads(own.inputs) if own else {}
    labels = []
    for key in moved:
        spec, version = config.inputs[key], versions.get(key, {}).get("version")
        then = "" if version is None else f", which that night read at version {version}"
        labels.append(f"{key} ({spec.table or spec.path}{then})")
    return (
        f"The night of {config.run_date} is past. This run would score it on what these inputs "
        "hold today, since they do not depend on the date and may have "
        f"changed: {', '.join(labels)}.\n{how_to_date(moved.values())}"
    )
