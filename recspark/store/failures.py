"""Record the job's attempts that stored no run, in tables apart from `runs`.

`attempts` gets a row when one starts, and `failed_runs` when it ends in an error. A driver that is
killed leaves only the first.
"""

from datetime import datetime, timezone

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

import recspark
from recspark.spark.frames import small_frame
from recspark.spark.redaction import hide_secrets
from recspark.spec.tables import UNFINISHED
from recspark.store.location import Location
from recspark.store.logs import LogTable
from recspark.store.tables import RunKey
from recspark.store.writer import check_output

NO_RESULT = "The attempt has started and has no result: it is still running, or was killed."

_ATTEMPTS = LogTable(
    "attempts", "name string, run_date date, started_at timestamp, recspark_version string"
)
_FAILED = LogTable(
    "failed_runs",
    "name string, run_date date, failed_at timestamp, error string, message string, "
    "recspark_version string",
)


def record_start(location: Location, key: RunKey) -> None:
    """Record that an attempt has started, so that an older run of its date no longer stands."""
    _ATTEMPTS.add(location, [(key.name, str(key.run_date), _now(), recspark.__version__)])


def record_failure(location: Location, key: RunKey, error: str, message: str) -> None:
    """Record an attempt's error. A location with tables that recspark did not make is refused."""
    check_output(location)
    row = key.name, str(key.run_date), _now(), error, message, recspark.__version__
    _FAILED.add(location, [row])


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
