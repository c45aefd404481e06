"""How each group's top items spread over the catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.core.groups import Group
from recspark.core.hashing import shard_of
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.evaluated import EvaluatedBatch


class Spread(NamedTuple):
    """The items in one group's top lists at one k."""

    covered: int = 0
    outside: int = 0
    """The distinct items that are in the catalogue, and those that are not."""
    gini: float | None = None
    entropy: float | None = None


@dataclass(eq=False)
class Exposure(Accumulator[EvaluatedBatch]):
    """How often each item is shown at each cut: a column for the catalogue's, one for others."""

    cuts: Sequence[int]

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            if (top := values.ranked.relevant_ranks.top) is None:
                continue
            groups, kept = values.context.groups, values.evaluated[top.shape.owner]
            codes, ids = pd.factorize(top.ids[kept])
            cell, pairs = pd.factorize(groups.stratum[top.shape.owner[kept]] * len(ids) + codes)
            stratum, item = np.divmod(pairs, max(len(ids), 1))
            position = top.shape.position[kept]
            shown = np.array([np.bincount(cell, position < k, len(pairs)) for k in self.cuts]).T
            known = (values.context.catalogue.items.find(ids) >= 0)[item, None]
            columns = np.hstack([shown * known, shown * ~known]).astype(np.int64)
            yield from groups.sums(name, stratum, ids[item], columns)

    def shard(self, keys: Array) -> Array:
        return shard_of(keys)

    def shrink(self, total: Sums) -> Sums:
        """From items to the number of items that are shown so many times."""
        row, column = np.nonzero(total.values)
        ones = np.eye(total.values.shape[1], dtype=np.int64)[column]
        return Sums.total([Sums(total.labels, total.group[row], total.values[row, column], ones)])

    def result(self, total: Sums, sizes: Mapping[str, int]) -> dict[tuple[Group, int], Spread]:
        """The spread of each group that shows anything, at each k, given each catalogue's size."""
        return {
            (group, k): _spread(
                times, items[:, i], int(items[:, len(self.cuts) + i].sum()), sizes[group[0]]
            )
            for group, times, items in total.by_group()
            for i, k in enumerate(self.cuts)
        }


def _spread(times: Array, items: Array, outside: int, size: int) -> Spread:
    """`items` of the catalogue are each shown so many `times`, which are ascending."""
    slots = items * times.astype(np.float64)
    if not (total := slots.sum()):
        return Spread(0, outside)
    ahead = items.sum() - np.cumsum(items)
    gini = slots @ (size - 2 * ahead - items) / (size * total)
    entropy = (total * np.log2(total) - slots @ np.log2(times)) / total
    return Spread(int(items.sum()), outside, float(gini), float(entropy))
