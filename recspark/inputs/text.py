"""Read CSV and JSON Lines so that no value is changed, nulled or dropped without a word."""

import csv
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.columns import Columns
from recspark.errors import InputError
from recspark.sources import column, folded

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
    if not given.keys() & {"sep", "delimiter"}:
        settings["sep"] = _separator(spark, paths, given, label, columns)
    reader = spark.read.options(**settings, **options).options(**_STRICT)
    schema = reader.csv(paths).schema
    rows = reader.schema(T.StructType([*schema, T.StructField(_BROKEN, T.StringType())])).csv(paths)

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


def _separator(
    spark: SparkSession, paths: list[str], options: Mapping[str, str], label: str, columns: Columns
) -> str:
    """The separator under which the header names the user or the item column."""
    passed = {key: options[key] for key in ("encoding", "charset", "linesep") if key in options}
    whole_lines = spark.read.schema("line string").options(sep="\x1f", quote="", **passed)
    lines = [row.line for row in whole_lines.csv(paths).limit(20).collect() if row.line]
    wanted = {folded(columns.user), folded(columns.item)}
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            (names,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
            if not wanted & set(map(folded, names)):
                continue
            if number:
                raise InputError(
                    f"{label} has {number} line(s) above its header, starting with "
                    f"{lines[0][:200]!r}. Remove them, so that the header comes first."
                )
            return separator
    if lines and ("\x00" in lines[0] or "\ufffd" in lines[0]):
        raise _not_decoded(label, lines[0])
    return max(_SEPARATORS, key=lines[0].count) if lines else ","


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
