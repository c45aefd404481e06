"""Choose the columns of an input that have no role, and take them along into the pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Flag, auto

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.core.codes import DAY_PATTERN, as_codes, as_floats
from recspark.core.ragged import Ragged
from recspark.io.selection import Value
from recspark.io.sources import Source, column, column_key, repeated_names
from recspark.spark.arrow_rows import ArrowColumns

UNUSED = "unused_"
"""In the pass, such columns are `unused_0`, `unused_1` and so on."""
LAST, TIME = "_last", "time"
"""Where Spark merges an input's repeats, `unused_0` is their least value and `unused_0_last` their
greatest. `unused_time` is the input's time column."""

Types = Sequence[type[T.DataType]]


class Suspected(Flag):
    """What an unused column could be, so that ignoring it would give wrong values."""

    LABEL = auto()
    USER = auto()
    ORDER = auto()
    """An array that orders the array of items beside it."""
    RUN = auto()
    """A column that tells apart the lists of several runs of a model."""
    COPY = auto()
    """A column that tells apart daily copies of a table."""


@dataclass(frozen=True)
class Unused:
    """The unused columns of one input that the pass looks at."""

    source: Source
    fields: Sequence[T.StructField]
    suspected: Suspected

    @property
    def _carried(self) -> dict[str, T.StructField]:
        found = {f"{UNUSED}{number}": field for number, field in enumerate(self.fields)}
        if Suspected.COPY in self.suspected:
            name = column_key(self.source.columns.time)
            times = unused_fields(self.source, (), [T.AtomicType])
            if time := next((f for f in times if column_key(f.name) == name), None):
                found[UNUSED + TIME] = time
        return found

    @property
    def values(self) -> dict[str, Value]:
        """The columns for a `Selection`. Arrays then still need the step `with_parallel_arrays`."""
        convert = _as_stored if Suspected.ORDER in self.suspected else as_codes
        return {
            name: Value(column(field), (field.name,), convert)
            for name, field in self._carried.items()
        }

    @property
    def days(self) -> dict[str, Value]:
        """For a query that merges repeats: `values` as integers, which Spark merges fast."""
        return {name: Value(_as_day(field)) for name, field in self._carried.items()}

    @property
    def merged_days(self) -> list[Column]:
        """The least and the greatest of `days`, for that query. `with_codes` must follow."""
        return [
            merged
            for name in self._carried
            for merged in (F.min(name).alias(name), F.max(name).alias(name + LAST))
        ]


def unused_fields(
    source: Source, used: Iterable[str | None], types: Types, limit: int | None = None
) -> list[T.StructField]:
    """The columns of some types that can be read, less those that are `used`.

    Beyond the limit, the first `types` are preferred, and then the columns at either end of the
    table, where labels and partitions usually stand.
    """
    schema, stored = source.frame.schema, source.stored
    skipped = {column_key(name) for name in (*used, *source.constant) if name}
    skipped |= {*source.incomplete, *repeated_names(schema.names), ""}
    found = []
    for place, field in enumerate(schema):
        fitting = [n for n, kind in enumerate(types) if isinstance(field.dataType, kind)]
        if fitting and column_key(field.name) not in skipped and _has_codes(field.dataType):
            found.append((fitting[0], min(place, len(schema) - place), place))
    # One column that only Spark can read would cost the whole input its faster reader.
    if found and stored and stored.types:
        found = [each for each in found if schema[each[2]].name in stored.types]
    return [schema[place] for *_, place in sorted(found)[:limit]]


def _has_codes(kind: T.DataType) -> bool:
    if isinstance(kind, T.ArrayType):
        return isinstance(kind.elementType, T.NumericType | T.StringType)
    times = T.DateType | T.TimestampType | T.TimestampNTZType
    return isinstance(kind, T.BooleanType | T.NumericType | T.StringType | times)


def _as_day(field: T.StructField) -> Column:
    """Whole numbers as they are, dates as in 20240301, and any other value as null."""
    if isinstance(field.dataType, T.IntegralType):
        return column(field).cast("long")
    text = column(field).cast("string")
    digits = F.substring(F.translate(text, "-/", ""), 1, 8)
    return F.when(text.rlike(DAY_PATTERN), digits.cast("long"))


def _as_stored(values: pa.Array) -> pa.Array:
    return values


def with_codes(columns: ArrowColumns) -> ArrowColumns:
    """With codes in place of the values of `Unused.merged_days`."""
    return columns | {name: as_codes(columns[name]) for name in columns if name.startswith(UNUSED)}


def with_parallel_arrays(columns: ArrowColumns) -> ArrowColumns:
    """With one number for each item in each unused array. An array of another length is all NaN."""
    items = Ragged(columns["item"].value_lengths().fill_null(0).to_numpy().astype(np.int64))
    offsets = np.append(0, np.cumsum(items.lengths)).astype(np.int32)
    changed = {}
    for name, arrays in columns.items():
        if name.startswith(UNUSED):
            fits = arrays.value_lengths().fill_null(0).to_numpy() == items.lengths
            numbers = np.full(offsets[-1], np.nan, np.float32)
            with np.errstate(over="ignore"):
                numbers[fits[items.owner]] = as_floats(arrays.filter(pa.array(fits)).flatten())
            changed[name] = pa.ListArray.from_arrays(offsets, numbers)
    return columns | changed
