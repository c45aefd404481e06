"""How each group's top items spread over the catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recspark.aggregators.base import Aggregator, Estimates, Totals, once
from recspark.aggregators.facts import RunFacts
from recspark.aggregators.overlap import catalogue_sizes
from recspark.core.groups import OVERALL, Group, Groups
from recspark.core.hashing import shard_of
from recspark.core.ragged import Array, Ragged
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.segments import ALL
from recspark.spec.tables import Tables
from recspark.stats.estimates import Estimate

_FEW_STRATA = 100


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

    A label has a model, whether the catalogue has the item, and the groups that the row adds to.
    A key is the item's place in the catalogue, or else its id. There is a column for each k.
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
            kept = np.flatnonzero(values.evaluated[top.shape.owner])
            lists, ids = top.shape.owner[kept], top.ids[kept]
            places = values.context.catalogue.items.find(ids)
            shown = (top.shape.position[kept, None] < self.cuts).astype(np.uint32)
            for cells, codes in _cells(values.context.groups):
                cell = codes.astype(np.int32)[lists]
                known = Sums([(name, True, each) for each in cells], cell, places, shown)
                if (outside := places < 0).any():
                    yield Sums([(name, False, each) for each in cells], cell, ids, shown)[outside]
                    known = known[~outside]
                yield known

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 16

    def shrink(self, total: Sums) -> Sums:
        """Add each row to its groups, and count the items that are shown so many times."""
        labels = [((name, *group), known) for name, known, cell in total.labels for group in cell]
        rows, group = Ragged(np.array([len(cell) for *_, cell in total.labels])).take(total.group)
        times = total.values[rows.owner].astype(np.int64)
        total = Sums.total([Sums(labels, group, total.key[rows.owner], times)])
        row, column = np.nonzero(total.values)
        ones = np.eye(len(self.cuts), dtype=np.int64)[column]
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
        found: dict[tuple[Group, int], Spread] = {}
        for (group, is_known), times, items in total.by_group():
            for k, own in zip(self.cuts, items.T, strict=True):
                fields = _spread(times, own, sizes[group[0]]) if is_known else {}
                fields["covered" if is_known else "outside"] = int(own.sum())
                found[group, k] = found.get((group, k), Spread())._replace(**fields)
        return found


def _cells(groups: Groups) -> Iterator[tuple[Sequence[Sequence[tuple[int, str]]], Array]]:
    """Yield sets of groups, with the `(lists,)` index of the set that each list is in.

    A stratum stands for all of its groups, so its items are sent once and not for each segment.
    Where strata are many, their labels would take more room than that saves.
    """
    if groups.strata <= _FEW_STRATA:
        each = ([(n, names[c]) for c in codes] for n, (names, codes) in enumerate(groups.segments))
        yield list(zip([(OVERALL, ALL)] * groups.strata, *each, strict=True)), groups.stratum
        return
    for number, names, codes in groups.levels():
        yield [((number, name),) for name in names], codes


@once
def spreads(totals: Totals) -> dict[tuple[Group, int], Spread]:
    """`Exposure.result` for a finished pass."""
    exposure, total = totals.of(Exposure)
    return exposure.result(total, catalogue_sizes(totals))


def _spread(times: Array, items: Array, size: int) -> dict[str, Any]:
    """Gini and entropy, where `items` of the catalogue are each shown the ascending `times`."""
    slots = items * times.astype(np.float64)
    if not (total := slots.sum()):
        return {}
    ahead = items.sum() - np.cumsum(items)
    gini = slots @ (size - 2 * ahead - items) / (size * total)
    entropy = (total * np.log2(total) - slots @ np.log2(times)) / total
    return {"gini": float(gini), "entropy": float(entropy)}
