"""Sums whose keys are items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recspark.core.ragged import Array


def sums_by_item(columns: Sequence[tuple[Array, Array | None]]) -> tuple[Array, Array]:
    """The distinct items and their `(items, columns)` sums. A column is items with any weights."""
    rows, items = pd.factorize(np.concatenate([ids for ids, _ in columns]))
    sums, start = np.empty((len(items), len(columns))), 0
    for number, (ids, weights) in enumerate(columns):
        sums[:, number] = np.bincount(rows[start : start + len(ids)], weights, len(items))
        start += len(ids)
    return items, sums
