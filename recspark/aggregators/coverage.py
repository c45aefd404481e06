"""How each group's top items spread over the catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.aggregators.base import Aggregator, Estimates, Totals, once
from recspark.aggregators.facts import RunFacts
from recspark.aggregators.overlap import catalogue_sizes
from recspark.core.groups import Group
from recspark.core.hashing import shard_of
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.tables import Tables
from recspark.stats.estimates import Estimate


class Spread(NamedTuple):
    """The items in one group's top lists at one k."""

    covered: int = 0
    outside: int = 0
    """The distinct items that are in the catalogue, and those that are not."""
    gini: float | None = None
    entropy: float | None = None


@dataclass(eq=False)
class Exposure(Aggregator):
    """`coverage`, `gini` and `entropy`, from how often each group is shown each item.

    A key is an item. There is a column for each k, and another for items outside the catalogue.
    """

    cuts: Sequence[int]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if run.spec.catalogue:
            yield cls(sorted({metric.k or 0 for metric in run.spec.catalogue}))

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

    def finish(self, totals: Totals) -> Tables:
        models, catalogues = totals.run.models, catalogue_sizes(totals)
        estimates: Estimates = {}
        for group, size in totals.sizes.items():
            for metric in totals.run.spec.catalogue:
                spread = spreads(totals).get((group, metric.k or 0), Spread())
                values = spread._asdict() | {"coverage": spread.covered / catalogues[group[0]]}
                estimate = Estimate(values[metric.name], size.users, lists=size.lists)
                if not models[group[0]].names_items:
                    estimate = Estimate(None, 0, lists=0)
                estimates[group, metric, "macro"] = estimate
        return totals.metric_rows(estimates)

    def result(self, total: Sums, sizes: Mapping[str, int]) -> dict[tuple[Group, int], Spread]:
        """The spread of each group that shows anything, at each k, given each catalogue's size."""
        return {
            (group, k): _spread(
                times, items[:, i], int(items[:, len(self.cuts) + i].sum()), sizes[group[0]]
            )
            for group, times, items in total.by_group()
            for i, k in enumerate(self.cuts)
        }


@once
def spreads(totals: Totals) -> dict[tuple[Group, int], Spread]:
    """`Exposure.result` for a finished pass."""
    exposure, total = totals.of(Exposure)
    return exposure.result(total, catalogue_sizes(totals))


def _spread(times: Array, items: Array, outside: int, size: int) -> Spread:
    """`items` of the catalogue are each shown so many `times`, which are ascending."""
    slots = items * times.astype(np.float64)
    if not (total := slots.sum()):
        return Spread(0, outside)
    ahead = items.sum() - np.cumsum(items)
    gini = slots @ (size - 2 * ahead - items) / (size * total)
    entropy = (total * np.log2(total) - slots @ np.log2(times)) / total
    return Spread(int(items.sum()), outside, float(gini), float(entropy))
