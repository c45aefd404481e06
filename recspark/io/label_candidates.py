"""Find 0/1 columns, or flags, that may be the label of a truth with no relevance column.

Without a label, every row of an impression log would count as relevant. The flags travel with the
truth's rows, packed into one integer, so that a check can ask which one was meant.
"""

import re
from collections.abc import Sequence
from dataclasses import astuple

from pyspark.sql import types as T

from recspark.io.selection import Value, is_number
from recspark.io.sources import Source, column, column_key

MAX_FLAGS = 31
"""Each flag takes two bits of one 64-bit column."""

_COUNT_WORDS = {"click", "clicks", "label", "labels", "reward", "purchases", "conversions", "likes"}
_LABEL_WORDS = {
    *("clicked", "target", "y", "relevant", "positive", "response", "outcome", "rating", "hit"),
    *("purchase", "purchased", "bought", "buy", "ordered", "booked", "cart", "conversion"),
    *("converted", "like", "liked", "watched", "played", "engaged", "interacted", "tapped"),
}
_IGNORED_WORDS = {"flag", "ind", "indicator", "count", "cnt", "true"}
_EVENT_KINDS = re.compile(r"(event|action|interaction)(_(type|name|kind))?")


def is_named_like_a_label(name: str, *, binary: bool) -> bool:
    """Whether a column's name suggests a label, as `clicked` and `isClick` do.

    If the column is not `binary`, only the name of a count does, such as `clicks`.
    """
    words = re.findall("[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])|\d+[dh]?", " ", name).casefold())
    last = next((word for word in reversed(words) if word not in _IGNORED_WORDS), "")
    return last in _COUNT_WORDS or (binary and last in _LABEL_WORDS)


def flag_fields(truth: Source) -> list[T.StructField]:
    """The columns without a role that could hold a label, the likeliest first."""
    if truth.columns.relevance is None or truth.optional("relevance"):
        return []
    roles = {column_key(name) for name in astuple(truth.columns) if name}

    def could_be_label(field: T.StructField) -> bool:
        if isinstance(field.dataType, T.StringType):
            is_kind = bool(_EVENT_KINDS.fullmatch(column_key(field.name)))
            return truth.from_text or is_kind or is_named_like_a_label(field.name, binary=True)
        return isinstance(field.dataType, T.BooleanType | T.NumericType)

    fields = [
        f for f in truth.frame.schema if column_key(f.name) not in roles and could_be_label(f)
    ]
    fields.sort(key=lambda field: not is_named_like_a_label(field.name, binary=True))
    return fields[:MAX_FLAGS]


def flag_values(fields: Sequence[T.StructField]) -> dict[str, Value]:
    """The columns `flag_0`, `flag_1` and so on, for the step `with_packed_flags`."""
    values = {}
    for number, field in enumerate(fields):
        is_text = isinstance(field.dataType, T.StringType)
        stored = (field.name,) if is_text or is_number(field.dataType) else None
        values[f"flag_{number}"] = Value(
            column(field).cast("string" if is_text else "double"), stored
        )
    return values
