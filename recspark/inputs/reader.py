"""Open one input: a catalog table, Delta, or plain files, for the named partitions only."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.parquet import read_parquet
from recspark.inputs.settings import Input
from recspark.inputs.sources import Source, column, folded
from recspark.inputs.text import read_csv, read_json
from recspark.spark.errors import SPARK_ERRORS, condition, needing_delta, without_trace
from recspark.spark.sql import absolute, delta_path, dotted, literal_path, text
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, MissingInputError


@dataclass(frozen=True)
class Opened:
    """An input, and the Delta version at which it is pinned if it has versions."""

    source: Source
    version: int | None


def open_input(
    spark: SparkSession, spec: Input, role: str, columns: Columns, *, may_be_empty: bool = False
) -> Opened:
    """Open an input and make sure that it has rows."""
    label = f"{role} ({spec.table or spec.path})"
    try:
        with needing_delta():
            if spec.format in (None, "delta"):
                frame, version = _read_table(spark, spec)
            else:
                frame, version = _read_files(spark, spec, label, columns), None
            source = _in_partition(Source(frame, label, columns, spec.decimal), spec)
            source = _with_lists(source, spec)
            if not may_be_empty and source.frame.isEmpty():
                raise _empty(label, spec)
    except SPARK_ERRORS as error:
        if condition(error) in ("PATH_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND"):
            raise MissingInputError(f"{label} does not exist.") from error
        raise InputError(f"{label} cannot be read: {without_trace(error)}") from error
    return Opened(source, version)


def _with_lists(source: Source, spec: Input) -> Source:
    """The columns named in `lists`, split at their separators."""
    for name, separator in spec.lists.items():
        field = source.named(name, "named in lists")
        parts = F.split(column(field).cast("string"), re.escape(separator))
        source = source.having(source.frame.withColumn(field.name, F.transform(parts, _trimmed)))
    return source


def _trimmed(text: Column) -> Column:
    return F.trim(text)


def _read_table(spark: SparkSession, spec: Input) -> tuple[DataFrame, int | None]:
    """A table, pinned to one version if it is Delta, so that every pass sees the same rows."""
    path = absolute(spec.path) if spec.path else None
    name = delta_path(path) if path else dotted(spec.table or "")

    def load(**options: str) -> DataFrame:
        reader = spark.read.options(**spec.options, **options)
        return reader.format("delta").load(path) if path else reader.table(name)

    latest = load()
    _ = latest.schema
    version = spec.version
    if version is None:
        try:
            version = spark.sql(f"DESCRIBE HISTORY {name} LIMIT 1").collect()[0].version
        except AnalysisException:
            if path:
                raise
            return latest, None
    return load(versionAsOf=str(version)), version


def _read_files(spark: SparkSession, spec: Input, label: str, columns: Columns) -> DataFrame:
    root = absolute(spec.path or "")
    paths, options = [root], dict(spec.options)
    if spec.partition and (folders := _partition_folders(spark, root, spec, label, columns)):
        paths, options = folders, {"basePath": root, **options}
    if spec.format == "parquet":
        return read_parquet(spark, paths, options, label)
    read = read_csv if spec.format == "csv" else read_json
    return read(spark, paths, options, label, columns)


def _partition_folders(
    spark: SparkSession, root: str, spec: Input, label: str, columns: Columns
) -> list[str]:
    """The folders of the named partitions, so that not even the schema comes from another one."""
    fields = spark.read.format("binaryFile").load(root).schema.fields
    own, levels = fields[:4], [T.StructField(level.name, T.StringType()) for level in fields[4:]]
    names = {folded(level.name) for level in levels}
    named = {key: value for key, value in spec.partition.items() if folded(key) in names}
    if not named:
        return []
    # As text: left to infer, Spark takes the folders v=1.1 and v=1.10 for one.
    as_text = spark.read.format("binaryFile").schema(T.StructType(own + levels))
    files = Source(as_text.load(root), label, columns)
    chosen = _in_partition(files, spec.model_copy(update={"partition": named})).frame
    folders = chosen.select(F.regexp_replace("_metadata.file_path", "/[^/]*$", "")).distinct()
    found = [literal_path(unquote(row[0])) for row in folders.collect()]
    if not found:
        raise _empty(label, spec)
    return found


def _in_partition(source: Source, spec: Input) -> Source:
    """The rows of the named partitions. Values become the column's type, so that Spark prunes."""
    frame = source.frame
    for name, given in spec.partition.items():
        field = source.named(name, "named in partition")
        values = [given] if isinstance(given, str) else given
        kind = field.dataType.simpleString()
        literals = [
            F.lit(value)
            if isinstance(field.dataType, T.StringType)
            else F.expr(f"try_cast({text(value)} AS {kind})")
            for value in values
        ]
        if len(values) > 1:
            for value, literal in zip(values, literals, strict=True):
                if frame.where(column(field) == literal).isEmpty():
                    one = {**spec.partition, name: value}
                    raise _empty(source.label, spec.model_copy(update={"partition": one}))
        frame = frame.where(column(field).isin(*literals))
    return source.having(frame)


def _empty(label: str, spec: Input) -> InputError:
    partition = ", ".join(f"{name}={value}" for name, value in spec.partition.items())
    where = f" in the partition {partition}" if partition else ""
    return InputError(f"{label} has no rows{where}.")
