"""Each user's best k items, found in one pass that leaves a user once their answer is known.

A metric at k only asks whether fewer than k items beat a relevant one. So each tile of scores is
compared with one threshold for each user, and only the few cells that reach it are looked at.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from recspark.core.ragged import Array, Ragged, spans, stable_order
from recspark.models.factors.counting import TileEntries
from recspark.models.factors.loops import STRETCH, Loops
from recspark.models.factors.vectors import ItemBlock

FIRST_STAGE = 1024
"""The items that are scored before the thresholds are first raised."""

_LONGEST_STAGE = 16_384
_CELLS_HELD = 500_000
_LAST_ITEM = 2**32 - 1


def entry_keys(scores: Array, items: Array | int) -> Array:
    """One integer for each float32 score and item index. The best sort first, and ties by item."""
    bits = (scores + np.float32(0)).view(np.int32)  # Adding 0 makes -0 equal to 0.
    return np.asarray((~_flip_negatives(bits)).astype(np.int64) << 32 | items)


def _scores_of(keys: Array) -> Array:
    return _flip_negatives(~(keys >> 32).astype(np.int32)).view(np.float32)


def _flip_negatives(bits: Array) -> Array:
    """Turn the bits of float32 scores into integers that sort alike, or such integers back."""
    return np.asarray(bits ^ (bits >> 31) & np.int32(2**31 - 1))


_EMPTY = int(entry_keys(np.array([-np.inf], np.float32), 0)[0])


@dataclass
class Leaders:
    """The best k items that each of some users has been offered.

    Attributes:
        users: `(users, width)` vectors.
        targets: The scores whose ranks are wanted, for each user in ascending order.
        names_items: Whether the best items themselves are wanted. If not, a score is only exact
            where that matters to a target, and items below all targets are passed over.
        keys: `(users, k)` `entry_keys`, best first.
        surplus: `(users,)`: how many more items tie with the k-th.
        loops: The loops over the scores.
    """

    users: Array
    targets: TileEntries
    names_items: bool
    keys: Array
    surplus: Array
    loops: Loops

    @classmethod
    def among(
        cls,
        blocks: Iterable[ItemBlock],
        users: Array,
        masked: TileEntries,
        targets: TileEntries,
        *,
        k: int,
        names_items: bool,
        loops: Loops,
    ) -> "Leaders":
        """Go through the blocks' items, less each user's `masked` item indices."""
        leaders = cls(
            users=users,
            targets=TileEntries(targets.shape, targets.shape.sort(targets.values)),
            names_items=names_items,
            keys=np.full((len(users), k), _EMPTY),
            surplus=np.zeros(len(users), np.int64),
            loops=loops,
        )
        for block, stages in _in_stages(blocks):
            hidden, slack = masked.columns(block), block.slack(users)
            for columns in stages:
                thresholds = leaders._thresholds()
                if np.isposinf(thresholds).all():
                    return leaders
                leaders._scan(block, columns, hidden, thresholds - slack, slack)
        return leaders

    def around(self, rows: Array, scores: Array, items: Array) -> Array:
        """`(3, targets)`: the items above each target, tied, and tied with a lower index.

        The counts are exact as far as the first k ranks go. For a target that k items beat, the
        first is a lower bound from k up, and the others are 0.
        """
        shape = Ragged(np.full(len(self.keys), self.keys.shape[1]))
        above, before, through = (
            shape.bisect(self.keys.ravel(), rows, entry_keys(scores, item), np.less)
            for item in (0, items, _LAST_ITEM)
        )
        last, surplus = _scores_of(self.keys[:, -1])[rows], self.surplus[rows]
        tied = through - above + surplus * (scores == last)
        return np.array([above + surplus * (scores < last), tied, before - above])

    def best(self, rows: Array, scores: Array, items: Array, k: int) -> tuple[Array, Array]:
        """The row and item index of each user's best k, once some masked items are put back."""
        self._merge(rows, entry_keys(scores, items))
        keys = self.keys[:, :k]
        filled = keys != _EMPTY
        return np.nonzero(filled)[0], keys[filled] & _LAST_ITEM

    def _thresholds(self) -> Array:
        """`(users,)`: the lowest score that still matters. It is infinite for a finished user."""
        last = _scores_of(self.keys[:, -1])
        return last if self.names_items else self._next_target(np.arange(len(last)), last)

    def _next_target(self, rows: Array, scores: Array) -> Array:
        """Each row's lowest target from a score up, or infinity."""
        shape, ascending = self.targets.shape, self.targets.values
        below = shape.bisect(ascending, rows, scores, np.less)
        index = np.where(below < shape.lengths[rows], shape.starts[rows] + below, -1)
        return np.asarray(np.append(ascending, np.float32(np.inf))[index])

    def _scan(
        self, block: ItemBlock, columns: slice, hidden: TileEntries, limits: Array, slack: Array
    ) -> None:
        """Take in the columns' items whose products reach their user's limit."""
        active = np.flatnonzero(limits < np.inf)
        limits = limits[active].astype(np.float32)
        k = self.keys.shape[1]
        lacks_items = self.keys[active, -1] == _EMPTY
        cells: list[tuple[Array, Array, Array]] = []
        held = 0
        tiles = block.tiles(self.users[active], *hidden.of_users(active).cells, columns)
        for rows, first, tile in tiles:
            if k < tile.shape[1] and lacks_items[rows].any():
                # Until a user has k items, the tile itself gives a limit.
                kth = _reached_by(tile, k)
                limits[rows] = np.fmax(limits[rows], kth - 2 * slack[active[rows]])
                lacks_items[rows] = np.isnan(kth)
            found = self.loops.cells_from(tile, limits[rows])
            row, column = np.divmod(found, tile.shape[1])
            cells.append((active[rows][row], column + first, tile.ravel()[found]))
            held += len(found)
            if held > _CELLS_HELD:
                self._take(block, cells, slack)
                cells, held = [], 0
        if held:
            self._take(block, cells, slack)

    def _take(
        self, block: ItemBlock, cells: list[tuple[Array, Array, Array]], slack: Array
    ) -> None:
        """Take in cells, given as (rows, columns, products), with exact scores where needed."""
        rows, columns, scores = map(np.concatenate, zip(*cells, strict=True))
        order = stable_order(rows, len(self.users))
        rows, columns, scores = rows[order], columns[order], scores[order]
        if self.names_items:
            scores = block.scores(self.users, rows, columns)
        else:
            error = slack[rows]
            close = np.flatnonzero(self._next_target(rows, scores - error) <= scores + error)
            scores[close] = block.scores(self.users, rows[close], columns[close])
        self._merge(rows, entry_keys(scores, block.ids[columns]))

    def _merge(self, rows: Array, keys: Array) -> None:
        """Keep each user's best k of their old keys and these. `rows` is ascending."""
        k = self.keys.shape[1]
        shape = Ragged.of(rows, len(self.users))
        # Users with similar numbers of new keys share a grid, so that none widens the others'.
        size_class = np.frexp(shape.lengths // k)[1]
        for size in np.unique(size_class[shape.lengths > 0]):
            alike = np.flatnonzero((size_class == size) & (shape.lengths > 0))
            for some in spans(shape.lengths[alike] + k, _CELLS_HELD):
                users = alike[some]
                new, index = shape.take(users)
                grid = np.full((len(users), k + new.lengths.max()), _EMPTY)
                grid[:, :k] = self.keys[users]
                grid[new.owner, k + new.position] = keys[index]
                old_last = grid[:, k - 1] >> 32
                grid.sort(axis=1)
                last = grid[:, k - 1] >> 32
                dropped_ties = np.count_nonzero(grid[:, k:] >> 32 == last[:, None], axis=1)
                surplus = self.surplus[users] * (last == old_last) + dropped_ties
                self.surplus[users] = surplus * (grid[:, k - 1] != _EMPTY)
                self.keys[users] = grid[:, :k]


def _reached_by(tile: Array, k: int) -> Array:
    """`(rows,)`: a high score that at least k of the row's cells reach, or NaN if none is found."""
    groups = 2 ** (2 * k).bit_length()
    if groups <= STRETCH:
        tile = np.fmax.reduce(tile.reshape(len(tile), -1, groups), axis=1)
    return np.asarray(-np.sort(-tile, axis=1)[:, k - 1])


def _in_stages(blocks: Iterable[ItemBlock]) -> Iterator[tuple[ItemBlock, list[slice]]]:
    """Cut each block's columns into stages, after each of which the thresholds are raised.

    A stage is at most as long as all before it, and so brings each user about k better items.
    """
    done = 0
    for block in blocks:
        stages, start = [], 0
        while start < len(block.ids):
            end = min(start + min(max(done, FIRST_STAGE), _LONGEST_STAGE), len(block.ids))
            stages.append(slice(start, end))
            done, start = done + end - start, end
        yield block, stages
