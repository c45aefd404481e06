"""Write a run so that readers see either all of it or the run before it.

Delta has no transaction across tables. So a run counts as stored only once it has its row in
`runs`, called its marker. A write has three steps:

1. Append the run's rows to each table, beside those of the run that it replaces.
2. Replace the old marker in one commit. A run and its repeats share that commit.
3. Delete the older rows.

Run ids sort by time and the later id wins. That also settles two writers of one key at once:
whichever commits its marker second deletes the loser's rows.
"""

import json
import secrets
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from recspark.spark.errors import SPARK_ERRORS, is_write_conflict
from recspark.spark.frames import union
from recspark.spark.retries import surviving_losses
from recspark.spark.settings import is_connect, plain_keywords
from recspark.spark.sql import text
from recspark.spark.unwritable import explaining_unwritable
from recspark.spec.errors import ConfigError, SetupError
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

_KEY_COLUMNS = ("name", "run_date")
# Tables are written in the order of TABLES, and only `per_user` can be empty or left out. So a run
# that died has rows in one of these if it has any.
_WRITTEN_FIRST = ("per_user", "metrics", "repeats")
_FROM_A_PASS = ("per_user", "per_item")
_REPEATS_KEY = "repeat_runs"
"""The key, in a run's config, of the ids of its repeats."""
_FINGERPRINT_KEY = "fingerprint"
"""The key, in a run's config, of `RunRows.fingerprint`."""


class _NameNeededError(ConfigError):
    """A result without a name would replace another one."""


class ReplacedWarning(UserWarning):
    """Another writer's run has taken the place of this one."""


def foreign_table(location: Location, table: str) -> ConfigError:
    """The error for a table that has a result table's name, and that recspark did not make."""
    return ConfigError(
        f"The table {location.identifier(table)} exists and is not recspark's. "
        "Choose another output."
    )


def check_output(location: Location) -> dict[str, DataFrame]:
    """The result tables that exist, by name. Foreign tables and newer formats are refused."""
    tables = {table: location.read(table) for table in ("runs", *TABLES)}
    found = {table: rows for table, rows in tables.items() if rows is not None}
    for table, rows in found.items():
        needed = {*_KEY_COLUMNS, "run_id", "format_version" if table == "runs" else "model"}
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
    """Store a run and its repeats, in place of any run with its name and date. Returns its id.

    It warns if a writer that started later has stored that name and date meanwhile.
    """
    repeats = repeats or {}
    keys = [each.key for each in (*repeats.values(), run)]
    location.refuse_unshared()
    for key in keys:
        location.refuse_long_name(key.name)
    existing = check_output(location)
    commit(location, location.prepare)
    previous = _markers(existing.get("runs"), keys)
    _refuse_other_result(run, previous)
    has_older_rows = bool(previous) or _has_rows(existing, keys)
    run_id = _next_id(max((marker.run_id for marker in previous), default=None))
    runs = _by_id(run, repeats, run_id)

    try:
        _append_rows(location, runs)
        for each_id, each in runs.items():
            if each.verify:
                surviving_losses(partial(each.verify, _stored_per_user(location, each, each_id)))
    except Exception:
        # What is left has no marker, and the next write removes it.
        with suppress(SetupError, *SPARK_ERRORS):
            _withdraw(location, runs)
        raise

    markers = union(
        each.key.stamp(runs_row(location.spark, each.info), each_id)
        for each_id, each in runs.items()
    )
    try:
        rivals = commit(location, _commit_markers, location, run, keys, markers, run_id)
    except _NameNeededError:
        _withdraw(location, runs)
        raise

    winner = max([run_id, *(marker.run_id for marker in rivals if marker.name == run.key.name)])
    if has_older_rows or rivals:
        rival_keys = [RunKey(marker.name, run.key.run_date) for marker in rivals]
        older = f"({_key_condition([*keys, *rival_keys])}) AND run_id < {text(winner)}"
        tables = TABLES if winner == run_id else ("runs", *TABLES)
        for table in tables:
            if _is_written(table, runs) or location.read(table) is not None:
                _delete(location, table, older)
    if winner != run_id:
        warnings.warn(
            f"The run {run.key.name!r} of {run.key.run_date} is not stored: it was replaced by "
            f"{winner}, which another writer started later.",
            ReplacedWarning,
            stacklevel=3,
        )
    return run_id


def _has_rows(tables: Mapping[str, DataFrame], keys: Sequence[RunKey]) -> bool:
    """Whether the keys already have rows, as after a writer that died before its marker."""
    return any(
        not tables[table].where(_key_condition(keys)).isEmpty()
        for table in _WRITTEN_FIRST
        if table in tables
    )


def _by_id(run: RunRows, repeats: Mapping[str, RunRows], run_id: str) -> dict[str, RunRows]:
    """The repeats and then the run, by id, with repeat ids and fingerprint in their configs."""
    ids = {label: f"{run_id}-{number}" for number, label in enumerate(repeats)}
    runs = {ids[label]: repeat for label, repeat in repeats.items()}
    runs[run_id] = _with_config(run, _REPEATS_KEY, ids) if repeats else run
    if run.fingerprint:
        for each_id, each in runs.items():
            runs[each_id] = _with_config(each, _FINGERPRINT_KEY, run.fingerprint)
    return runs


def _append_rows(location: Location, runs: Mapping[str, RunRows]) -> None:
    """Append the rows of runs, given by id, table by table."""
    for table in TABLES:
        parts = [
            run.key.stamp(run.tables[table], run_id)
            for run_id, run in runs.items()
            if table in run.tables
        ]
        # Each pass has a closure of up to 48 MiB, and Spark Connect takes 128 MiB in one plan.
        one_by_one = table in _FROM_A_PASS and is_connect(location.spark)
        for rows in parts if one_by_one or not parts else [union(parts)]:
            write = partial(location.write, table, rows, (*_KEY_COLUMNS, "run_id"))
            commit(location, surviving_losses, write)


def _is_written(table: str, runs: Mapping[str, RunRows]) -> bool:
    return any(table in run.tables for run in runs.values())


def _delete(location: Location, table: str, where: str) -> None:
    commit(location, _run_sql, location, f"DELETE FROM {location.identifier(table)} WHERE {where}")


def _with_config(run: RunRows, key: str, value: object) -> RunRows:
    """The run with one more key in its config."""
    return replace(run, info=replace(run.info, config={**run.info.config, key: value}))


def _refuse_other_result(run: RunRows, markers: Iterable[Row]) -> None:
    """A run without a name may only take the place of the same result."""
    if not run.fingerprint:
        return
    for marker in markers:
        if json.loads(marker.config).get(_FINGERPRINT_KEY) != run.fingerprint:
            raise _NameNeededError(
                f"This output already has another result of {run.key.run_date} under the name "
                f"{marker.name!r} (run {marker.run_id}). To keep both, give this one a name: "
                f"write(..., name='candidate'). To replace it: write(..., name={run.key.name!r})."
            )


def _stored_per_user(location: Location, run: RunRows, run_id: str) -> DataFrame | None:
    """A run's rows of `per_user`, read back from the table, or None if it has none."""
    rows = location.read("per_user") if "per_user" in run.tables else None
    own = f"{_key_condition([run.key])} AND run_id = {text(run_id)}"
    return None if rows is None else rows.where(own)


def _withdraw(location: Location, runs: Mapping[str, RunRows]) -> None:
    """Delete the rows of runs that will get no marker, in the reverse order of their writing."""
    keys = [run.key for run in runs.values()]
    ids = ", ".join(map(text, runs))
    for table in reversed(TABLES):
        if _is_written(table, runs) and location.read(table) is not None:
            _delete(location, table, f"{_key_condition(keys)} AND run_id IN ({ids})")


def _key_condition(keys: Sequence[RunKey], prefix: str = "") -> str:
    """The SQL condition for the rows of some keys of one date."""
    names = ", ".join(dict.fromkeys(text(key.name) for key in keys))
    return f"{prefix}name IN ({names}) AND {prefix}run_date = DATE '{keys[0].run_date}'"


def _markers(runs: DataFrame | None, keys: Sequence[RunKey]) -> list[Row]:
    """The markers of the keys and, if the last key's run sums up repeats, those of its repeats."""
    if runs is None:
        return []
    name = keys[-1].name
    names = {key.name for key in keys}
    of_day = runs.where(f"run_date = DATE '{keys[-1].run_date}'")
    rows = of_day.where(F.col("name").startswith(name)).select("name", "run_id", "config").collect()
    repeats = repeat_ids(row for row in rows if row.name == name)
    return [row for row in rows if row.name in names or row.run_id in repeats]


def repeat_ids(markers: Iterable[Row]) -> set[str]:
    """The ids of the repeats that some rows of `runs` sum up."""
    configs = (json.loads(marker.config) for marker in markers)
    return {run_id for config in configs for run_id in config.get(_REPEATS_KEY, {}).values()}


def _next_id(previous: str | None) -> str:
    """A new run id that sorts after `previous`, even if this machine's clock is behind.

    It is the microseconds since 1970, and a random tail.
    """
    floor = int(previous.partition("-")[0]) + 1 if previous else 0
    return f"{max(time.time_ns() // 1000, floor):017d}-{secrets.token_hex(4)}"


def _commit_markers(
    location: Location, run: RunRows, keys: Sequence[RunKey], markers: DataFrame, run_id: str
) -> list[Row]:
    """Commit the markers unless a later run has its own, and return the other runs' markers."""
    if (runs := location.read("runs")) is None:
        try:
            location.write("runs", markers, _KEY_COLUMNS, mode="error")
            return []
        except AnalysisException:
            if (runs := location.read("runs")) is None:
                raise
    rivals = _markers(runs, keys)
    _refuse_other_result(run, rivals)
    if any(marker.run_id > run_id and marker.name == keys[-1].name for marker in rivals):
        return rivals
    # A dropped repeat's marker goes in the same commit.
    all_keys = [*keys, *(RunKey(marker.name, keys[0].run_date) for marker in rivals)]
    view = f"recspark_marker_{secrets.token_hex(8)}"
    _with_same_columns(location, runs, markers).createOrReplaceTempView(view)
    dropped = [key for key in all_keys if key not in keys]
    drop = ""
    if dropped:
        drop = f"WHEN NOT MATCHED BY SOURCE AND {_key_condition(dropped, 'stored.')} THEN DELETE"
    try:
        (merged,) = _run_sql(
            location,
            f"""MERGE INTO {location.identifier("runs")} AS stored USING {view} AS marker
            ON {_key_condition(all_keys, "stored.")} AND stored.name = marker.name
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


def _with_same_columns(location: Location, runs: DataFrame, markers: DataFrame) -> DataFrame:
    """Add the markers' new columns to `runs`, and return the markers with all of the table's.

    MERGE does so itself only in Spark 4's syntax, or under a setting that serverless refuses.
    """
    if set(markers.columns) - set(runs.columns):
        location.write("runs", markers.limit(0), _KEY_COLUMNS)
    lacking = [field for field in runs.schema if field.name not in markers.columns]
    return markers.select("*", *(F.lit(None).cast(f.dataType).alias(f.name) for f in lacking))


def _run_sql(location: Location, statement: str) -> list[Row]:
    with plain_keywords(location.spark):
        return location.spark.sql(statement).collect()


def commit(location: Location, write: Callable[..., Any], *arguments: object) -> Any:
    """Call `write` with the arguments, to change the location's tables.

    It retries after a conflict with another writer, and says why if the storage refuses.
    """
    retrying = Retrying(
        retry=retry_if_exception(is_write_conflict),
        stop=stop_after_attempt(10),
        wait=wait_random_exponential(multiplier=0.5, max=20),
        reraise=True,
    )
    with explaining_unwritable(f"The output {location.root}"):
        return retrying(write, *arguments)
