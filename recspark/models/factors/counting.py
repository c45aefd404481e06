"""Count, without sorting, the items of a block that score above and equal to given scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recspark.core.ragged import Array, Ragged
from recspark.models.factors.loops import STRETCH, loops_for
from recspark.models.factors.vectors import ItemBlock

_TARGETS_A_ROW = 32
_PAIRS_HELD = 200_000
_SCORES_HELD = 2_000_000


@dataclass(frozen=True)
class Entries:
    """Some values for each user."""

    shape: Ragged
    values: Array

    def of_users(self, users: Array) -> "Entries":
        """The values of the given users."""
        shape, index = self.shape.take(users)
        return Entries(shape, self.values[index])

    def columns(self, block: ItemBlock) -> "Entries":
        """For values that are items, the columns of those that the block has."""
        columns = block.columns(self.values)
        return Entries(Ragged(self.shape.count(columns >= 0)), columns[columns >= 0])

    @property
    def cells(self) -> tuple[Array, Array]:
        """Each value's user, and the values."""
        return self.shape.owner, self.values


def count_around(
    block: ItemBlock,
    users: Array,
    hidden: Entries,
    targets: Entries,
    target_ids: Array,
    watch: Callable[[Array], None] | None = None,
) -> Array:
    """For each target score, the items above it, tied with it, and tied with a lower id.

    `hidden` has the columns that do not count for a user. `watch` is shown every product once.
    """
    counts = np.zeros((3, len(targets.values)), np.int64)
    if not (len(block.ids) and len(users) and (counts.size or watch)):
        return counts
    user, filled, target, opens_user = _rows(targets.shape, least=int(watch is not None))
    vectors = users[user]
    slack = block.slack(vectors)[:, None]
    goal = np.where(target >= 0, np.append(targets.values, 0)[target], np.inf)
    upper, lower = ((goal + sign * slack).astype(np.float32) for sign in (1, -1))
    own_column = np.searchsorted(block.ids, target_ids)

    def compare_exactly(rows: Array, slots: Array, columns: Array) -> None:
        which = target[rows, slots]
        score, wanted = block.scores(vectors, rows, columns), targets.values[which]
        kinds = score > wanted, score == wanted, (score == wanted) & (columns < own_column[which])
        for count, kind in zip(counts, kinds, strict=True):
            count += np.bincount(which[kind], minlength=len(count))

    count_above = loops_for(len(user) * len(block.ids)).count_above
    clear = np.zeros(target.shape, np.int64)
    close: list[tuple[Array, Array, Array]] = []
    held = 0
    for rows, first, tile in block.tiles(vectors, *hidden.of_users(user).cells):
        above, near = count_above(tile, filled[rows], upper[rows], lower[rows])
        clear[rows] += np.einsum("ijk->ij", above)
        row, slot, column = _close_cells(tile, near > above, upper[rows], lower[rows])
        close.append((row + rows.start, slot, column + first))
        held += len(row)
        if held > _PAIRS_HELD:
            compare_exactly(*map(np.concatenate, zip(*close, strict=True)))
            close, held = [], 0
        if watch:
            watch(tile if opens_user[rows].all() else tile[opens_user[rows]])
    if close:
        compare_exactly(*map(np.concatenate, zip(*close, strict=True)))
    counts[0, target[target >= 0]] += clear[target >= 0]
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


def _rows(shape: Ragged, least: int) -> tuple[Array, Array, Array, Array]:
    """Deal the targets into rows, fullest first: at `least` so many a user.

    Returns each row's user, count and targets (or -1), and whether it is its user's first. A user
    with many targets gets several rows, which bounds the steps for one tile.
    """
    rows = Ragged(np.maximum(-(-shape.lengths // _TARGETS_A_ROW), least))
    done = rows.position * _TARGETS_A_ROW
    filled = np.minimum(shape.lengths[rows.owner] - done, _TARGETS_A_ROW)
    order = np.argsort(-filled, kind="stable")
    slots = np.arange(filled.max())
    target = (shape.starts[rows.owner] + done)[order, None] + slots
    target = np.where(slots < filled[order, None], target, -1)
    return rows.owner[order], filled[order], target, done[order] == 0


def best_items(
    block: ItemBlock, users: Array, hidden: Entries, k: int
) -> tuple[Array, Array, Array]:
    """The row, column and score of each user's best k items, in order. Ties go to the lower id."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    step = max(1, _SCORES_HELD // max(len(block.ids), 1))
    for top in range(0, len(users) if len(block.ids) else 0, step):
        some = users[top : top + step]
        worse = -some @ block.vectors.T
        worse[hidden.of_users(np.arange(top, top + len(some))).cells] = np.inf
        last = min(k, len(block.ids)) - 1
        limit = np.partition(worse, last, axis=1)[:, last] + 2 * block.slack(some)
        rows, columns = np.nonzero(worse <= np.minimum(limit, np.finfo(np.float32).max)[:, None])
        scores = block.scores(some, rows, columns)
        keep = first_k(rows, len(some), columns, scores, k)
        found.append((rows[keep] + top, columns[keep], scores[keep]))
    rows, columns, scores = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, scores


def first_k(rows: Array, users: int, id_order: Array, scores: Array, k: int) -> Array:
    """The indices of each row's best k entries, in order. `rows` is ascending."""
    return np.lexsort((id_order, -scores, rows))[Ragged.of(rows, users).position < k]
