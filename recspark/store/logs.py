"""Small tables beside the results, to which rows are only added: attempts and accepted runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

import recspark
from recspark.spark.frames import small_frame
from recspark.spark.redaction import hide_secrets
from recspark.spec.tables import UNFINISHED
from recspark.store.location import Location
from recspark.store.tables import RunKey
from recspark.store.writer import check_output, commit, foreign_table


@dataclass(frozen=True)
class LogTable:
    """An append-only table: its name, and its columns in DDL."""

    table: str
    schema: str
    added: tuple[str, ...] = ()
    """The columns that the table lacks if an earlier release made it."""

    def read(self, location: Location) -> DataFrame | None:
        """The rows, or None if the table is missing or recspark did not make it."""
        rows = location.read(self.table)
        return rows if rows is not None and self._is_ours(rows) else None

    def add(self, location: Location, rows: Sequence[Sequence[object]]) -> None:
        """Append rows in one commit. A table of this name that recspark did not make is refused."""
        found = location.read(self.table)
        if found is None:
            commit(location, location.prepare)
        elif not self._is_ours(found):
            raise foreign_table(location, self.table)
        frame = small_frame(location.spark, rows, self.schema)
        commit(location, lambda: location.write(self.table, frame, by=()))

    def _is_ours(self, rows: DataFrame) -> bool:
        names = {column.split()[0] for column in self.schema.split(",")}
        return names <= {*rows.columns, *self.added}


_ACCEPTED = LogTable(
    "accepted_runs",
    "name string, run_date date, run_id string, accepted_at timestamp, recspark_version string",
)


def record_acceptance(location: Location, run: Row) -> None:
    """Mark a run, given as its row of `runs`, as accepted."""
    now = datetime.now(timezone.utc).isoformat()
    _ACCEPTED.add(location, [(run.name, str(run.run_date), run.run_id, now, recspark.__version__)])


def accepted_ids(location: Location, name: str) -> set[str]:
    """The ids of the accepted runs of one name."""
    if (rows := _ACCEPTED.read(location)) is None:
        return set()
    return {row.run_id for row in rows.where(F.col("name") == F.lit(name)).collect()}


NO_RESULT = "The attempt has started and has no result: it is still running, or was killed."
INCOMPLETE = "Incomplete"
"""In place of an error's class, for an attempt that failed after it had stored its run."""

_ATTEMPTS = LogTable(
    "attempts",
    "name string, run_date date, started_at timestamp, recspark_version string, attempt string",
    added=("attempt",),
)
_FAILED = LogTable(
    "failed_runs",
    "name string, run_date date, failed_at timestamp, error string, message string, "
    "recspark_version string",
)


def record_start(location: Location, key: RunKey, attempt: str | None = None) -> None:
    """Record that an attempt has started, so that an older run of its date no longer stands."""
    row = key.name, str(key.run_date), _now(), recspark.__version__, attempt
    _ATTEMPTS.add(location, [row])


def attempts_from(location: Location, key: RunKey) -> list[Row]:
    """The rows of `attempts` for a key's date and for later ones, in the order of their starts."""
    if (rows := _ATTEMPTS.read(location)) is None:
        return []
    chosen = (F.col("name") == F.lit(key.name)) & F.expr(f"run_date >= DATE '{key.run_date}'")
    return rows.where(chosen).coalesce(1).sortWithinPartitions("started_at").collect()


def record_failure(location: Location, key: RunKey, error: str, message: str) -> None:
    """Record an attempt's error. A location with tables that recspark did not make is refused."""
    check_output(location)
    _FAILED.add(location, [_failure(key, error, message)])


def record_problems(location: Location, key: RunKey, problems: Sequence[str]) -> None:
    """Record what an attempt failed at after it had stored its run, such as writing the report."""
    _FAILED.add(location, [_failure(key, INCOMPLETE, " ".join(["The run is stored.", *problems]))])


def _failure(key: RunKey, error: str, message: str) -> tuple[str, ...]:
    return key.name, str(key.run_date), _now(), error, message, recspark.__version__


def create_failures(location: Location) -> None:
    """Create an empty `failed_runs` if there is none, so that a dashboard can query it."""
    if location.read(_FAILED.table) is None:
        _FAILED.add(location, [])


def failures(location: Location, name: str | None, where: str = "true") -> DataFrame:
    """The failed and the unfinished attempts of a name, or of all, oldest first.

    `where` is a condition on `run_date`, in SQL. An unfinished one has its start as `failed_at`.
    """
    chosen = F.expr(where)
    if name is not None:
        chosen &= F.col("name") == F.lit(name)
    empty = small_frame(location.spark, [], _FAILED.schema)
    stored = _FAILED.read(location)
    failed = empty if stored is None else stored.where(chosen).select(*empty.columns)
    if (attempts := _ATTEMPTS.read(location)) is not None:
        ends = failed.select("name", "run_date", "failed_at")
        if (runs := location.read("runs")) is not None:
            ends = ends.union(runs.where(chosen).select("name", "run_date", "finished_at"))
        failed = failed.union(_unfinished(attempts.where(chosen), ends))
    # As text, a time is the same in the driver's zone and the session's.
    times = F.date_format("failed_at", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")
    rows = failed.withColumn("at", times).coalesce(1).sortWithinPartitions("run_date", "failed_at")
    return small_frame(location.spark, map(_redacted, rows.collect()), _FAILED.schema)


def _unfinished(attempts: DataFrame, ends: DataFrame) -> DataFrame:
    """The attempts that no later run or error of their date has ended, as rows of `failed_runs`."""
    ends = ends.toDF("ended_name", "ended_date", "ended_at")
    has_ended = F.expr("name = ended_name AND run_date = ended_date AND ended_at >= started_at")
    return attempts.join(ends, has_ended, "anti").select(
        "name", "run_date", "started_at", F.lit(UNFINISHED), F.lit(NO_RESULT), "recspark_version"
    )


def _redacted(row: Row) -> tuple[str, ...]:
    """A row of `failed_runs` without the secrets that an earlier release may have stored."""
    message = hide_secrets(row.message)
    return row.name, str(row.run_date), row.at, row.error, message, row.recspark_version


def _now() -> str:
    return datetime.now(timezone.utc).isoformat()
