"""Read which retrieval channels, such as `popular` or `similar`, each candidate came from."""

from functools import reduce

from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.selection import Value
from recspark.io.sources import Source, column
from recspark.spec.errors import InputError
from recspark.spec.segments import NULL

MAX_CHANNELS = 50


def channels_of(source: Source) -> tuple[list[str], dict[str, Value]]:
    """The channels' names, and a column whose bit i is set if a row came from the i-th channel.

    Both are empty if the source has no channel column.
    """
    field = source.optional("channel")
    if field is None:
        return [], {}
    given = column(field) if isinstance(field.dataType, T.ArrayType) else F.array(column(field))
    given = F.when(F.size(given) > 0, given.cast("array<string>")).otherwise(F.array(F.lit(NULL)))
    values = F.array_distinct(F.transform(given, lambda value: F.coalesce(value, F.lit(NULL))))
    found = source.frame.select(F.explode(values)).distinct().take(MAX_CHANNELS + 1)
    if len(found) > MAX_CHANNELS:
        raise InputError(
            f"{source.label}: the column {field.name!r} names more than {MAX_CHANNELS} channels. "
            "Group them into fewer, or set columns.channel to null."
        )
    names = sorted(row[0] for row in found)
    bits = (F.array_contains(values, n).cast("long") * 2**i for i, n in enumerate(names))
    return names, {"channels": Value(reduce(lambda a, b: a + b, bits))}
