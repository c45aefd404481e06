"""Write a run so that readers see either all of it or the run before it.

Delta has no transaction across tables. So a run's rows go in beside the old ones, its row in `runs`
then replaces the old marker in one commit, and only then are older rows removed. Run ids sort by
time and the later id wins, which also settles two runs of one key at once: whichever marks
second removes the loser's rows. A run and its repeats get their markers in one commit.
"""

import json
import secrets
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from recspark.spark.errors import is_write_conflict
from recspark.spark.frames import union
from recspark.spark.settings import plain_keywords
from recspark.spark.sql import text
from recspark.spec.errors import ConfigError
from recspark.store.location import Location
from recspark.store.tables import FORMAT_VERSION, RunKey, RunRows, runs_row

TABLES = (
    "per_user",
    "metrics",
    "checks",
    "comparisons",
    "funnel",
    "reliability",
    "causes",
    "per_item",
    "repeats",
)

_KEY = ("name", "run_date")
# Tables are written in the order of TABLES, and only `per_user` can be empty or left out. So a run
# that died has rows in one of these if it has any.
_WRITTEN_FIRST = ("per_user", "metrics", "repeats")
_REPEATS = "repeat_runs"
"""The key, in a run's config, of the ids of its repeats."""
_FINGERPRINT = "fingerprint"
"""The same of `RunRows.fingerprint`."""


class _NameNeededError(ConfigError):
    """A result without a name would replace another one."""


class ReplacedWarning(UserWarning):
    """Another writer's run has taken the place of this one."""


def foreign_table(location: Location, table: str) -> ConfigError:
    """The error for someone else's table under one of our names."""
    return ConfigError(
        f"The table {location.identifier(table)} exists and is not recspark's. "
        "Choose another output."
    )


def check_output(location: Location) -> dict[str, DataFrame]:
    """The tables that exist. Others under our names, or those of a later release, are refused."""
    found = {t: rows for t in ("runs", *TABLES) if (rows := location.read(t)) is not None}
    for table, rows in found.items():
        needed = {*_KEY, "run_id", "format_version" if table == "runs" else "model"}
        if not needed <= set(rows.columns):
            raise foreign_table(location, table)
        if table == "runs" and (newer := rows.where(f"format_version > {FORMAT_VERSION}").first()):
            raise ConfigError(
                f"{location.identifier(table)} has format_version {newer.format_version}, and this "
                f"release knows up to {FORMAT_VERSION}. Upgrade recspark."
            )
    return found


def write_run(
    location: Location, run: RunRows, repeats: Mapping[str, RunRows] | None = None
) -> str:
    """Store a run, with its repeats by label, in place of what its key had. Returns its id.

    It warns if a writer that started later has stored that key meanwhile.
    """
    runs = [*(repeats or {}).values(), run]
    for each in runs:
        location.refuse_long_name(each.key.name)
    found = check_output(location)
    committed(location.prepare)
    keys = [each.key for each in runs]
    previous = _markers(found.get("runs"), keys)
    _refuse_other_result(run, previous)
    leftovers = (found[table].where(_any_of(keys)) for table in _WRITTEN_FIRST if table in found)
    has_older = previous or not all(rows.isEmpty() for rows in leftovers)
    run_id = _next_id(max((marker.run_id for marker in previous), default=None))
    ids = {label: f"{run_id}-{number}" for number, label in enumerate(repeats or {})}
    if repeats:
        runs[-1] = _noting(run, _REPEATS, ids)
    if run.fingerprint:
        runs = [_noting(each, _FINGERPRINT, run.fingerprint) for each in runs]
    stamped = list(zip(runs, [*ids.values(), run_id], strict=True))
    for table in TABLES:
        if parts := [r.key.stamp(r.tables[table], id_) for r, id_ in stamped if table in r.tables]:
            committed(location.write, table, union(parts), (*_KEY, "run_id"))

    try:
        for each, id_ in stamped:
            if each.verify:
                each.verify(_per_user_of(location, each, id_))
    except Exception:
        _withdraw(location, stamped)
        raise
    marks = union(r.key.stamp(runs_row(location.spark, r.info), id_) for r, id_ in stamped)
    try:
        rivals = committed(_mark, location, run, keys, marks, run_id)
    except _NameNeededError:
        _withdraw(location, stamped)
        raise
    winner = max([run_id, *(marker.run_id for marker in rivals if marker.name == run.key.name)])
    if has_older or rivals:
        keys += [RunKey(marker.name, run.key.run_date) for marker in rivals]
        older = f"({_any_of(keys)}) AND run_id < {text(winner)}"
        for table in TABLES if winner == run_id else ("runs", *TABLES):
            if any(table in each.tables for each in runs) or location.read(table) is not None:
                delete = f"DELETE FROM {location.identifier(table)} WHERE {older}"
                committed(_run_sql, location, delete)
    if winner != run_id:
        warnings.warn(
            f"The run {run.key.name!r} of {run.key.run_date} is not stored: it was replaced by "
            f"{winner}, which another writer started later.",
            ReplacedWarning,
            stacklevel=3,
        )
    return run_id


def _noting(run: RunRows, key: str, value: object) -> RunRows:
    """The run with one more key in its config."""
    return replace(run, info=replace(run.info, config={**run.info.config, key: value}))


def _refuse_other_result(run: RunRows, markers: Iterable[Row]) -> None:
    """A run without a name may only take the place of the same result."""
    for marker in markers if run.fingerprint else ():
        if json.loads(marker.config).get(_FINGERPRINT) != run.fingerprint:
            raise _NameNeededError(
                f"This output already has another result of {run.key.run_date} under the name "
                f"{marker.name!r} (run {marker.run_id}). To keep both, give this one a name: "
                f"write(..., name='candidate'). To replace it: write(..., name={run.key.name!r})."
            )


def _per_user_of(location: Location, run: RunRows, run_id: str) -> DataFrame | None:
    """A run's rows as they were stored."""
    rows = location.read("per_user") if "per_user" in run.tables else None
    own = f"{_any_of([run.key])} AND run_id = {text(run_id)}"
    return None if rows is None else rows.where(own)


def _withdraw(location: Location, stamped: Sequence[tuple[RunRows, str]]) -> None:
    """Delete the rows of runs that will get no marker, in the reverse order of their writing."""
    ids = ", ".join(text(run_id) for _, run_id in stamped)
    own = f"{_any_of([run.key for run, _ in stamped])} AND run_id IN ({ids})"
    for table in reversed(TABLES):
        if any(table in run.tables for run, _ in stamped):
            committed(_run_sql, location, f"DELETE FROM {location.identifier(table)} WHERE {own}")


def _any_of(keys: Sequence[RunKey], prefix: str = "") -> str:
    """The SQL condition for the rows of some keys of one date."""
    names = ", ".join(dict.fromkeys(text(key.name) for key in keys))
    return f"{prefix}name IN ({names}) AND {prefix}run_date = DATE '{keys[0].run_date}'"


def _markers(runs: DataFrame | None, keys: Sequence[RunKey]) -> list[Row]:
    """The markers of the keys and, if the last key's run sums up repeats, those of its repeats."""
    if runs is None:
        return []
    name, names = keys[-1].name, {key.name for key in keys}
    of_day = runs.where(f"run_date = DATE '{keys[-1].run_date}'")
    rows = of_day.where(F.col("name").startswith(name)).select("name", "run_id", "config").collect()
    repeats = repeat_ids(row for row in rows if row.name == name)
    return [row for row in rows if row.name in names or row.run_id in repeats]


def repeat_ids(markers: Iterable[Row]) -> set[str]:
    """The ids of the repeats that some rows of `runs` sum up."""
    configs = (json.loads(marker.config) for marker in markers)
    return {run_id for config in configs for run_id in config.get(_REPEATS, {}).values()}


def _next_id(previous: str | None) -> str:
    """Microseconds since 1970 and a random tail. Above `previous`, even if this clock is behind."""
    floor = int(previous.partition("-")[0]) + 1 if previous else 0
    return f"{max(time.time_ns() // 1000, floor):017d}-{secrets.token_hex(4)}"


def _mark(
    location: Location, run: RunRows, keys: Sequence[RunKey], marks: DataFrame, run_id: str
) -> list[Row]:
    """Commit the markers unless a later run has its own, and return the other runs' markers."""
    if (runs := location.read("runs")) is None:
        try:
            location.write("runs", marks, _KEY, mode="error")
            return []
        except AnalysisException:
            if (runs := location.read("runs")) is None:
                raise
    rivals = _markers(runs, keys)
    _refuse_other_result(run, rivals)
    if any(marker.run_id > run_id and marker.name == keys[-1].name for marker in rivals):
        return rivals
    # A dropped repeat's marker goes in the same commit.
    every = [*keys, *(RunKey(marker.name, keys[0].run_date) for marker in rivals)]
    view = f"recspark_marker_{secrets.token_hex(8)}"
    marks.createOrReplaceTempView(view)
    dropped = [key for key in every if key not in keys]
    drop = (
        f"WHEN NOT MATCHED BY SOURCE AND {_any_of(dropped, 'stored.')} THEN DELETE"
        if dropped
        else ""
    )
    try:
        (merged,) = _run_sql(
            location,
            f"""MERGE INTO {location.identifier("runs")} AS stored USING {view} AS marker
            ON {_any_of(every, "stored.")} AND stored.name = marker.name
            WHEN MATCHED AND marker.run_id > stored.run_id THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT * {drop}""",
        )
    finally:
        location.spark.catalog.dropTempView(view)
    replaced = sum(marker.name in {key.name for key in keys} for marker in rivals)
    if (merged.num_updated_rows, merged.num_inserted_rows) != (replaced, len(keys) - replaced):
        # Another writer has committed since the markers were read.
        rivals += _markers(location.read("runs"), keys)
    return rivals


def _run_sql(location: Location, statement: str) -> list[Row]:
    with plain_keywords(location.spark):
        return location.spark.sql(statement).collect()


def committed(write: Callable[..., Any], *arguments: object) -> Any:
    """Run a write again when another writer's commit got in first."""
    return Retrying(
        retry=retry_if_exception(is_write_conflict),
        stop=stop_after_attempt(10),
        wait=wait_random_exponential(multiplier=0.5, max=20),
        reraise=True,
    )(write, *arguments)
