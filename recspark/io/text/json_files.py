"""Read JSON files, and raise an error wherever Spark would silently drop an object."""

from pyspark.sql import functions as F

from recspark.io.files import UNDECODED, Files, list_for_message
from recspark.io.sources import Source
from recspark.spark.errors import SPARK_ERRORS, error_class
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, private

_BROKEN_ROW = "_recspark_broken_row"
_ACCEPTED_FORMS = (
    "Give one object a line, in UTF-8. Or give one array of objects a file, and set "
    "options.multiLine to true."
)


def read_json(files: Files, columns: Columns) -> Source:
    """Read one object, or one array of objects, from each line or, with `multiLine`, each file."""
    if not files.is_set("multiline") and "linesep" not in files.options:
        if files.has_wide_encoding:
            raise InputError(
                f"{files.label}: Spark cannot read JSON Lines in {files.encoding}. Save the file "
                "as UTF-8."
            )
        if files.encoding.upper() != "UTF-8":
            files = files.with_defaults(lineSep="\n")  # Spark finds line ends only in UTF-8.
    reader = files.reader().options(mode="PERMISSIVE", columnNameOfCorruptRecord=_BROKEN_ROW)
    try:
        rows = reader.json(list(files.paths))
        has_broken_rows = _BROKEN_ROW in rows.columns
    except SPARK_ERRORS as error:
        if error_class(error) != "COLUMN_ALREADY_EXISTS":
            raise
        raise InputError(
            f"{files.label} has keys that differ only in case. Spell them alike or, if they mean "
            "different things, set the Spark setting spark.sql.caseSensitive to true."
        ) from error
    _refuse_lost_objects(files, has_broken_rows=has_broken_rows)
    return Source(rows, files.label, columns, from_text=True)


def _refuse_lost_objects(files: Files, *, has_broken_rows: bool) -> None:
    """Refuse text that is no JSON object, and a second value on a line, which Spark ignores."""
    multiline = files.is_set("multiline")
    documents = files.plain_reader("linesep").text(list(files.paths), wholetext=multiline)
    # Without its zero bytes and its byte order mark, UTF-16 has the structure of UTF-8.
    text = F.regexp_replace("value", r"\x00|^[\ufeff\ufffd]+|,\s*$", "")
    leniency = {key: value for key, value in files.options.items() if key.startswith("allow")}
    values = F.from_json(F.concat(F.lit("["), text, F.lit("\n]")), "array<string>", leniency)
    if has_broken_rows:
        wrong = (F.trim(text) != "") & (values.isNull() | ~text.rlike(r"^\s*(\[\s*)?\{"))
    else:
        wrong = F.col("value").rlike(r"(?s)\}.*\{") & ~F.size(values).eqNullSafe(1)
    undecoded = F.lit(False)
    if not multiline and not files.has_wide_encoding:
        # Spark cuts UTF-16 into lines in the middle of a character, and may still parse them.
        undecoded = F.col("value").contains("\x00")
    start = F.substring(text, 1, 200).alias("start")
    suspects = documents.where(wrong | undecoded)
    example = suspects.select(start, undecoded.alias("undecoded"), "_metadata.file_path").first()

    if example and example.undecoded:
        raise files.decoding_error(example.start)
    if has_broken_rows and not example:
        garbled = documents.where(F.col("value").rlike(UNDECODED)).select(start).first()
        if garbled:
            raise files.decoding_error(garbled.start)
    if example and multiline:
        raise InputError(
            f"{files.label}: {list_for_message([example.file_path])} is not one JSON document, and "
            f"multiLine reads only one a file. It starts with {private(example.start)}. "
            + _ACCEPTED_FORMS
        )
    if has_broken_rows:
        shown = f" such as {private(example.start)}" if example else ""
        raise InputError(
            f"{files.label} has lines that are not JSON objects{shown}. {_ACCEPTED_FORMS}"
        )
    if example:
        raise InputError(
            f"{files.label} has several JSON objects on the line {private(example.start)}. "
            "Give each a line."
        )
