"""Which items the inputs and the models share, for the checks on ids and on leaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.core.hashing import shard_of
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.measured import Measured
from recspark.rankers.model import feed_name

ONCE = "once"
"""A feed of one row without a user. The batch that has it adds the sets that every task holds."""

INPUTS = ("truth", "train", "catalogue", "items")


class Overlap(NamedTuple):
    """The distinct items of one set, and how many of them other sets have."""

    size: int = 0
    in_truth: int = 0
    in_train: int = 0
    in_catalogue: int = 0
    new: int = 0
    """Those in the truth and not in train."""


@dataclass(eq=False)
class Overlaps(Accumulator[Measured]):
    """For each item, a flag for each of the `INPUTS` and then for each model.

    One hit proves that a model and the truth share an item. So without train and a catalogue, a
    batch in which every model has a hit adds nothing, and only sizes of 0 are then in doubt.
    """

    models: Sequence[str]
    from_rows: Sequence[str]
    """The models whose items are those of their feeds."""

    def add(self, measured: Measured) -> Iterator[Sums]:
        batch, catalogue, sets = measured.scope.batch, measured.scope.catalogue, {}
        all_hit = all(values.ranked.placements.tied.any() for values in measured.models.values())
        if "train" in batch.rows or catalogue.sources.catalogue or not all_hit:
            feeds = dict(enumerate(INPUTS[:2]))
            feeds |= {self._column(model): feed_name(model) for model in self.from_rows}
            for column, feed in feeds.items():
                stray = batch.items_without_user.get(feed, np.empty(0, np.int64))
                sets[column] = np.append(
                    pd.unique(measured.scope.rows(feed).columns["item"]), stray
                )
        yield self._flags(sets)
        if ONCE in batch.rows and batch.rows[ONCE].without_ids.any():
            sets = {
                self._column(name): values.ranker.items for name, values in measured.models.items()
            }
            sets[INPUTS.index("catalogue")] = catalogue.items.ids
            if "items" in catalogue.tables:
                sets[INPUTS.index("items")] = catalogue.index(["items"]).ids
            yield self._flags(sets)

    def _column(self, model: str) -> int:
        return len(INPUTS) + self.models.index(model)

    def _flags(self, sets: dict[int, Array]) -> Sums:
        rows, keys = pd.factorize(np.concatenate([np.empty(0, np.int64), *sets.values()]))
        flags = np.zeros((len(keys), len(INPUTS) + len(self.models)), bool)
        flags[rows, np.repeat(np.array(list(sets), int), list(map(len, sets.values())))] = True
        return Sums.of(None, keys, flags)

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 8

    def shrink(self, total: Sums) -> Sums:
        """From items to the `Overlap` of each set."""
        truth, train, catalogue = total.values.T[:3]
        others = np.array([np.ones(len(total)), truth, train, catalogue, truth & ~train])
        return Sums.of(None, np.arange(total.values.shape[1]), (others @ total.values).T)

    def result(self, total: Sums) -> tuple[dict[str, Overlap], dict[str, Overlap]]:
        """The overlaps of the inputs, and those of the models."""
        found = [Overlap(*row) for row in total.values.astype(np.int64).tolist()]
        found = found or [Overlap()] * (len(INPUTS) + len(self.models))
        inputs, models = found[: len(INPUTS)], found[len(INPUTS) :]
        return dict(zip(INPUTS, inputs, strict=True)), dict(zip(self.models, models, strict=True))
