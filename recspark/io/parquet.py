"""Read Parquet, also with the nanosecond times that pandas writes and Spark has no type for."""

import io
from collections.abc import Sequence
from functools import reduce
from operator import or_
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.files import Files, named
from recspark.io.sources import Source, column, folded, lacking_in
from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.sql import literal_path, quoted
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError

NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
"""Such rows can be read only while it is set, so the commands put it back when they end."""
_FOOTER_BYTES = 16 * 2**20


def read_parquet(
    files: Files, found: Sequence[str], columns: Columns, *, attributes: bool
) -> Source:
    """The rows of the files that `found` lists. With `attributes`, any column may be used."""
    rows, parts = _rows(files), {}
    if len(found) > 1 and not files.is_set("mergeschema"):
        roles = [name for name in vars(columns).values() if name]
        used = set(map(folded, rows.columns if attributes else [*roles, "bias"]))
        used -= {folded(columns.user), folded(columns.item)}
        parts = _differing_parts(files, sorted(found), used)
    return Source(rows, files.label, columns, incomplete=lacking_in(parts))


def _differing_parts(files: Files, found: Sequence[str], used: set[str]) -> dict[str, list[str]]:
    """The columns of some files that differ. Spark takes one file's columns for all."""

    def columns_of(some: Sequence[str]) -> list[str]:
        try:
            return (
                files.only(some).reader(mergeSchema="true").parquet(*files.only(some).paths).columns
            )
        except SPARK_ERRORS:  # A column's types differ, which may do no harm.
            if len(some) == 1:
                raise
            return columns_of(some[: len(some) // 2]) + columns_of(some[len(some) // 2 :])

    rows = files.reader().parquet(*files.paths)
    known, suspects = set(map(folded, rows.columns)), [found[0]]
    some = found
    if set(map(folded, columns_of(found))) - known:
        while len(some) > 1:
            half = some[: len(some) // 2]
            some = half if set(map(folded, columns_of(half))) - known else some[len(half) :]
        suspects += some

    # Parquet counts each column's nulls, so a search for them skips the files that have none.
    plain = [f for f in rows.schema if isinstance(f.dataType, T.AtomicType)]
    plain = [field for field in plain if folded(field.name) in used]
    if plain and not rows.where(reduce(or_, (column(f).isNull() for f in plain))).isEmpty():
        filled = [F.count(column(field)).alias(f"n{i}") for i, field in enumerate(plain)]
        counts = rows.groupBy(F.col("_metadata.file_path").alias("file")).agg(*filled)
        empty = counts.selectExpr(*(f"min(if(n{i} = 0, file, NULL))" for i in range(len(plain))))
        suspects += filter(None, empty.collect()[0])
    return {named([file]): columns_of([file]) for file in suspects} if len(suspects) > 1 else {}


def _rows(files: Files) -> DataFrame:
    """With nanosecond times cut to microseconds."""
    spark, reader, paths, label = files.spark, files.reader(), files.paths, files.label
    try:
        rows = reader.parquet(*paths)
        _ = rows.schema
    except SPARK_ERRORS as error:
        if "NANOS" not in str(error):
            raise
        _allow_nanoseconds(spark, label)
        rows = reader.parquet(*paths)
    if not _nanoseconds_allowed(spark) or not (found := rows.inputFiles()):
        return rows
    # Spark now shows them as plain integers. Only the file tells which columns are times.
    for field in _schema_of(spark, literal_path(unquote(found[0]))):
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
        spark.conf.set(NANOS_AS_LONG, "true")
    except SPARK_ERRORS as error:
        raise InputError(
            f"{label} has times in nanoseconds, which this Spark cannot read. In pandas, save it "
            "with to_parquet(coerce_timestamps='us', allow_truncated_timestamps=True)."
        ) from error


def _nanoseconds_allowed(spark: SparkSession) -> bool:
    try:
        return spark.conf.get(NANOS_AS_LONG, "false") == "true"
    except PySparkException:
        return False


def _schema_of(spark: SparkSession, file: str) -> pa.Schema:
    """From the file's last bytes, which Spark fetches from whatever storage it is on."""
    content = spark.read.format("binaryFile").load(file)
    (tail,) = content.selectExpr(
        f"substring(content, -least(length(content), {_FOOTER_BYTES}))"
    ).collect()[0]
    return pq.read_schema(io.BytesIO(tail))
