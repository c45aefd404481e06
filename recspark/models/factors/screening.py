"""The queries over a factor model's tables: count and check the vectors, and draw a few of them.

The other columns of a table than `vector` and `bias` say whose vector a row holds.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from recspark.core.hashing import mix, salts
from recspark.core.ragged import Array, Ragged
from recspark.core.text import hash_text
from recspark.engine.blocks import BUCKETS
from recspark.engine.spool import Spool
from recspark.io.selection import Selection
from recspark.spark.arrow_rows import ArrowColumns, ArrowRows
from recspark.spark.frames import union
from recspark.spec.errors import InputError, private

_LARGEST = 1e15
"""Beyond this, a float32 product could overflow."""
_SAMPLE = 200


class Shape(NamedTuple):
    """The size of a table of vectors."""

    rows: int
    length: int


def id_names(columns: Iterable[str]) -> list[str]:
    """The columns that say whose vector a row holds: a user, a user and a request, or an item."""
    return [name for name in columns if name not in ("vector", "bias")]


def plain_shapes(tables: Mapping[str, Selection]) -> dict[str, Shape]:
    """In one query, the shape of each table with distinct ids, and sound vectors of one length."""

    def keys(side: str, table: Selection) -> DataFrame:
        key = F.when(_has_ids(table), F.xxhash64(*id_names(table.values)))
        return _screened(table).select(F.lit(side).alias("side"), key.alias("key"), "length")

    rows = union(keys(side, table) for side, table in tables.items())
    found = rows.groupBy("side").agg(
        F.count("*"), F.count_distinct("key"), F.min("length"), F.max("length")
    )
    return {
        side: Shape(total, longest)
        for side, total, ids, shortest, longest in found.collect()
        if total == ids and shortest == longest > 0
    }


def checked_shape(table: Selection) -> Shape:
    """Name the fault of a table that is not plain. Without one, it only repeats whole rows."""
    ids = F.when(_has_ids(table), F.struct(*id_names(table.values)))
    by_id = (
        _screened(table)
        .groupBy(ids.alias("id"))
        .agg(
            F.expr("min(digest) != max(digest) AS differs"),
            F.expr("min(length) AS shortest"),
            F.expr("max(length) AS longest"),
        )
    )
    total, named, repeated, shortest, longest = by_id.selectExpr(
        "count(*)",
        "count(id)",
        "min(if(differs, id, NULL))",
        "min(struct(shortest AS length, id))",
        "max(struct(longest AS length, id))",
    ).collect()[0]
    label = table.source.label
    if not total:
        raise InputError(f"{label} has no rows.")
    if named < total:
        raise InputError(f"{label} has a row without an id.")
    if shortest.length < 0:
        raise InputError(
            f"{label}: the vector or bias of {_named(shortest.id)} is missing, or holds a "
            f"null, a NaN or a value beyond {_LARGEST:.0e}. Did training diverge?"
        )
    if shortest.length != longest.length:
        raise InputError(
            f"{label} has vectors of unequal length: {shortest.length} for "
            f"{_named(shortest.id)}, {longest.length} for {_named(longest.id)}."
        )
    if not longest.length:
        raise InputError(f"{label} has empty vectors.")
    if repeated is not None and len(repeated) > 1:
        raise InputError(
            f"{label} has two different vectors or biases for {_named(repeated)}. Keep one "
            "for each request: the model's state just before it."
        )
    if repeated is not None:
        raise InputError(
            f"{label} repeats the id {_named(repeated)} with another vector or bias. "
            "Keep one for each id."
        )
    return Shape(total, longest.length)


def _named(ids: Row) -> str:
    """A user, an item or a user's request, for a message."""
    if len(ids) == 1:
        return private(ids[0])
    return f"the request {private(ids.request)} of the user {private(ids.user)}"


def _has_ids(table: Selection) -> Column:
    return F.expr(" AND ".join(f"`{name}` IS NOT NULL" for name in id_names(table.values)))


def _screened(table: Selection) -> DataFrame:
    """Each row's ids, its vector's `length`, or -1 for any fault, and a `digest` of its numbers."""
    kinds = dict(table.frame.dtypes)
    ids = ", ".join(f"`{name}` {kinds[name]}" for name in id_names(kinds))
    return table.rows().map_in_arrow(_screen_all, f"{ids}, length long, digest long")


def _screen_all(chunks: Iterable[ArrowColumns]) -> Iterator[pa.RecordBatch]:
    yield from Spool(map(_screen, chunks))


def _screen(columns: ArrowColumns) -> pa.RecordBatch:
    vectors = columns["vector"]
    shape = Ragged(vectors.value_lengths().fill_null(0).to_numpy().astype(np.int64))
    values = vectors.flatten().to_numpy(zero_copy_only=False)  # A null becomes NaN.
    biases = np.asarray(columns.get("bias", np.zeros(len(vectors), np.float32)))
    is_sound = (shape.count(~(np.abs(values) < _LARGEST)) == 0) & (np.abs(biases) < _LARGEST)
    is_sound &= np.asarray(vectors.is_valid())
    digests = mix(biases.view(np.uint32).astype(np.uint64))
    if len(lengths := np.unique(shape.lengths)) == 1:  # Any other table is refused.
        bits = values.view(np.uint32).reshape(len(vectors), lengths[0])
        digests = digests + np.einsum("ij,j->i", bits, salts(lengths[0]))
    ids = {name: columns[name] for name in id_names(columns)}
    ids = {name: v.cast(getattr(v.type, "value_type", v.type)) for name, v in ids.items()}
    found = {"length": np.where(is_sound, shape.lengths, -1), "digest": digests.view(np.int64)}
    return pa.RecordBatch.from_pydict(ids | found)


def refuse_merged_ids(label: str, rows: DataFrame) -> None:
    """Refuse a table in which normalizing has given two vectors the same id."""
    if merged := rows.groupBy(*id_names(rows.columns)).count().where("count > 1").first():
        raise InputError(
            f"{label} has several vectors for the id {private(merged[0])} once ids are normalized. "
            "Keep one, or set conventions.ids to exact."
        )


def draw_vectors(tables: Mapping[str, ArrowRows]) -> dict[str, tuple[Array, Array]]:
    """Some vectors and their biases from each table with rows, whatever its partitioning."""
    schema = "side string, lot long, vector array<float>, bias float"
    found = union(
        rows.map_in_arrow(partial(_lowest_lots, side), schema).orderBy("lot").limit(_SAMPLE)
        for side, rows in tables.items()
    ).collect()
    drawn = {side: [row for row in found if row.side == side] for side in tables}
    return {
        side: (np.array([row.vector for row in rows]), np.array([row.bias for row in rows]))
        for side, rows in drawn.items()
        if rows
    }


def _lowest_lots(side: str, chunks: Iterable[ArrowColumns]) -> Iterator[pa.RecordBatch]:
    """A task's vectors whose ids have the lowest hashes."""
    best: list[pa.Table] = []
    for columns in chunks:
        lots = np.zeros(len(columns["vector"]), np.uint64)
        for name in id_names(columns):
            lots = mix(lots + hash_text(columns[name].cast(pa.string())))
        rows = {"side": pa.repeat(side, len(lots)), "lot": lots.view(np.int64)}
        table = pa.table(rows | {name: columns[name] for name in ("vector", "bias")})
        best.append(table.take(np.argsort(rows["lot"])[:_SAMPLE]))
    if best:
        yield from pa.concat_tables(best).sort_by("lot").slice(0, _SAMPLE).to_batches()


def count_rows(*tables: DataFrame) -> list[int]:
    """The number of rows of each table, from one query."""
    rows = union(table.select(F.lit(number).alias("table")) for number, table in enumerate(tables))
    counts = (F.count_if(F.col("table") == number) for number in range(len(tables)))
    return list(rows.agg(*counts).collect()[0])


def count_cores(spark: SparkSession) -> int:
    """The cluster's cores, which Spark Connect tells only by how it cuts up a range."""
    return len(set(spark.range(BUCKETS).select(F.spark_partition_id()).collect()))
