"""Write a run so that readers see either all of it or the run before it.

Delta has no transaction across tables. So a run's rows go in beside the old ones, its row in `runs`
then replaces the old marker in one commit, and only then are older rows removed. Run ids sort by
time and the later id wins, which also settles two runs of one key at once.
"""

import secrets
import time
from collections.abc import Callable, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from recspark.spark.errors import is_write_conflict
from recspark.spark.sql import text
from recspark.spec.errors import ConfigError
from recspark.store.location import Location
from recspark.store.tables import FORMAT_VERSION, RunInfo, RunKey, runs_row

TABLES = ("per_user", "metrics", "checks", "comparisons", "funnel", "repeats")

_KEY = ("name", "run_date")


def check_output(location: Location) -> None:
    """Refuse a location that holds other tables under our names, or tables from a later release."""
    for table in ("runs", *TABLES):
        rows = location.read(table)
        if rows is None:
            continue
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


def write_run(
    location: Location, key: RunKey, tables: Mapping[str, DataFrame], run: RunInfo
) -> str:
    """Store the tables as the run for `key`, and return its id."""
    check_output(location)
    location.prepare()
    run_id = _next_id(_marked_id(location, key))
    for table, rows in tables.items():
        _committed(location.append, table, key.stamp(rows, run_id), (*_KEY, "run_id"))

    _committed(_mark, location, key, key.stamp(runs_row(location.spark, run), run_id))

    older = f"{key.matches()} AND run_id < {text(_marked_id(location, key) or run_id)}"
    for table in TABLES:
        if table in tables or location.read(table) is not None:
            _committed(
                _run_sql, location, f"DELETE FROM {location.identifier(table)} WHERE {older}"
            )
    return run_id


def _marked_id(location: Location, key: RunKey) -> str | None:
    runs = location.read("runs")
    marker = None if runs is None else runs.where(key.matches()).select("run_id").first()
    return marker[0] if marker else None


def _next_id(previous: str | None) -> str:
    """Microseconds since 1970 and a random tail. Above `previous`, even if this clock is behind."""
    floor = int(previous.partition("-")[0]) + 1 if previous else 0
    return f"{max(time.time_ns() // 1000, floor):017d}-{secrets.token_hex(4)}"


def _mark(location: Location, key: RunKey, marker: DataFrame) -> None:
    if location.read("runs") is None:
        location.append("runs", marker.where(F.lit(False)), _KEY)
    view = f"recspark_marker_{secrets.token_hex(8)}"
    marker.createOrReplaceTempView(view)
    try:
        _run_sql(
            location,
            f"""MERGE INTO {location.identifier("runs")} AS stored USING {view} AS marker
            ON {key.matches("stored.")}
            WHEN MATCHED AND marker.run_id > stored.run_id THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *""",
        )
    finally:
        location.spark.catalog.dropTempView(view)


def _run_sql(location: Location, statement: str) -> None:
    location.spark.sql(statement).collect()


def _committed(write: Callable[..., None], *arguments: object) -> None:
    """Run a write again when another writer's commit got in first."""
    Retrying(
        retry=retry_if_exception(is_write_conflict),
        stop=stop_after_attempt(10),
        wait=wait_random_exponential(multiplier=0.5, max=20),
        reraise=True,
    )(write, *arguments)
