"""Open one input: a catalog table, Delta, or plain files, for the named partitions only."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.files import Files, as_pattern, list_files, refuse_bad_names
from recspark.io.input import HeldTable, Input
from recspark.io.opening.delta_folders import refuse_part_of_delta
from recspark.io.opening.parquet import incomplete_columns, read_parquet
from recspark.io.opening.pinning import read_pinned
from recspark.io.opening.row_groups import ParquetFiles
from recspark.io.opening.task_files import delta_files, parquet_files
from recspark.io.sources import Source, column, column_key, quoted_error
from recspark.io.text.csv_files import read_csv
from recspark.io.text.json_files import read_json
from recspark.io.text.lists import with_lists
from recspark.spark.errors import (
    KEEPING_VERSIONS,
    SPARK_ERRORS,
    error_class,
    is_lasting,
    is_lost_version,
    needing_delta,
)
from recspark.spark.paths import absolute, exists
from recspark.spark.sql import literal_path, text
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, MissingInputError, RecsparkError, SetupError

_ENCODING_REFUSED = re.compile(
    "(?i)charset|UnsupportedEncoding|encoding must not|lineSep option must"
)


@dataclass(frozen=True)
class Opened:
    """An input, and the Delta version or Iceberg snapshot at which it is pinned, if any."""

    source: Source
    version: int | None


def open_input(
    spark: SparkSession, spec: Input, role: str, columns: Columns, *, may_be_empty: bool = False
) -> Opened:
    """Open an input and make sure that it has rows."""
    label = f"{role} ({spec.table or spec.path})"
    if isinstance(spec, HeldTable):
        return Opened(Source(spec.rows, label, columns), None)
    try:
        with needing_delta():
            if spec.format in (None, "delta") or _is_delta(spark, spec):
                frame, version = read_pinned(spark, spec)
                source = _in_partition(Source(frame, label, columns), spec)
                if spec.path and version is not None:
                    files = delta_files(source.frame, spec, absolute(spark, spec.path))
                    source = replace(source, stored=files)
            else:
                source = _read_files(spark, spec, role, label, columns)
                version = None
            source = replace(source, decimal=spec.decimal, null_ids=spec.null_ids)
            constant = [name for name, given in spec.partition.items() if isinstance(given, str)]
            source = replace(source, constant=constant)
            for name, separator in spec.lists.items():
                source = with_lists(source, name, separator)
            if spec.pins:
                _open_every_file(source.frame)
            if not (may_be_empty or _has_rows(source, version)):
                raise _no_rows_error(label, spec)
    except SPARK_ERRORS as error:
        raise _opening_error(error, spec, label) from error
    return Opened(source, version)


def _opening_error(error: Exception, spec: Input, label: str) -> RecsparkError:
    """An `InputError` tells a scheduler not to retry, so it is only for what cannot pass."""
    if error_class(error) in ("PATH_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND"):
        return MissingInputError(f"{label} does not exist.")
    if spec.pins and is_lost_version(error):
        return InputError(
            f"{label}: the version that {spec.pins[0]} names can no longer be read, since VACUUM "
            f"or Delta's cleanup of its log removes old versions. Name a later one, or remove "
            f"{spec.pins[0]} to read the latest. {KEEPING_VERSIONS}"
        )
    if is_lasting(error):
        return InputError(f"{label} cannot be read: {quoted_error(error)}")
    return SetupError(f"{label} could not be opened, and a retry may help: {quoted_error(error)}")


def _open_every_file(rows: DataFrame) -> None:
    """Fail now if an old version has lost any file. No column is read."""
    # Delta would answer a plain count from its log.
    rows.select(F.spark_partition_id().alias("task")).agg(F.max("task")).collect()


def _has_rows(source: Source, version: int | None) -> bool:
    """Parquet's footers spare a query. For Delta, it shows that Spark may read the files."""
    stored = source.stored
    is_known = version is None and isinstance(stored, ParquetFiles) and stored.has_rows
    return is_known or not source.frame.isEmpty()


def _is_delta(spark: SparkSession, spec: Input) -> bool:
    """Whether a "Parquet" folder is a Delta table, whose files still hold its deleted rows."""
    log = f"{spec.path}/_delta_log"
    return spec.format == "parquet" and exists(spark, absolute(spark, log))


def _read_files(
    spark: SparkSession, spec: Input, role: str, label: str, columns: Columns
) -> Source:
    if spec.pins:
        raise InputError(
            f"{label} is no Delta table, and so has no versions. Remove {spec.pins[0]}."
        )
    kind = "json" if spec.format == "jsonl" else str(spec.format)
    files, found = _find_files(spark, spec, kind, label, columns)
    try:
        if kind == "parquet":
            source = Source(read_parquet(files), label, columns)
            rows = _in_partition(source, spec).frame
            stored = parquet_files(rows, spec)
            incomplete: Mapping[str, str] = {}
            if len(found) > 1 and not (stored and stored.is_uniform):
                is_attributes = role in ("users", "items")
                incomplete = incomplete_columns(source, files, found, attributes=is_attributes)
            return replace(source, frame=rows, stored=stored, incomplete=incomplete)
        if kind == "csv":
            return _in_partition(read_csv(files, found, columns, spec.names), spec)
        return _in_partition(read_json(files, columns), spec)
    except SPARK_ERRORS as error:
        if not _ENCODING_REFUSED.search(str(error)):
            raise
        raise InputError(
            f"{label}: Spark does not take the encoding {files.encoding!r} for this file. Save the "
            "file as UTF-8, or name ISO-8859-1 or UTF-16 if it is that. For a code page such as "
            "windows-1252, Spark 4 needs the setting spark.sql.legacy.javaCharsets: true."
        ) from error


def _find_files(
    spark: SparkSession, spec: Input, kind: str, label: str, columns: Columns
) -> tuple[Files, list[str]]:
    """The paths to give to Spark's reader, and the single files that they stand for."""
    options = {key.casefold(): value for key, value in spec.options.items()}
    root = absolute(spark, spec.path or "")
    pattern = as_pattern(spark, root)
    files = Files(spark, [pattern], options, label)
    folders = _partition_folders(spark, pattern, spec, label, columns) if spec.partition else []
    if folders:
        files = files.only(folders)
    if "pathglobfilter" not in options:
        for folder in map(unquote, folders) if folders else [root]:
            refuse_bad_names(folder, kind, label)
    found = list_files(files, kind)
    if not found:
        raise InputError(
            f"{label} has no rows: it has no file, or only such as Spark skips, whose names start "
            "with _ or a dot."
        )
    if kind == "parquet":
        refuse_part_of_delta(spark, pattern, found, label)
    if pattern == literal_path(root) and (folders or len(found) > 1):
        # The base path keeps the partition columns when only some files or folders are read.
        files = files.with_defaults(basepath=root)
    return files, found


def _partition_folders(
    spark: SparkSession, root: str, spec: Input, label: str, columns: Columns
) -> list[str]:
    """The folders of the named partitions, so that not even the schema comes from another one."""
    fields = spark.read.format("binaryFile").load(root).schema.fields
    # binaryFile has four columns of its own. Any others come from partition folders.
    own = fields[:4]
    levels = [T.StructField(level.name, T.StringType()) for level in fields[4:]]
    names = {column_key(level.name) for level in levels}
    named = {key: value for key, value in spec.partition.items() if column_key(key) in names}
    if not named:
        return []
    # As text: left to infer, Spark takes the folders v=1.1 and v=1.10 for one.
    as_text = spark.read.format("binaryFile").schema(T.StructType(own + levels))
    files = Source(as_text.load(root), label, columns)
    chosen = _in_partition(files, spec.model_copy(update={"partition": named})).frame
    folders = chosen.select(F.regexp_replace("_metadata.file_path", "/[^/]*$", "")).distinct()
    found = [row[0] for row in folders.collect()]
    if not found:
        raise _no_rows_error(label, spec)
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
                    raise _no_rows_error(source.label, spec.model_copy(update={"partition": one}))
        frame = frame.where(column(field).isin(*literals))
    return source.with_frame(frame)


def _no_rows_error(label: str, spec: Input) -> InputError:
    partition = ", ".join(f"{name}={value}" for name, value in spec.partition.items())
    where = f" in the partition {partition}" if partition else ""
    return InputError(f"{label} has no rows{where}.")
