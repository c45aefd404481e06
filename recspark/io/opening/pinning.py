"""Read a table at one version, so that every pass of a run sees the same rows."""

from contextlib import suppress
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from recspark.io.input import Input
from recspark.spark.errors import SPARK_ERRORS, is_lasting, latest_version_in
from recspark.spark.paths import absolute
from recspark.spark.sql import delta_path, dotted, text
from recspark.spec.errors import InputError


class Pinned(NamedTuple):
    """A table's rows, and their Delta version or Iceberg snapshot. A view has neither."""

    rows: DataFrame
    version: int | None


def read_pinned(spark: SparkSession, spec: Input) -> Pinned:
    """The table at the version that the input names, or else at its latest."""
    path = absolute(spark, spec.path) if spec.path else None
    name = delta_path(path) if path else dotted(spec.table or "")
    options = {key.casefold(): value for key, value in spec.options.items()}
    version = int(options.pop("versionasof")) if "versionasof" in options else spec.version
    time = options.pop("timestampasof", None)

    def load(**more: object) -> DataFrame:
        reader = spark.read.options(**options, **{key: str(each) for key, each in more.items()})
        rows = reader.format("delta").load(path) if path else reader.table(name)
        _ = rows.schema  # Spark Connect looks for the table only now.
        return rows

    if not spec.pins:
        # Delta refuses a version that is yet to come by naming its latest. That takes no Spark
        # job, and a fraction of the time of DESCRIBE HISTORY, which remains for other platforms.
        try:
            load(versionasof=2**62)
        except SPARK_ERRORS as error:
            if (latest := latest_version_in(error)) is not None:
                return Pinned(load(versionasof=latest), latest)
    try:
        commits = spark.sql(f"DESCRIBE HISTORY {name} {'' if time else 'LIMIT 1'}")
    except AnalysisException as error:
        rows = load()  # If the table or Delta itself is missing, this error says so.
        if path or not is_lasting(error):
            raise
        return _other_than_delta(rows, name, version, time, has_options=bool(options))
    if time is not None:
        at_time = load(timestampasof=time)  # Delta refuses a time outside the table's history.
        earlier = commits.where(f"timestamp <= try_cast({text(time)} AS timestamp)")
        if (version := earlier.selectExpr("max(version)").collect()[0][0]) is None:
            return Pinned(at_time, None)
    elif version is None:
        version = commits.collect()[0].version
    return Pinned(load(versionasof=version), version)


def _other_than_delta(
    latest: DataFrame, name: str, version: int | None, time: str | None, *, has_options: bool
) -> Pinned:
    """Pin a table of another format, in SQL, since Spark 3.5 ignores the reader's options."""
    spark = latest.sparkSession
    if has_options and (version is not None or time is not None):
        raise InputError(f"{name} is no Delta table, and takes either a version or other options.")
    if version is not None:
        return Pinned(spark.sql(f"SELECT * FROM {name} VERSION AS OF {version}"), version)
    if time is not None:
        return Pinned(spark.sql(f"SELECT * FROM {name} TIMESTAMP AS OF {text(time)}"), None)
    # Options may name an Iceberg branch or tag, which the current snapshot would override.
    if not has_options and (snapshot := _iceberg_snapshot(spark, name)) is not None:
        rows = spark.sql(f"SELECT * FROM {name} VERSION AS OF {snapshot}")
        # A snapshot has the columns of its time, which may have been renamed since.
        if rows.schema == latest.schema:
            return Pinned(rows, snapshot)
    return Pinned(latest, None)


def _iceberg_snapshot(spark: SparkSession, name: str) -> int | None:
    """The current snapshot's id, if this is an Iceberg table that has one."""
    with suppress(AnalysisException):
        for key, value in spark.sql(f"SHOW TBLPROPERTIES {name}").collect():
            if key == "current-snapshot-id" and value.isdecimal():
                return int(value)
    return None
