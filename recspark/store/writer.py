"""Write a run so that readers see either all of it or the run before it.

Delta has no transaction across tables. So a run's rows go in beside the old ones, its row in `runs`
then replaces the old marker in one commit, and only then are older rows removed. Run ids sort by
time and the later id wins, which also settles two runs of one key at once: whichever marks
second removes the loser's rows.
"""

import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from recspark.spark.errors import is_write_conflict
from recspark.spark.sql import text
from recspark.spec.errors import ConfigError
from recspark.store.location import Location
from recspark.store.tables import FORMAT_VERSION, RunInfo, RunKey, runs_row

TABLES = ("per_user", "metrics", "checks", "comparisons", "funnel", "repeats")

_KEY = ("name", "run_date")
# Tables are written in the order of TABLES, and only `per_user` can be empty. So a run that died
# has rows in one of these if it has any.
_WRITTEN_FIRST = ("per_user", "metrics", "repeats")


def check_output(location: Location) -> dict[str, DataFrame]:
    """The tables that exist. Others under our names, or those of a later release, are refused."""
    found = {t: rows for t in ("runs", *TABLES) if (rows := location.read(t)) is not None}
    for table, rows in found.items():
        needed = {*_KEY, "run_id", "format_version" if table == "runs" else "model"}
        if not needed <= set(rows.columns):
            raise ConfigError(
                f"The table {location.identifier(table)} exists and is not recspark's. "
                "Choose another output."
            )
        if table == "runs" and (newer := rows.where(f"format_version > {FORMAT_VERSION}").first()):
            raise ConfigError(
                f"{location.identifier(table)} has format_version {newer.format_version}, and this "
                f"release knows up to {FORMAT_VERSION}. Upgrade recspark."
            )
    return found


def write_run(
    location: Location, key: RunKey, tables: Mapping[str, DataFrame], run: RunInfo
) -> str:
    """Store the tables as the run for `key`, and return its id."""
    found = check_output(location)
    location.prepare()
    previous = _marked_id(found.get("runs"), key)
    leftovers = (found[table].where(key.matches()) for table in _WRITTEN_FIRST if table in found)
    has_older = previous or not all(rows.isEmpty() for rows in leftovers)
    run_id = _next_id(previous)
    for table in sorted(tables, key=TABLES.index):
        _committed(location.write, table, key.stamp(tables[table], run_id), (*_KEY, "run_id"))

    rival = _committed(_mark, location, key, key.stamp(runs_row(location.spark, run), run_id))
    if has_older or rival:
        marked = _marked_id(location.read("runs"), key) if rival == "kept" else None
        older = f"{key.matches()} AND run_id < {text(marked or run_id)}"
        for table in TABLES:
            if table in tables or location.read(table) is not None:
                delete = f"DELETE FROM {location.identifier(table)} WHERE {older}"
                _committed(_run_sql, location, delete)
    return run_id


def _marked_id(runs: DataFrame | None, key: RunKey) -> str | None:
    markers = [] if runs is None else runs.where(key.matches()).select("run_id").collect()
    return markers[0][0] if markers else None


def _next_id(previous: str | None) -> str:
    """Microseconds since 1970 and a random tail. Above `previous`, even if this clock is behind."""
    floor = int(previous.partition("-")[0]) + 1 if previous else 0
    return f"{max(time.time_ns() // 1000, floor):017d}-{secrets.token_hex(4)}"


def _mark(location: Location, key: RunKey, marker: DataFrame) -> Literal["replaced", "kept"] | None:
    """Commit the marker, and say what became of the key's other marker if there was one."""
    if location.read("runs") is None:
        try:
            location.write("runs", marker, _KEY, mode="error")
            return None
        except AnalysisException:
            if location.read("runs") is None:
                raise
    view = f"recspark_marker_{secrets.token_hex(8)}"
    marker.createOrReplaceTempView(view)
    try:
        (merged,) = _run_sql(
            location,
            f"""MERGE INTO {location.identifier("runs")} AS stored USING {view} AS marker
            ON {key.matches("stored.")}
            WHEN MATCHED AND marker.run_id > stored.run_id THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *""",
        )
    finally:
        location.spark.catalog.dropTempView(view)
    return None if merged.num_inserted_rows else "replaced" if merged.num_updated_rows else "kept"


def _run_sql(location: Location, statement: str) -> list[Row]:
    return location.spark.sql(statement).collect()


def _committed(write: Callable[..., Any], *arguments: object) -> Any:
    """Run a write again when another writer's commit got in first."""
    return Retrying(
        retry=retry_if_exception(is_write_conflict),
        stop=stop_after_attempt(10),
        wait=wait_random_exponential(multiplier=0.5, max=20),
        reraise=True,
    )(write, *arguments)
