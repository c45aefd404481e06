"""Give each list its segment values and its weight, from the inputs that have them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recspark.core.batch import Column, Rows, concatenate, take
from recspark.core.groups import Groups, combinations
from recspark.core.ragged import Array
from recspark.core.requests import differs
from recspark.spec.segments import TIERS, UNKNOWN, Segments, crossed


@dataclass(frozen=True)
class Segmenter:
    """Assigns lists to segments, and gives them their weights."""

    segments: Segments
    attributes: Sequence[str] = ()
    """The segment columns that inputs have, as `attribute_0`, ... Any other is the activity tier.
    """
    weighted: bool = False

    def groups(self, inputs: Sequence[Rows], train_events: Array) -> Groups:
        """Group the lists. A segment's value comes from the first of `inputs` that has one."""
        size = len(train_events)
        parts = {name: self._values(name, inputs, train_events) for name in self.segments.parts}
        segments = []
        for cross in self.segments.crosses:
            own = [parts[name] for name in cross]
            combined, first_lists = combinations(size, [codes for _, codes in own])
            values = []
            for first in first_lists:
                values.append(crossed([names[codes[first]] for names, codes in own]))
            segments.append((values, combined))
        return Groups.of(size, segments)

    def _values(
        self, name: str, inputs: Sequence[Rows], train_events: Array
    ) -> tuple[Sequence[str], Array]:
        """The values of one uncrossed segment, and the `(lists,)` index of each list's value."""
        if name not in self.attributes:
            bounds = (1, *self.segments.activity_bounds)
            return TIERS, np.searchsorted(bounds, train_events, "right")
        names = [UNKNOWN]
        codes = np.zeros(len(train_events), np.int64)
        if found := _first_values(inputs, f"attribute_{self.attributes.index(name)}"):
            lists, values = found
            encoded = values.dictionary_encode()
            codes[lists] = encoded.indices.to_numpy() + 1
            names += encoded.dictionary.to_pylist()
        if UNKNOWN in names[1:]:
            codes[codes == names.index(UNKNOWN, 1)] = 0
        return names, codes

    def weights(self, inputs: Sequence[Rows]) -> Array:
        """`(lists,)`: the mean weight of the list's rows. NaN if it has none, or a negative one."""
        weights = np.full(len(inputs[0].shape.lengths), np.nan if self.weighted else 1.0)
        for rows in reversed(inputs):  # The first input that has a weight overwrites the others.
            if "weight" not in rows.columns:
                continue
            given, shape = rows.columns["weight"], rows.shape
            totals = np.bincount(shape.owner, np.where(given < 0, np.nan, given), len(weights))
            np.divide(totals, shape.lengths, out=weights, where=shape.lengths > 0)
        return weights

    def conflicts(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        """Yield each segment column of an input, with a mask of the lists whose rows disagree."""
        for number, name in enumerate(self.attributes):
            if f"attribute_{number}" in rows.columns:
                yield name, varies(rows, f"attribute_{number}")


def varies(rows: Rows, column: str) -> Array:
    """`(lists,)`: whether the list's rows differ in a column. False if the input lacks it."""
    if column not in rows.columns:
        return np.zeros(len(rows.shape.lengths), bool)
    changes = np.append(False, differs(rows.columns[column]))
    changes[rows.shape.starts[rows.shape.lengths > 0]] = False
    return np.asarray(rows.shape.count(changes[: len(rows.columns[column])]) > 0)


def describes(rows: Rows) -> bool:
    """Whether an input has a segment's values or the weights."""
    return any(name.startswith(("attribute_", "weight")) for name in rows.columns)


def _first_values(inputs: Sequence[Rows], column: str) -> tuple[Array, Column] | None:
    """The lists that have a value in `column`, and each one's from the first input with any."""
    lacking = np.ones(len(inputs[0].shape.lengths), bool)
    lists, values = [], []
    for rows in inputs:
        if column in rows.columns:
            lists.append(np.flatnonzero(lacking & (rows.shape.lengths > 0)))
            values.append(take(rows.columns[column], rows.shape.starts[lists[-1]]))
            lacking[lists[-1]] = False
    return (np.concatenate(lists), concatenate(values)) if lists else None
