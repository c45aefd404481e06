"""Sum values over the users who share their labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, runs


@dataclass(frozen=True)
class Groups:
    """An order in which each group's users stand together."""

    order: Array
    starts: Array
    labels: pd.DataFrame
    """One row a group."""

    @classmethod
    def of(cls, labels: pd.DataFrame) -> "Groups":
        """The groups of equal rows."""
        codes = labels.groupby(list(labels), sort=False, dropna=False).ngroup().to_numpy()
        order = np.argsort(codes, kind="stable")
        starts = runs(codes[order]).starts
        return cls(order, starts, labels.iloc[order[starts]])

    def totals(self, values: Array) -> Array:
        """Each group's sum along the last axis, on which the users stand in `order`."""
        return np.add.reduceat(values, self.starts, axis=-1, dtype=np.float64)
