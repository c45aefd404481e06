"""Read Parquet, also with the nanosecond times that pandas writes and Spark has no type for."""

import io
from collections.abc import Sequence
from functools import reduce
from operator import or_
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.files import Files, list_for_message
from recspark.io.opening.row_groups import ParquetFiles
from recspark.io.sources import Source, column, column_key, lacking_in
from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.settings import setting
from recspark.spark.sql import literal_path, quoted
from recspark.spec.errors import InputError

NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
"""Lets Spark read nanosecond times. It must stay set while such rows are in use."""
_FOOTER_BYTES = 16 * 2**20


def incomplete_columns(
    source: Source, files: Files, found: Sequence[str], *, attributes: bool
) -> dict[str, str]:
    """The used columns that only some of an input's files have, as in `Source.incomplete`.

    Args:
        source: The input.
        files: The paths and the reader's options.
        found: The single files that those paths stand for.
        attributes: Whether this is a table of users or items, of which any column may be used.
    """
    if files.is_set("mergeschema"):
        return {}
    rows, columns = source.frame, source.columns
    # Spark takes the columns of one file for those of all.
    roles = [name for name in vars(columns).values() if name]
    used = set(map(column_key, rows.columns if attributes else [*roles, "bias"]))
    used -= {column_key(columns.user), column_key(columns.item)}
    found = sorted(found)
    raw_rows = files.reader().parquet(*files.paths)
    odd_files = _file_with_more_columns(files, found, raw_rows.columns)
    odd_files += _files_with_empty_columns(raw_rows, used)
    compared = [found[0], *odd_files] if odd_files else []
    columns_by_file = {list_for_message([file]): _columns_in(files, [file]) for file in compared}
    return lacking_in(columns_by_file)


def _columns_in(files: Files, chosen: Sequence[str]) -> list[str]:
    """The columns that any of the chosen files has."""
    subset = files.only(chosen)
    try:
        return subset.reader(mergeSchema="true").parquet(*subset.paths).columns
    except SPARK_ERRORS:  # A column's types differ, which may do no harm.
        if len(chosen) == 1:
            raise
        middle = len(chosen) // 2
        return _columns_in(files, chosen[:middle]) + _columns_in(files, chosen[middle:])


def _file_with_more_columns(files: Files, found: Sequence[str], known: Sequence[str]) -> list[str]:
    """One file with a column beyond the `known` ones, found by bisection, or none."""

    def has_more(chosen: Sequence[str]) -> bool:
        return bool(set(map(column_key, _columns_in(files, chosen))) - set(map(column_key, known)))

    if not has_more(found):
        return []
    while len(found) > 1:
        middle = len(found) // 2
        found = found[:middle] if has_more(found[:middle]) else found[middle:]
    return list(found)


def _files_with_empty_columns(rows: DataFrame, used: set[str]) -> list[str]:
    """For each used column, one file in which it is all null, as it is if the file lacks it."""
    values = [
        column(field)
        for field in rows.schema
        if isinstance(field.dataType, T.AtomicType) and column_key(field.name) in used
    ]
    # Parquet counts each column's nulls, so a search for them skips the files that have none.
    if not values or rows.where(reduce(or_, (value.isNull() for value in values))).isEmpty():
        return []
    filled = [F.count(value).alias(f"n{i}") for i, value in enumerate(values)]
    counts = rows.groupBy(F.col("_metadata.file_path").alias("file")).agg(*filled)
    empty = counts.selectExpr(*(f"min(if(n{i} = 0, file, NULL))" for i in range(len(values))))
    return [file for file in empty.collect()[0] if file]


def read_parquet(files: Files) -> DataFrame:
    """The rows, with any nanosecond times cut to microseconds."""
    spark = files.spark
    try:
        rows = files.reader().parquet(*files.paths)
        _ = rows.schema
    except SPARK_ERRORS as error:
        if "NANOS" not in str(error):
            raise
        _allow_nanoseconds(spark, files.label)
        rows = files.reader().parquet(*files.paths)
    if setting(spark, NANOS_AS_LONG) != "true":
        return rows
    found = rows.inputFiles()
    if not found or "bigint" not in dict(rows.dtypes).values():
        return rows
    # Spark now shows them as plain integers. Only the file tells which columns are times.
    for field in _schema_of(rows, found[0]):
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


def _schema_of(rows: DataFrame, file: str) -> pa.Schema:
    """The schema in the footer of one of the rows' files."""
    for footer in ParquetFiles(rows, [file]).footers:
        return footer.schema
    # Where only Spark reaches the storage, an executor loads the file and sends its last bytes.
    content = rows.sparkSession.read.format("binaryFile").load(literal_path(unquote(file)))
    (tail,) = content.selectExpr(
        f"substring(content, -least(length(content), {_FOOTER_BYTES}))"
    ).collect()[0]
    return pq.read_schema(io.BytesIO(tail))
