"""Read Parquet, also with the nanosecond times that pandas writes and Spark has no type for."""

import io
from collections.abc import Mapping
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.sql import literal_path, quoted
from recspark.spec.errors import InputError

_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
_FOOTER_BYTES = 16 * 2**20


def read_parquet(
    spark: SparkSession, paths: list[str], options: Mapping[str, str], label: str
) -> DataFrame:
    """The rows, with nanosecond times cut to microseconds."""
    reader = spark.read.options(**options)
    try:
        rows = reader.parquet(*paths)
        _ = rows.schema
    except SPARK_ERRORS as error:
        if "NANOS" not in str(error):
            raise
        _allow_nanoseconds(spark, label)
        rows = reader.parquet(*paths)
    if not _nanoseconds_allowed(spark) or not (files := rows.inputFiles()):
        return rows
    # Spark now shows them as plain integers. Only the file tells which columns are times.
    for field in _schema_of(spark, literal_path(unquote(files[0]))):
        is_long = dict(rows.dtypes).get(field.name) == "bigint"
        if is_long and pa.types.is_timestamp(field.type):
            micros = "({0} - pmod({0}, 1000)) div 1000".format(quoted(field.name))
            since = f"make_dt_interval(0, 0, 0, CAST({micros} AS decimal(20)) / 1000000)"
            naive = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + {since}"
            times = f"timestamp_micros({micros})" if field.type.tz else naive
            rows = rows.withColumn(field.name, F.expr(times))
    return rows


def _allow_nanoseconds(spark: SparkSession, label: str) -> None:
    try:
        spark.conf.set(_AS_LONG, "true")
    except SPARK_ERRORS as error:
        raise InputError(
            f"{label} has times in nanoseconds, which this Spark cannot read. In pandas, save it "
            "with to_parquet(coerce_timestamps='us', allow_truncated_timestamps=True)."
        ) from error


def _nanoseconds_allowed(spark: SparkSession) -> bool:
    try:
        return spark.conf.get(_AS_LONG, "false") == "true"
    except PySparkException:
        return False


def _schema_of(spark: SparkSession, file: str) -> pa.Schema:
    """From the file's last bytes, which Spark fetches from whatever storage it is on."""
    content = spark.read.format("binaryFile").load(file)
    (tail,) = content.selectExpr(
        f"substring(content, -least(length(content), {_FOOTER_BYTES}))"
    ).collect()[0]
    return pq.read_schema(io.BytesIO(tail))
