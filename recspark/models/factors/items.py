"""A factor model's item vectors in one task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recspark.core.index import ItemIndex
from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array, Ragged
from recspark.engine.spool import Spool
from recspark.models.factors.counting import TileEntries
from recspark.models.factors.vectors import ItemBlock, VectorLayout
from recspark.rankers.catalogue import BARRED, Catalogue


@dataclass
class ItemVectors:
    """The shared table `name` as blocks of vectors. Large ones wait on the task's local disk."""

    catalogue: Catalogue
    name: str
    layout: VectorLayout
    _blocks: dict[bool, Spool[ItemBlock]] = field(default_factory=dict)
    _samples: dict[int, ItemBlock] = field(default_factory=dict)

    @cached_property
    def index(self) -> ItemIndex:
        """All of the model's items, in the order in which they break ties."""
        return self.catalogue.index([self.name])

    @cached_property
    def status(self) -> Array:
        """`(items + 1,)`: the catalogue status. The last entry is for items the model lacks."""
        return np.append(self.catalogue.status(self.index.ids), BARRED)

    @cached_property
    def size(self) -> int:
        """The number of items that are not barred."""
        return int((self.status != BARRED).sum())

    def blocks(self, *, with_barred: bool = False) -> Iterable[ItemBlock]:
        """The vectors, a block at a time."""

        def read() -> Iterator[ItemBlock]:
            for table in self.catalogue.tables.chunks(self.name):
                indices = self.index.find(table["item"])
                rows = np.argsort(indices)
                rows = rows[with_barred | (self.status[indices[rows]] != BARRED)]
                factors = table["vector"].take(rows, axis=0)
                yield ItemBlock.of(indices[rows], self.layout.items(factors, table["bias"][rows]))

        if with_barred not in self._blocks:
            self._blocks[with_barred] = Spool(read())
        return self._blocks[with_barred]

    def sample(self, count: int) -> ItemBlock:
        """Items at even steps in the order of their vectors' sums, so that ids play no part."""
        count = min(count, self.size)
        if count not in self._samples:
            sums = ((b.ids, b.vectors.sum(axis=1, dtype=np.float64)) for b in self.blocks())
            indices, totals = map(np.concatenate, zip(*sums, strict=True))
            steps = (2 * np.arange(count) + 1) * len(indices) // max(2 * count, 1)
            chosen = np.sort(indices[np.argsort(totals)[steps]])
            vectors = np.empty((count, self.layout.width), np.float32)
            for block in self.blocks():
                columns = block.columns(chosen)
                vectors[columns >= 0] = block.vectors[columns[columns >= 0]]
            self._samples[count] = ItemBlock.of(chosen, vectors)
        return self._samples[count]

    def indices(self, *sets: ItemSet) -> TileEntries:
        """Each user's items in any of the sets, as indices in `index`, without barred ones."""
        owner = np.concatenate([items.shape.owner for items in sets])
        indices = self.index.find(np.concatenate([items.ids for items in sets]))
        order = np.argsort(owner, kind="stable")
        order = order[self.status[indices[order]] != BARRED]
        return TileEntries(Ragged.of(owner[order], len(sets[0].shape.lengths)), indices[order])
