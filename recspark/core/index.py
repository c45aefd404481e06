"""Look up items by their keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark.core.batch import Table, concatenate
from recspark.core.ragged import Array
from recspark.core.text import tie_order


@dataclass(frozen=True)
class ItemIndex:
    """Distinct item keys. Where a run needs it, they are in the order in which they break ties."""

    ids: Array

    @classmethod
    def of(cls, tables: Sequence[Table], ties: str = "item_id") -> "ItemIndex":
        """Index the distinct `item` keys of some tables, in the order of the tie rule.

        Where the keys are hashes of text ids, the column `name` has the text to sort by.
        """
        keys = concatenate([np.empty(0, np.int64), *(table["item"] for table in tables)])
        ids, first = np.unique(keys, return_index=True)
        names = pa.array(ids)
        if tables and all("name" in table for table in tables):
            names = concatenate([table["name"] for table in tables]).take(first)
        return cls(ids[np.argsort(tie_order(names, ties), kind="stable")])

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Array) -> Array:
        """The index of each key in `self.ids`, or -1 if it is not there."""
        if self._table is None:
            return np.asarray(self._index.get_indexer(pd.Index(ids)))
        before, places = self._table
        return np.asarray(places.take(ids - before, mode="clip"))

    @cached_property
    def _table(self) -> tuple[int, Array] | None:
        """For keys in a narrow range: the one before it, and the index of each from there on.

        Both ends of the table have -1, for all the keys outside the range.
        """
        low, high = (int(self.ids.min()), int(self.ids.max())) if len(self) else (0, 0)
        if high - low > 4 * len(self) or low == -(2**63):
            return None
        places = np.full(high - low + 3, -1)
        places[self.ids - (low - 1)] = np.arange(len(self))
        return low - 1, places

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids)
