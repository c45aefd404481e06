"""Count, without sorting, the items of a block that score above and equal to given scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from recspark.kernels.ragged import Array, Ragged
from recspark.kernels.vectors import ItemBlock

_TARGETS_A_ROW = 32
_PAIRS_HELD = 200_000
_SCORES_HELD = 2_000_000


@dataclass(frozen=True)
class Entries:
    """Some values for each user."""

    shape: Ragged
    values: Array

    def of_users(self, users: Array) -> tuple[Array, Array]:
        """The values of the given users, and for each value its user's place among them."""
        taken = Ragged(self.shape.lengths[users])
        return taken.owner, self.values[self.shape.starts[users][taken.owner] + taken.position]


def count_around(
    block: ItemBlock, users: Array, hidden: Entries, targets: Entries, target_ids: Array
) -> Array:
    """For each target score, the items above it, tied with it, and tied with a lower id.

    `hidden` has the columns that do not count for a user.
    """
    counts = np.zeros((3, len(targets.values)), np.int64)
    if not counts.size or not len(block.ids):
        return counts
    user, filled, target = _rows(targets.shape)
    vectors = users[user]
    slack = block.slack(vectors)[:, None]
    goal = np.where(target >= 0, targets.values[target], np.inf)
    upper, lower = ((goal + sign * slack).astype(np.float32) for sign in (1, -1))
    own_column = np.searchsorted(block.ids, target_ids)

    def settle(rows: Array, slots: Array, columns: Array) -> None:
        which = target[rows, slots]
        score, wanted = block.scores(vectors, rows, columns), targets.values[which]
        kinds = score > wanted, score == wanted, (score == wanted) & (columns < own_column[which])
        for count, kind in zip(counts, kinds, strict=True):
            count += np.bincount(which[kind], minlength=len(count))

    clear = np.zeros(target.shape, np.int64)
    close: list[tuple[Array, Array, Array]] = []
    held = 0
    for rows, first, tile in block.tiles(vectors, *hidden.of_users(user)):
        with _unbuffered():
            doubtful = _compare(tile, filled[rows], upper[rows], lower[rows], clear[rows])
        row, column = np.divmod(np.flatnonzero(doubtful), tile.shape[1])
        value = tile[row, column, None]
        pair, slot = np.nonzero((value >= lower[rows][row]) & (value <= upper[rows][row]))
        close.append((row[pair] + rows.start, slot, column[pair] + first))
        held += len(pair)
        if held > _PAIRS_HELD:
            settle(*map(np.concatenate, zip(*close, strict=True)))
            close, held = [], 0
    if close:
        settle(*map(np.concatenate, zip(*close, strict=True)))
    counts[0, target[target >= 0]] += clear[target >= 0]
    return counts


def _compare(tile: Array, filled: Array, upper: Array, lower: Array, clear: Array) -> Array:
    """Add the cells above each `upper` to `clear`, and mark those from a `lower` to its `upper`."""
    doubtful, above, near = np.zeros((3, *tile.shape), bool)
    for slot in range(filled[0]):
        # Rows with more targets come first, so those that have this slot are a prefix.
        some = slice(np.count_nonzero(filled > slot))
        np.greater(tile[some], upper[some, slot, None], out=above[some])
        np.greater_equal(tile[some], lower[some, slot, None], out=near[some])
        clear[some, slot] += _count_rows(above[some])
        near[some] ^= above[some]
        doubtful[some] |= near[some]
    return np.asarray(doubtful)


@contextmanager
def _unbuffered() -> Iterator[None]:
    """NumPy copies rows that are shorter than its buffer, which triples a comparison's time."""
    previous = np.setbufsize(512)
    try:
        yield
    finally:
        np.setbufsize(previous)


def _rows(shape: Ragged) -> tuple[Array, Array, Array]:
    """Deal the targets into rows, fullest first: each row's user, count, and targets (or -1).

    A user with many targets gets several rows, which bounds the steps for one tile.
    """
    rows = Ragged(-(-shape.lengths // _TARGETS_A_ROW))
    done = rows.position * _TARGETS_A_ROW
    filled = np.minimum(shape.lengths[rows.owner] - done, _TARGETS_A_ROW)
    order = np.argsort(-filled, kind="stable")
    slots = np.arange(filled.max())
    target = (shape.starts[rows.owner] + done)[order, None] + slots
    return rows.owner[order], filled[order], np.where(slots < filled[order, None], target, -1)


def _count_rows(mask: Array) -> Array:
    """The true cells in each row, added eight at a time as the bytes of 64-bit words."""
    words = mask.view(np.uint64)
    # A byte holds 255, so a row is summed in stretches shorter than that.
    lanes = np.add.reduceat(words, np.arange(0, words.shape[1], 255), axis=1)
    return np.asarray(lanes.view(np.uint8).sum(axis=1, dtype=np.int64))


def best_items(
    block: ItemBlock, users: Array, hidden: Entries, k: int
) -> tuple[Array, Array, Array]:
    """The row, column and score of each user's best k items, in order. Ties go to the lower id."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    step = max(1, _SCORES_HELD // max(len(block.ids), 1))
    for top in range(0, len(users) if len(block.ids) else 0, step):
        some = users[top : top + step]
        worse = -some @ block.vectors.T
        worse[hidden.of_users(np.arange(top, top + len(some)))] = np.inf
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
