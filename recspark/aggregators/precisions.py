"""The area under a group's curve of precision over recall, exactly.

The precision at a score needs the counts of all higher scores. A first pass gives those of the
higher shards, and the second adds those within the shard.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from recspark.aggregators.pooled import Curves
from recspark.core.groups import Group
from recspark.core.ragged import Array, run_starts
from recspark.core.sums import Sums


@dataclass(eq=False)
class Precisions(Curves):
    """For each group, the sum of the precisions at its relevant scores."""

    shards: Mapping[Group, tuple[Array, Array]]
    """A group's shards, and for each the relevant and the other scores in it and above it."""
    _left: dict[tuple[Group, int], Array] = field(default_factory=dict)
    """Those counts, less the ranges of the shard that are done. Ranges come in ascending order."""

    @classmethod
    def after(cls, stretches: Sums, *, of_predictions: bool = False) -> "Precisions":
        """From the total of `Curves`."""
        shards = {}
        for group, keys, values in stretches.by_group():
            numbers = Curves().shard(keys)
            first = run_starts(numbers)
            shards[group] = numbers[first], np.cumsum(values[::-1, :2], axis=0)[::-1][first]
        return cls(shards, of_predictions=of_predictions)

    def shrink(self, total: Sums) -> Sums:
        found = []
        for group, keys, values in total.by_group():
            (numbers, from_shard), shard = self.shards[group], int(self.shard(keys)[0])
            left = self._left.get((group, shard), from_shard[np.searchsorted(numbers, shard)])
            counts = values[:, :2]
            self._left[group, shard] = left - counts.sum(axis=0)
            above = (left - np.cumsum(counts, axis=0) + counts)[counts[:, 0] > 0]
            precision = np.clip(above[:, 0] / np.maximum(above.sum(axis=1), 1e-300), 0, 1)
            area = counts[counts[:, 0] > 0, 0] @ precision
            found.append(Sums.of(group, np.zeros(1, np.int64), np.array([[area]])))
        return Sums.total(found)
