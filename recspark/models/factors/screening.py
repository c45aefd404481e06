"""One quick query that counts a model's vectors, and tells whether any needs a closer look."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.hashing import mix
from recspark.engine.blocks import hash_ids
from recspark.engine.spool import Spool
from recspark.io.selection import Selection
from recspark.spark.arrow_rows import ArrowColumns
from recspark.spark.frames import union

LARGEST = 1e15
"""Beyond this, a float32 product could overflow."""

NUMBERS = ("vector", "bias")
"""The other columns of a table say whose vector a row holds."""


class Shape(NamedTuple):
    """The size of a table of vectors."""

    rows: int
    length: int


def is_sound(rows: DataFrame) -> str:
    """SQL for whether a row's vector and any bias are there, and hold only usable numbers."""
    bias = "bias" if "bias" in rows.columns else "0"
    # With a null in the array and no NaN, array_contains gives null.
    return (
        f"coalesce(NOT array_contains(vector, float('nan')) AND {bias} IS NOT NULL AND "
        f"greatest(array_max(vector), -array_min(vector), abs({bias})) < {LARGEST}, false)"
    )


def plain_shapes(tables: Mapping[str, Selection]) -> dict[str, Shape]:
    """The shape of each table with distinct ids, and with sound vectors of one length."""
    rows = union(_rows(table).withColumn("side", F.lit(side)) for side, table in tables.items())
    found = rows.groupBy("side").agg(
        F.expr("count(*) AS total"),
        F.expr("count(DISTINCT key) AS ids"),
        F.expr("min(length) AS shortest"),
        F.expr("max(length) AS longest"),
    )
    return {
        row.side: Shape(row.total, row.longest)
        for row in found.collect()
        if row.total == row.ids and row.shortest == row.longest > 0
    }


def _rows(table: Selection) -> DataFrame:
    """For each row, a `key` that hashes its ids, and its vector's `length`, or 0 for any fault."""
    rows = table.rows()
    if rows.task_read:
        return rows.map_in_arrow(_in_task, "key long, length int")
    ids = [f"`{name}`" for name in table.values if name not in NUMBERS]
    usable = " AND ".join([is_sound(table.frame), *(f"{name} IS NOT NULL" for name in ids)])
    return table.frame.selectExpr(
        f"xxhash64({', '.join(ids)}) AS key", f"if({usable}, size(vector), 0) AS length"
    )


def _in_task(chunks: Iterable[ArrowColumns]) -> Iterator[pa.RecordBatch]:
    yield from Spool(map(_screened, chunks))


def _screened(columns: ArrowColumns) -> pa.RecordBatch:
    """`_rows` of one chunk. One fault marks all of its rows."""
    keys = np.zeros(len(columns["vector"]), np.uint64)
    lengths = np.zeros(len(keys), np.int32)
    numbers = [columns["vector"].flatten(), *([columns["bias"]] if "bias" in columns else [])]
    has_nulls = any(values.null_count for values in (*columns.values(), *numbers))
    if not has_nulls and all(map(_is_usable, numbers)):
        lengths = pc.list_value_length(columns["vector"]).to_numpy()
        for ids in (values for name, values in columns.items() if name not in NUMBERS):
            plain = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
            keys = mix(keys + hash_ids(plain))
    return pa.RecordBatch.from_pydict({"key": keys.view(np.int64), "length": lengths})


def _is_usable(numbers: pa.Array) -> bool:
    values = numbers.to_numpy()
    return bool(float(values.min(initial=0)) > -LARGEST and float(values.max(initial=0)) < LARGEST)
