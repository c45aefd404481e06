"""Read JSON so that no object is dropped without a word."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.files import Files, named
from recspark.io.sources import Source, folded
from recspark.spark.errors import SPARK_ERRORS, condition
from recspark.spark.settings import changed
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, private

_BROKEN = "_recspark_broken_row"
_FORMS = (
    "Give one object a line, in UTF-8. Or give one array of objects a file, and set "
    "options.multiLine to true."
)


def read_json(files: Files, columns: Columns) -> Source:
    """One object or one array of objects a line or, with `multiLine`, a file."""
    reader = files.reader().options(mode="PERMISSIVE", columnNameOfCorruptRecord=_BROKEN)
    paths, twice = list(files.paths), dict[str, str]()
    try:
        rows = reader.json(paths)
        _ = rows.schema
    except SPARK_ERRORS as error:
        if condition(error) != "COLUMN_ALREADY_EXISTS":
            raise
        with changed(files.spark, "spark.sql.caseSensitive", "true"):
            schema = reader.json(paths).schema
        cause = "has keys that differ only in case. Spell them alike"
        twice = dict.fromkeys(_repeated(schema), cause)
        kept = [field for field in schema if folded(field.name) not in twice]
        rows = reader.schema(T.StructType(list(map(_unambiguous, kept)))).json(paths)
    _refuse_lost_objects(files, broken=_BROKEN in rows.columns)
    return Source(rows, files.label, columns, from_text=True, incomplete=twice)


def _repeated(schema: T.StructType) -> set[str]:
    names = [field.name.casefold() for field in schema]
    return {name for name in set(names) if names.count(name) > 1}


def _unambiguous(field: T.StructField) -> T.StructField:
    """An object with keys that differ only in case becomes a map."""

    def plain(kind: T.DataType) -> T.DataType:
        if isinstance(kind, T.ArrayType):
            return T.ArrayType(plain(kind.elementType))
        if not isinstance(kind, T.StructType):
            return kind
        if _repeated(kind):
            return T.MapType(T.StringType(), T.StringType())
        return T.StructType(list(map(_unambiguous, kind)))

    return T.StructField(field.name, plain(field.dataType))


def _refuse_lost_objects(files: Files, *, broken: bool) -> None:
    """Spark takes the first value of a line, or of a file, and says nothing of a second."""
    whole = files.is_set("multiline")
    texts: DataFrame = files.plain_reader("linesep").text(list(files.paths), wholetext=whole)
    # Without its zero bytes and its byte order mark, UTF-16 has the structure of UTF-8.
    text = F.regexp_replace("value", r"\x00|^[\ufeff\ufffd]+|,\s*$", "")
    leniency = {key: value for key, value in files.options.items() if key.startswith("allow")}
    values = F.from_json(F.concat(F.lit("["), text, F.lit("\n]")), "array<string>", leniency)
    several = F.col("value").rlike(r"(?s)\}.*\{") & ~F.size(values).eqNullSafe(1)
    no_object = (F.trim(text) != "") & (values.isNull() | ~text.rlike(r"^\s*(\[\s*)?\{"))
    wrong = texts.where(no_object if broken else several)
    example = wrong.select(F.substring(text, 1, 200), "_metadata.file_path").first()
    if example and whole:
        raise InputError(
            f"{files.label}: {named([example[1]])} is not one JSON document, and multiLine reads "
            f"only one a file. It starts with {private(example[0])}. {_FORMS}"
        )
    if example and not broken:
        raise InputError(
            f"{files.label} has several JSON objects on the line {private(example[0])}. "
            "Give each a line."
        )
    if broken:
        shown = f" such as {private(example[0])}" if example else ""
        raise InputError(f"{files.label} has lines that are not JSON objects{shown}. {_FORMS}")
