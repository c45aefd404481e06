"""The area under a group's curve of precision over recall, exactly.

The precision at a score needs the counts of all higher scores. A first pass gives those of the
higher shards, and the second adds those within the shard.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from recspark.aggregators.by_item import one_row
from recspark.aggregators.pooled import Curves
from recspark.core.groups import Group
from recspark.core.ragged import Array, run_starts
from recspark.core.sums import Sums


@dataclass(eq=False)
class Precisions(Curves):
    """For each group, the sum of the precisions at its relevant scores."""

    shards: Mapping[Group, tuple[Array, Array]]
    """A group's shard numbers, and `(shards, 2)` relevant and other scores in or above each."""
    _remaining: dict[tuple[Group, int], Array] = field(default_factory=dict)
    """Those counts, less the ranges of the shard that are done. Ranges come in ascending order."""

    @classmethod
    def after(cls, stretches: Sums, *, of_predictions: bool = False) -> "Precisions":
        """Set up the second pass from the first pass's total of `Curves`."""
        shards = {}
        for group, keys, values in stretches.by_group():
            numbers = Curves().shard(keys)
            first = run_starts(numbers)
            at_or_above = np.cumsum(values[::-1, :2], axis=0)[::-1]
            shards[group] = numbers[first], at_or_above[first]
        return cls(shards, of_predictions=of_predictions)

    def shrink(self, total: Sums) -> Sums:
        found = []
        for group, keys, values in total.by_group():
            numbers, at_or_above = self.shards[group]
            shard = int(self.shard(keys)[0])
            untouched = at_or_above[np.searchsorted(numbers, shard)]
            remaining = self._remaining.get((group, shard), untouched)
            counts = values[:, :2]
            self._remaining[group, shard] = remaining - counts.sum(axis=0)
            has_hit = counts[:, 0] > 0
            above = (remaining - np.cumsum(counts, axis=0) + counts)[has_hit]
            precision = np.clip(above[:, 0] / np.maximum(above.sum(axis=1), 1e-300), 0, 1)
            area = counts[has_hit, 0] @ precision
            found.append(one_row(area, label=group))
        return Sums.total(found)
