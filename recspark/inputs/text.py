"""Read CSV and JSON Lines so that no value is changed, nulled or dropped without a word."""

import csv
import json
from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import column, folded
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError

_BROKEN = "_recspark_broken_row"
_SEPARATORS = ",;\t|"
_UNDECODED = "[\ufffd\\x00]"
_STRICT = {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": _BROKEN}


def read_csv(
    spark: SparkSession, paths: list[str], options: Mapping[str, str], label: str, columns: Columns
) -> DataFrame:
    """Every column as text, so that `007` stays `007`. Later stages parse what they use."""
    given = {key.casefold(): value for key, value in options.items()}
    settings = {
        "header": "true",
        "escape": '"',
        "enforceSchema": "false",
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
    }
    settings = {key: value for key, value in settings.items() if key.casefold() not in given}
    separator = given.get("sep", given.get("delimiter"))
    found, lines = _header(
        spark, paths, given, label, columns, [separator] if separator else _SEPARATORS
    )
    if not separator:
        settings["sep"] = found
    reader = spark.read.options(**settings, **options).options(**_STRICT)
    # Spark can neither skip a title, nor check a header in which a column has no name.
    by_hand = bool(lines) and (len(lines) > 1 or "" in map(str.strip, _fields(lines[0], found)))
    schema = _named_by(lines, found, label) if by_hand else reader.csv(paths).schema
    reader = reader.schema(T.StructType([*schema, T.StructField(_BROKEN, T.StringType())]))
    rows = _below(reader.csv(paths, header=False), lines, label) if by_hand else reader.csv(paths)

    values = [column(field).cast("string") for field in schema]
    # Spark only counts a row's fields when the query reads all of them.
    line = F.concat_ws("", *values)
    _refuse_broken(
        rows.where(line != ""),
        line,
        label,
        "does not have one field for each column. Check its quotes and separators, also at its "
        "end; if fields hold line breaks, set options.multiLine to true",
    )
    return rows.drop(_BROKEN).where(line != "")


def read_json(
    spark: SparkSession, paths: list[str], options: Mapping[str, str], label: str, columns: Columns
) -> DataFrame:
    """One JSON object a line."""
    rows = spark.read.options(**options).options(**_STRICT).json(paths)
    if _BROKEN in rows.columns:
        lines = spark.read.text(paths).select(F.col("value").alias(_BROKEN))
        example = lines.where(f"trim({_BROKEN}) != '' AND json_object_keys({_BROKEN}) IS NULL")
        first = example.first()
        shown = f" such as {first[0][:200]!r}" if first else ""
        raise InputError(
            f"{label} has lines that are not JSON objects{shown}. It must be UTF-8 with one object "
            "a line; for one document over many lines, set options.multiLine to true."
        )
    return rows


def _header(
    spark: SparkSession,
    paths: list[str],
    options: Mapping[str, str],
    label: str,
    columns: Columns,
    separators: Sequence[str],
) -> tuple[str, list[str]]:
    """The separator under which a line names the user or the item column, and the lines to it."""
    passed = {key: options[key] for key in ("encoding", "charset", "linesep") if key in options}
    whole_lines = spark.read.schema("line string").options(sep="\x1f", quote="", **passed)
    lines = [row.line for row in whole_lines.csv(paths).limit(20).collect() if row.line]
    if lines and ("\x00" in lines[0] or "\ufffd" in lines[0]):
        raise _not_decoded(label, lines[0])
    wanted = {folded(columns.user), folded(columns.item)}
    for number, line in enumerate(lines if "comment" not in options else []):
        for separator in (mark for mark in separators if len(mark) == 1):
            if wanted & set(map(folded, _fields(line, separator))):
                return separator, lines[: number + 1]
    return max(separators, key="".join(lines).count), []


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _named_by(lines: Sequence[str], separator: str, label: str) -> T.StructType:
    """The columns of the last line. Those above it must be titles, and no rows of data."""
    names = [name.strip() for name in _fields(lines[-1], separator)]
    for title in lines[:-1]:
        if sum(map(bool, _fields(title, separator))) >= sum(map(bool, names)):
            raise InputError(
                f"{label} has {title[:200]!r} above its header, which may be a row of data. Remove "
                "it, or move it below the header."
            )
    return T.StructType(
        [T.StructField(name or f"_c{i}", T.StringType()) for i, name in enumerate(names)]
    )


def _below(rows: DataFrame, lines: Sequence[str], label: str) -> DataFrame:
    """The rows without the titles and the header."""
    if len(rows.inputFiles()) > 1:
        raise InputError(
            f"{label} is several files, and one starts with {lines[0][:200]!r}. Each must start "
            "with a header that names every column."
        )
    values = F.to_json(F.struct(*map(column, rows.schema.fields[:-1])))
    first = [row[0] for row in rows.select(values).take(len(lines) + 20)]
    header = next((i for i, row in enumerate(first) if _repeats_names(json.loads(row))), None)
    if header is None:
        raise InputError(f"{label} has {lines[0][:200]!r} above its header. Remove the titles.")
    return rows.where(~values.isin(first[: header + 1]))


def _repeats_names(row: Mapping[str, str]) -> bool:
    return any(name == value.strip() for name, value in row.items())


def _refuse_broken(rows: DataFrame, line: Column, label: str, reason: str) -> None:
    broken, undecoded = F.col(_BROKEN), line.rlike(_UNDECODED)
    example = rows.where(broken.isNotNull() | undecoded).select(broken, line, undecoded).first()
    if example and example[2]:
        raise _not_decoded(label, example[1])
    if example:
        raise InputError(f"{label}: the line {example[0][:200]!r} {reason}.")


def _not_decoded(label: str, line: str) -> InputError:
    return InputError(
        f"{label} has text that does not decode, in {line[:200]!r}. Save it as UTF-8, "
        "or set options.encoding."
    )
