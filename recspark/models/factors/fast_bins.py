"""Choose the bins of a factor model's pooled AUC from a sample of its scores."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from recspark.core.hashing import mix
from recspark.core.ragged import Array
from recspark.core.text import hash_text
from recspark.models.factors.binning import LeadingBits
from recspark.models.factors.tables import FactorTables
from recspark.spark.arrow_rows import ArrowColumns

_CROWD = 0.005
_SAMPLE = 200


def _sampled(role: str, chunks: Iterable[ArrowColumns]) -> Iterator[pa.RecordBatch]:
    """The body of `mapInArrow` that gives a task's vectors whose ids have the lowest hashes."""
    best: list[pa.Table] = []
    for columns in chunks:
        lots = np.zeros(len(columns["vector"]), np.uint64)
        for ids in (columns[name] for name in (role, "request") if name in columns):
            lots = mix(lots + hash_text(ids.cast(pa.string())))
        rows = {"role": pa.repeat(role, len(lots)), "lot": lots.view(np.int64)}
        table = pa.table(rows | {name: columns[name] for name in ("vector", "bias")})
        best.append(table.take(np.argsort(rows["lot"])[:_SAMPLE]))
    if best:
        yield from pa.concat_tables(best).sort_by("lot").slice(0, _SAMPLE).to_batches()


def fast_bins(tables: FactorTables) -> LeadingBits | None:
    """The bins to fill while ranking, if they suit a sample that no partitioning changes."""
    sides = ("user", "item")
    schema = "role string, lot long, vector array<float>, bias float"
    users, items = (
        tables.rows(role)
        .map_in_arrow(partial(_sampled, role), schema)
        .orderBy("lot")
        .limit(_SAMPLE)
        for role in sides
    )
    found = users.union(items).drop("lot").collect()

    def side(role: str) -> list[Array]:
        return [np.array([row[i] for row in found if row[0] == role]) for i in (1, 2)]

    if len({row[0] for row in found}) < len(sides):
        return None
    vectors = tables.layout.users(*side("user")).astype(np.float64)
    sample = (vectors @ tables.layout.items(*side("item")).T).astype(np.float32).ravel()
    # Rounding can put equal scores in different fast bins, where no error would show.
    if np.unique(sample[sample != 0], return_counts=True)[1].max(initial=0) > _CROWD * len(sample):
        return None
    low, middle, high = np.quantile(sample, [0.4, 0.5, 0.6])
    # A centre of 0 spares a subtraction for every score.
    centre = 0.0 if low <= 0 <= high else float(middle)
    return LeadingBits(centre, float(np.quantile(np.abs(sample - centre), 0.1)))
