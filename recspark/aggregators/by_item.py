"""Sums whose keys are items, in a form that is small to send.

Each sum has a label of its own and one column, so an item costs nothing where its sum is 0.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from recspark.core.hashing import shard_of
from recspark.core.ragged import Array, numbered
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.evaluated import EvaluatedBatch


class ByItem(Accumulator[EvaluatedBatch]):
    """An accumulator whose keys are items. Its `shrink` must reduce them to a few rows."""

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 8


def by_item(label: Hashable, items: Array, amounts: Array | None = None) -> Sums:
    """Add an amount, by default 1, to the sum of each item. An item may come several times."""
    if amounts is None:
        return Sums.of(label, items, np.ones((len(items), 1)))
    counted = np.flatnonzero(amounts)
    return Sums.of(label, items[counted], amounts[counted, None].astype(float))


def as_columns(total: Sums) -> tuple[Array, dict[Hashable, Array]]:
    """The items in a total of `by_item`, and for any label their `(items,)` sums."""
    items, index = numbered(total.key)
    table = np.zeros((len(total.labels), len(items)))
    table[total.group, index] = total.values[:, 0]
    columns = zip(total.labels, table, strict=True)
    return items, defaultdict(lambda: np.zeros(len(items)), columns)


def one_row(*counts: ArrayLike, label: Hashable = None) -> Sums:
    """Some totals, as sums that have a single key."""
    return Sums.of(label, np.zeros(1, np.int64), np.array([counts], np.float64))
