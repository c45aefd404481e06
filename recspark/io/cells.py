"""Read the list that a cell of text spells."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.sources import Source, column

_QUOTED = r"""(?:"[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^'\\]*+(?:\\.[^'\\]*+)*+')"""
_NUMBER = r"(?:[-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|inf)|nan|None|null|\.\.\.)"
_CALL = r"^(?:array|tensor|list)\((\[.*\])(?:,[^\[\]]*)?\)$"
_SCALAR = rf"(?:np|numpy)\.\w+\(({_QUOTED}|[^()]*)\)"
_NULLS = ("None", "null", "NULL", "nan", "NaN", "<NA>")

SEVERAL_IDS = r"(?s)^\[.*\]$|^\{.*,.*\}$|^\d+(\s*[\s,;|]\s*\d+){2,}$|^\d+,? \d+$"
"""An id that looks like a list."""


def with_lists(source: Source, name: str, separator: str) -> Source:
    """The source with a column of text as arrays. Empty pieces are no entries.

    A cell in brackets is read as Python, NumPy, JSON, Spark and PostgreSQL write a list.
    """
    field = source.named(name, "named in lists")
    if isinstance(field.dataType, T.ArrayType):
        return source
    text = F.regexp_replace(column(field).cast("string"), r"^\s+|\s+$", "")
    pieces = F.transform(F.split(text, re.escape(separator)), _trimmed)
    if not source.frame.where(text.rlike(r"^([\[({]|(array|tensor|list)\()")).isEmpty():
        text = F.regexp_replace(F.regexp_replace(text, f"(?s){_CALL}", "$1"), _SCALAR, "$1")
        _refuse_other_shapes(source, field, text)
        pieces = F.when(_is_list(text), _entries(text, separator)).otherwise(pieces)
    entries = F.filter(pieces, lambda piece: ~piece.eqNullSafe(""))
    return source.having(source.frame.withColumn(field.name, entries))


def _trimmed(text: Column) -> Column:
    return F.trim(text)


def _outline(text: Column) -> Column:
    """With a 0 in place of each quoted text."""
    return F.regexp_replace(text, f"(?<![\\w.]){_QUOTED}", "0")


def _is_list(text: Column) -> Column:
    """Round brackets need numbers or quotes inside: `(no genres listed)` is one value."""
    as_tuple = rf"^\((?:\s*+{_NUMBER}\s*+,?)*+\)$"
    return _outline(text).rlike(rf"^\[[^\[\]]*\]$|^\{{[^{{}}]*\}}$|{as_tuple}")


def _refuse_other_shapes(source: Source, field: T.StructField, text: Column) -> None:
    outline = _outline(text)
    source.refuse(
        field,
        outline.rlike(r"^\[\s*(Row\(|\[|\{|\([^()]*,)|^\{\s*[\w.-]+\s*(:|->|=)"),
        "which is a list of records or a map, saved as text. Save the table as Parquet or JSON "
        "Lines, which keep that shape, or with one row for each user and item.",
    )
    source.refuse(
        field,
        outline.rlike(r"(?s)^\[.*\s\.\.\.,?\s.*\]$"),
        "which NumPy cut short with '...' as it was saved. Turn each array into a list first, "
        "or save the table as Parquet.",
    )


def _entries(text: Column, separator: str) -> Column:
    """Commas and the separator part the entries. Between numbers or quotes, so do spaces."""
    inside = F.regexp_replace(text, r"(?s)^.|.$", "")
    marks = "," + re.escape(separator.strip())
    spaced = _outline(inside).rlike(rf"^(?:\s*+{_NUMBER})*+\s*$")
    if not separator.strip():
        spaced |= ~_outline(inside).contains(",")

    def tokens(bare: str) -> Column:
        return F.regexp_extract_all(inside, F.lit(f"{_QUOTED}|{bare}"), 0)

    found = F.when(spaced, tokens(r"\S+")).otherwise(tokens(rf"[^{marks}\s][^{marks}]*"))
    return F.transform(found, _value)


def _value(token: Column) -> Column:
    plain = F.regexp_replace(token, r"(?s)^.|.$", "")
    escaped = F.from_json(F.concat(F.lit("["), token, F.lit("]")), "array<string>")[0]
    quoted = F.when(token.contains("\\"), F.coalesce(escaped, plain)).otherwise(plain)
    bare = F.regexp_replace(token, r"\s+$", "")
    return F.when(token.rlike(f"(?s)^{_QUOTED}$"), quoted).when(~bare.isin(*_NULLS), bare)
