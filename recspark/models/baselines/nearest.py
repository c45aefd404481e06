"""Find each item's most similar items, or each user's most similar users, in the tasks.

Two ids are compared on the ratings that link them: two items on those of their common users, and
two users on those of their common items. The pairs of such ratings far outnumber the ratings, so
Spark only moves them as arrays, and NumPy adds them up.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.ragged import Array, Ragged, run_starts, runs, spans
from recspark.core.text import tie_order
from recspark.engine.delivery import broadcast_limit
from recspark.engine.spool import Spool
from recspark.models.baselines.votes import exact_sums, rounded
from recspark.spark.settings import encrypts_disk
from recspark.spark.workers import Task

_PAIRS_AT_ONCE = 500_000
_LONGEST_ARRAY = 256
"""Spark sizes Arrow batches in rows, so longer arrays are cut up."""
_BYTES_A_RATING = 64


@dataclass(frozen=True)
class Pairs:
    """Pairs of ratings, sorted by the two ids that they link.

    Attributes:
        shape: A row for each `id` and `other` id, with an entry for each pair that links them.
        x: `(pairs,)`: the rating on the side of `id`.
        y: `(pairs,)`: the rating on the side of `other`.
    """

    shape: Ragged
    x: Array
    y: Array


def cosine(pairs: Pairs) -> Array:
    """The sum of the products, for ratings that each id's norm has already divided."""
    return exact_sums(pairs.x * pairs.y, pairs.shape.starts, bound=2)


def pearson(pairs: Pairs, *, min_shared: int, bound: float) -> Array:
    """The correlation, or 0 if it is negative or undefined. No sum of terms exceeds `bound`."""
    found = np.zeros(len(pairs.shape.lengths))
    rows = np.flatnonzero(pairs.shape.lengths >= max(min_shared, 2))
    shape, index = pairs.shape.take(rows)
    n, x, y = shape.lengths, pairs.x[index], pairs.y[index]
    x, y, xx, yy, xy = (exact_sums(t, shape.starts, bound) for t in (x, y, x * x, y * y, x * y))
    varied = (n * xx - x * x > 1e-12 * n * xx) & (n * yy - y * y > 1e-12 * n * yy)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = (n * xy - x * y) / np.sqrt(n * xx - x * x) / np.sqrt(n * yy - y * y)
    found[rows] = np.where(varied, np.maximum(correlation, 0), 0)
    return found


Similarity = Callable[[Pairs], Array]


def nearest(
    own: DataFrame, others: DataFrame, similarity: Similarity, neighbours: int, *, ratings: int
) -> DataFrame:
    """Each `id` of `own` with the arrays `other` and `similarity`, of its nearest `neighbours`.

    Equal similarities go by id, and those of 0 are left out.

    Args:
        own: The `id`, `link` and `rating` of the ids whose neighbours are wanted.
        others: The same of all ids that may be neighbours. Each link has a bounded number.
        similarity: Either `cosine` or `pearson`.
        neighbours: The most that an id keeps.
        ratings: At least the number of rows of `others`.
    """
    starts = f"explode(sequence(1, size(linked), {_LONGEST_ARRAY})) AS start"
    linked = (
        others.groupBy("link")
        .agg(F.expr("collect_list(struct(id, rating)) AS linked"))
        .selectExpr("*", starts)
        .selectExpr("link", f"slice(linked, start, {_LONGEST_ARRAY}) AS linked")
        .selectExpr("link", "linked.id AS other", "linked.rating AS y")
    )
    spark = own.sparkSession
    if ratings * _BYTES_A_RATING <= broadcast_limit(spark):
        # A broadcast keeps the order of the rows, so the arrays need no shuffle.
        rows = own.repartition("id").sortWithinPartitions("id").join(F.broadcast(linked), "link")
    else:
        rows = own.join(linked, "link").repartition("id")
    rows = rows.selectExpr("id", "rating AS x", "other", "y").sortWithinPartitions("id")
    kind = dict(own.dtypes)["id"]
    task = Task(partial(_search, similarity, neighbours), encrypts_disk(spark))
    return rows.mapInArrow(task, f"id {kind}, other array<{kind}>, similarity array<double>")


def _search(
    similarity: Similarity, neighbours: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    parts = _whole_ids(batches, adds_up=similarity is cosine)
    yield from Spool(_nearest_of(rows, similarity, neighbours) for rows in parts)


def _whole_ids(batches: Iterable[pa.RecordBatch], *, adds_up: bool) -> Iterator[pa.Table]:
    """Regroup rows that are sorted by `id` into small tables, each with all rows of its ids.

    A popular item has pairs without bound. If the similarity `adds_up`, those are held as sums.
    """
    held: list[pa.Table] = []
    for batch in batches:
        for some in spans(batch["other"].value_lengths().to_numpy(), _PAIRS_AT_ONCE):
            rows = pa.concat_tables([*held, pa.Table.from_batches([batch[some]])])
            if start_of_last := _by_id(rows).starts[-1]:
                yield rows[:start_of_last]
            held = [_summed(rows) if adds_up and not start_of_last else rows[start_of_last:]]
    yield from held


def _summed(rows: pa.Table) -> pa.Table:
    """One id's rows as two, with the same `cosine`. It takes two floats to hold a sum exactly."""
    pairs, _, others = _pairs(rows)
    terms = pairs.x * pairs.y
    high = np.rint(terms * 2**40) / 2**40
    # The rest is rounded as `cosine` would round the whole term.
    sums = [exact_sums(part, pairs.shape.starts, bound=2) for part in (high, terms - high)]
    ends = pa.array([0, len(others), 2 * len(others)], pa.int32())
    arrays = (pa.concat_arrays([others, others]), np.concatenate(sums))
    columns = [rows["id"].take([0, 0]), [1.0, 1.0]]
    columns += [pa.ListArray.from_arrays(ends, values) for values in arrays]
    return pa.table(columns, schema=rows.schema)


def _by_id(rows: pa.Table) -> Ragged:
    return runs(rows["id"].combine_chunks().dictionary_encode().indices.to_numpy())


def _pairs(rows: pa.Table) -> tuple[Pairs, Array, pa.Array]:
    """The pairs and, for each of their rows, the number of its `id` and its `other` id."""
    others, y = (rows[name].combine_chunks() for name in ("other", "y"))
    lengths = others.value_lengths().to_numpy()
    by_id = Ragged(np.add.reduceat(lengths, _by_id(rows).starts, dtype=np.int64))
    others = others.flatten()
    codes = tie_order(others, "item_id")
    order = by_id.argsort(codes)
    starts = np.flatnonzero(run_starts(by_id.owner, codes.take(order)))
    x = np.repeat(rows["x"].to_numpy(), lengths)
    shape = Ragged(np.diff(starts, append=len(order)))
    pairs = Pairs(shape, x.take(order), y.flatten().to_numpy().take(order))
    return pairs, by_id.owner.take(starts), others.take(order.take(starts))


def _nearest_of(rows: pa.Table, similarity: Similarity, neighbours: int) -> pa.RecordBatch:
    ids = rows["id"].combine_chunks().take(_by_id(rows).starts)
    pairs, owner, others = _pairs(rows)
    values = rounded(similarity(pairs))
    kept = np.flatnonzero((values != 0) & ~np.asarray(pc.equal(others, ids.take(owner))))
    # Only the few that reach an id's last place need the slow, stable sort.
    shape = Ragged.of(owner[kept], len(ids))
    last_place = shape.starts + np.minimum(shape.lengths, neighbours) - 1
    kept = kept[-values[kept] <= shape.sort(-values[kept])[last_place[shape.owner]]]
    kept = kept[np.lexsort((-values[kept], owner[kept]))]
    kept = kept[Ragged.of(owner[kept], len(ids)).position < neighbours]
    ends = np.searchsorted(owner[kept], np.arange(len(ids) + 1)).astype(np.int32)
    arrays = (pa.ListArray.from_arrays(ends, each) for each in (others.take(kept), values[kept]))
    return pa.record_batch([ids, *arrays], ["id", "other", "similarity"])
