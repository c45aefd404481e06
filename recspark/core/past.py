"""What a user had before a request: their earlier events, and then the request's history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.batch import Rows
from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array, Ragged, find, run_starts, runs

HISTORY = "history"
"""The built-in grouping of items by whether they are in a list's past."""

REPEAT, NEW = "repeat", "new"
"""The two values of that grouping."""

HISTORIES = "histories"
"""The shuffle input with each request's earlier items."""


@dataclass(frozen=True)
class Past:
    """Each list's earlier items.

    Attributes:
        items: The distinct ones, with their numbers of events as values.
        span: That of the keys of `items`. See `with_codes`.
    """

    items: ItemSet
    span: int

    @classmethod
    def of(cls, parts: Sequence[Rows], span: int) -> "Past":
        """Join inputs whose rows are one event each, or as many as their `value` says."""
        rows = joined(parts, [part.columns.get("value", 1.0) for part in parts])
        keys = rows.shape.owner * span + rows.columns["code"]
        order = rows.shape.argsort(rows.columns["code"])
        pairs = runs(keys[order])
        first = order[pairs.starts]
        events = np.bincount(pairs.owner, rows.columns["value"][order], len(first))
        shape = Ragged(rows.shape.count(first))
        return cls(ItemSet(shape, keys[first], events, first, rows.columns), span)

    def has(self, shape: Ragged, ids: Array) -> Array:
        """`(entries,)`: whether each of some lists' items, given by key, is in its list's past."""
        known, codes = self._codes
        index = known.get_indexer(pd.Index(ids))
        keys = shape.owner * self.span + np.append(codes, 0)[index]
        return np.asarray((index >= 0) & (find(self.items.keys, keys) >= 0))

    @cached_property
    def _codes(self) -> tuple[pd.Index, Array]:
        """The keys of the items in any list's past, and the code of each."""
        number, ids = pd.factorize(self.items.ids)
        codes = np.empty(len(ids), np.int64)
        codes[number] = self.items.column("code")
        return pd.Index(ids), codes


def joined(parts: Sequence[Rows], values: Sequence[Array | float]) -> Rows:
    """Each list's rows of all the parts in turn, with `item`, `code` and each part's `value`."""
    shape = Ragged(np.sum([part.shape.lengths for part in parts], axis=0))
    size = int(shape.lengths.sum())
    kinds = {"item": np.int64, "code": np.int64, "value": np.float64}
    columns: dict[str, Array] = {name: np.empty(size, kind) for name, kind in kinds.items()}
    starts = shape.starts
    for part, value in zip(parts, values, strict=True):
        places = np.repeat(starts, part.shape.lengths) + part.shape.position
        columns["item"][places] = part.columns["item"]
        columns["code"][places] = part.columns["code"]
        columns["value"][places] = value
        starts = starts + part.shape.lengths
    return replace(parts[0], shape=shape, columns=columns)


class _Occurrences:
    """Counts how often a code occurs in a range of an array of codes."""

    def __init__(self, codes: Array) -> None:
        self._span = len(codes) + 1
        self._keys = np.sort(codes * self._span + np.arange(len(codes)))

    def count(self, codes: Array, starts: Array, lengths: Array) -> Array:
        first = codes * self._span + starts
        before, through = np.searchsorted(self._keys, [first, first + lengths])
        return np.asarray(through - before)


def shared_events(events: Rows, history: Rows) -> Array:
    """`(history rows,)`: whether the row is one of its user's `events`, whose `value` is the time.

    A history has no times. But if it reaches back into the events, a stretch of it repeats the
    latest of them, and goes back to its own start or to theirs. This finds the longest such
    stretch. Events with equal times may come in any order.
    """
    owner, position, rows = history.shape.owner, history.shape.position, len(history.shape.owner)
    times = np.nan_to_num(events.columns.get("value", np.empty(0)), nan=-np.inf)
    latest_first = events.shape.argsort(-times)
    moments = runs(events.shape.owner, times[latest_first])
    codes, _ = pd.factorize(np.append(history.columns["item"], events.columns["item"]))
    in_history = _Occurrences(codes[:rows])
    in_events = _Occurrences(codes[rows:][latest_first])

    # Any row may be the stretch's last. Each step compares all that are left with one more event.
    last, size = np.zeros((2, len(history.shape.lengths)), np.int64)
    ends, steps = np.flatnonzero(events.shape.lengths[owner]), 0
    while len(ends):
        row, event = ends - steps, events.shape.starts[owner[ends]] + steps
        moment = moments.owner[event]
        needed = in_history.count(codes[row], row, moments.position[event] + 1)
        had = in_events.count(codes[row], moments.starts[moment], moments.lengths[moment])
        ends = ends[needed <= had]
        steps += 1
        is_whole = (position[ends] < steps) | (events.shape.lengths[owner[ends]] == steps)
        whole, ends = ends[is_whole], ends[~is_whole]
        whole = whole[run_starts(owner[whole])]
        last[owner[whole]], size[owner[whole]] = position[whole], steps
    return np.asarray((position <= last[owner]) & (position > (last - size)[owner]))


def one_history(rows: Rows) -> tuple[Rows, Array]:
    """Each list's history once and in order, although each of its rows in the truth has a copy.

    Also returns a `(lists,)` mask of the lists whose copies differ.
    """
    differs = np.zeros(len(rows.shape.lengths), bool)
    if "position" not in rows.columns or (rows.columns["position"] == rows.shape.position).all():
        return rows, differs
    order = rows.shape.argsort(rows.columns["position"])
    owner, items = rows.shape.owner, rows.columns["item"][order]
    is_first = run_starts(owner, rows.columns["position"][order])
    differs[owner[run_starts(items) & ~is_first]] = True

    # Copies of one length have every position equally often.
    first = np.flatnonzero(is_first)
    copies = np.diff(first, append=len(order))
    differs[owner[first][run_starts(copies) & ~run_starts(owner[first])]] = True
    columns = {name: column[order[first]] for name, column in rows.columns.items()}
    return replace(rows, shape=Ragged(rows.shape.count(first)), columns=columns), differs
