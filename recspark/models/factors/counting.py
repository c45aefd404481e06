"""Count, without sorting, the items of a block that score above and equal to given scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recspark.core.ragged import Array, Ragged
from recspark.models.factors.loops import STRETCH, loops_for
from recspark.models.factors.vectors import ItemBlock

_TARGETS_A_ROW = 32
_PAIRS_HELD = 200_000


@dataclass(frozen=True)
class TileEntries:
    """A ragged array with a row for each user, such as their hits' scores or hidden items."""

    shape: Ragged
    values: Array

    def of_users(self, users: Array) -> "TileEntries":
        """Select users by index."""
        shape, index = self.shape.take(users)
        return TileEntries(shape, self.values[index])

    def columns(self, block: ItemBlock) -> "TileEntries":
        """Turn item indices into a block's columns, and drop the items that the block lacks."""
        columns = block.columns(self.values)
        return TileEntries(Ragged(self.shape.count(columns >= 0)), columns[columns >= 0])

    @property
    def cells(self) -> tuple[Array, Array]:
        """The (row, column) indices of the entries in a `(users, items)` matrix."""
        return self.shape.owner, self.values


def count_around(
    block: ItemBlock,
    users: Array,
    hidden: TileEntries,
    targets: TileEntries,
    target_ids: Array,
    watch: Callable[[Array], None] | None = None,
) -> Array:
    """`(3, targets)`: the block's items above each target score, tied, and tied with a lower id.

    `users` is `(users, width)`, and `hidden` has the columns that do not count for each.
    `target_ids` has each target's item index. `watch` is shown every product once.

    Fast float32 products settle the items that are clearly above or below a target. The few within
    the rounding error of it are scored again exactly.
    """
    counts = np.zeros((3, len(targets.values)), np.int64)
    if not (len(block.ids) and len(users) and (counts.size or watch)):
        return counts
    # To be watched, a user needs a row even without a target.
    user, filled, target, is_first_row = _deal_targets(targets.shape, least=int(watch is not None))
    vectors = users[user]
    slack = block.slack(vectors)[:, None]
    goal = np.where(target >= 0, np.append(targets.values, 0)[target], np.inf)
    upper = (goal + slack).astype(np.float32)
    lower = (goal - slack).astype(np.float32)
    own_column = np.searchsorted(block.ids, target_ids)

    def compare_exactly(cells: list[tuple[Array, Array, Array]]) -> None:
        rows, slots, columns = map(np.concatenate, zip(*cells, strict=True))
        which = target[rows, slots]
        score = block.scores(vectors, rows, columns)
        wanted = targets.values[which]
        is_tied = score == wanted
        is_tied_before = is_tied & (columns < own_column[which])
        for count, mask in zip(counts, (score > wanted, is_tied, is_tied_before), strict=True):
            count += np.bincount(which[mask], minlength=len(count))

    count_above = loops_for(len(user) * len(block.ids)).count_above
    clearly_above = np.zeros(target.shape, np.int64)
    close: list[tuple[Array, Array, Array]] = []
    held = 0
    for rows, first, tile in block.tiles(vectors, *hidden.of_users(user).cells):
        above, near = count_above(tile, filled[rows], upper[rows], lower[rows])
        clearly_above[rows] += np.einsum("ijk->ij", above)
        row, slot, column = _close_cells(tile, near > above, upper[rows], lower[rows])
        close.append((row + rows.start, slot, column + first))
        held += len(row)
        if held > _PAIRS_HELD:
            compare_exactly(close)
            close, held = [], 0
        if watch:
            watch(tile if is_first_row[rows].all() else tile[is_first_row[rows]])
    if close:
        compare_exactly(close)
    counts[0, target[target >= 0]] += clearly_above[target >= 0]
    return counts


def _close_cells(
    tile: Array, unclear: Array, upper: Array, lower: Array
) -> tuple[Array, Array, Array]:
    """The row, slot and column of the cells from `lower` to `upper`, in the marked stretches."""
    row, slot, stretch = np.unravel_index(np.flatnonzero(unclear), unclear.shape)
    cells = tile.reshape(len(tile), -1, STRETCH)[row, stretch]
    close = (cells >= lower[row, slot, None]) & (cells <= upper[row, slot, None])
    which, offset = np.divmod(np.flatnonzero(close), STRETCH)
    return row[which], slot[which], stretch[which] * STRETCH + offset


def _deal_targets(shape: Ragged, least: int) -> tuple[Array, Array, Array, Array]:
    """Deal the users' targets into rows of bounded width, fullest first.

    Each user gets at `least` so many rows, and several if they have many targets, which bounds the
    steps for one tile. Returns, for each row, its user, its number of targets, the `(rows, slots)`
    indices of those (or -1), and whether it is its user's first.
    """
    rows = Ragged(np.maximum(-(-shape.lengths // _TARGETS_A_ROW), least))
    done = rows.position * _TARGETS_A_ROW
    filled = np.minimum(shape.lengths[rows.owner] - done, _TARGETS_A_ROW)
    order = np.argsort(-filled, kind="stable")
    slots = np.arange(filled.max())
    target = (shape.starts[rows.owner] + done)[order, None] + slots
    target = np.where(slots < filled[order, None], target, -1)
    return rows.owner[order], filled[order], target, done[order] == 0
