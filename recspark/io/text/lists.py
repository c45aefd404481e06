"""Parse lists that were saved as text, such as `a|b` or `[11, 22]`, into arrays."""

import re
from itertools import compress

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.sources import Source, column

_QUOTED = r"""(?:"[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^'\\]*+(?:\\.[^'\\]*+)*+')"""
_NUMBER = r"(?:[-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|inf)|nan|None|null|\.\.\.)"
_ARRAY_CALL = r"^(?:array|tensor|list)\((\[.*\])(?:,[^\[\]]*)?\)$"
_NUMPY_SCALAR = rf"(?:np|numpy)\.\w+\(({_QUOTED}|[^()]*)\)"
_NULLS = ("None", "null", "NULL", "nan", "NaN", "<NA>")
_REFUSED = {
    r"^\[\s*(Row\(|\[|\{|\([^()]*,)|^\{\s*[\w.-]+\s*(:|->|=)": (
        "which is a list of records or a map, saved as text. Save the table as Parquet or JSON "
        "Lines, which keep that shape, or with one row for each user and item."
    ),
    r"(?s)^\[.*\s\.\.\.,?\s.*\]$": (
        "which NumPy cut short with '...' as it was saved. Turn each array into a list first, "
        "or save the table as Parquet."
    ),
}
"""The cells that hold no whole list of values, by their regex, and how an error explains each."""

SEVERAL_IDS = r"(?s)^\[.*\]$|^\{.*,.*\}$|^\d+(\s*[\s,;|]\s*\d+){2,}$|^\d+,? \d+$"
"""A regex for an id that looks like a whole list, and so may belong under `lists`."""


def with_lists(source: Source, name: str, separator: str) -> Source:
    """Split the text column `name` into arrays at the separator, leaving out empty entries.

    A cell in brackets is read as Python, NumPy, JSON, Spark and PostgreSQL write a list.
    """
    field = source.named(name, "named in lists")
    if isinstance(field.dataType, T.ArrayType):
        return source
    text = F.regexp_replace(column(field).cast("string"), r"^\s+|\s+$", "")
    pieces = F.transform(F.split(text, re.escape(separator)), lambda piece: F.trim(piece))
    # `array([1, 2])` becomes `[1, 2]`, and `np.int64(1)` becomes `1`.
    plain = F.regexp_replace(text, f"(?s){_ARRAY_CALL}", "$1")
    plain = F.regexp_replace(plain, _NUMPY_SCALAR, "$1")
    has_brackets = text.rlike(r"^([\[({]|(array|tensor|list)\()")
    wrong = {reason: _without_quoted(plain).rlike(shape) for shape, reason in _REFUSED.items()}
    flags = [F.max(has_brackets & each) for each in (F.lit(True), *wrong.values())]
    any_brackets, *any_wrong = source.frame.agg(*flags).collect()[0]
    for reason in compress(wrong, any_wrong):
        source.refuse(field, wrong[reason], reason)
    if any_brackets:
        pieces = F.when(_is_list(plain), _entries(plain, separator)).otherwise(pieces)
    entries = F.filter(pieces, lambda piece: ~piece.eqNullSafe(""))
    return source.with_frame(source.frame.withColumn(field.name, entries))


def _without_quoted(text: Column) -> Column:
    """Put a 0 in place of each quoted text, so that brackets and commas in it do not count."""
    return F.regexp_replace(text, f"(?<![\\w.]){_QUOTED}", "0")


def _is_list(text: Column) -> Column:
    """Whether a cell is a list in brackets. Words in round ones, as in `(none)`, are one value."""
    as_tuple = rf"^\((?:\s*+{_NUMBER}\s*+,?)*+\)$"
    return _without_quoted(text).rlike(rf"^\[[^\[\]]*\]$|^\{{[^{{}}]*\}}$|{as_tuple}")


def _entries(text: Column, separator: str) -> Column:
    """Split a list in brackets at commas or the separator, or at spaces as NumPy writes it."""
    inside = F.regexp_replace(text, r"(?s)^.|.$", "")
    marks = "," + re.escape(separator.strip())
    spaced = _without_quoted(inside).rlike(rf"^(?:\s*+{_NUMBER})*+\s*$")
    if not separator.strip():
        spaced |= ~_without_quoted(inside).contains(",")

    def tokens(bare: str) -> Column:
        return F.regexp_extract_all(inside, F.lit(f"{_QUOTED}|{bare}"), 0)

    found = F.when(spaced, tokens(r"\S+")).otherwise(tokens(rf"[^{marks}\s][^{marks}]*"))
    return F.transform(found, _entry_value)


def _entry_value(token: Column) -> Column:
    """An entry without its quotes and escapes, or null for `None` and the like."""
    plain = F.regexp_replace(token, r"(?s)^.|.$", "")
    escaped = F.from_json(F.concat(F.lit("["), token, F.lit("]")), "array<string>")[0]
    quoted = F.when(token.contains("\\"), F.coalesce(escaped, plain)).otherwise(plain)
    bare = F.regexp_replace(token, r"\s+$", "")
    return F.when(token.rlike(f"(?s)^{_QUOTED}$"), quoted).when(~bare.isin(*_NULLS), bare)
