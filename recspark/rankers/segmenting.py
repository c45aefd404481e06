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
class Segmenting:
    """The segments, and which of their parts are the columns `attribute_0`, ... of inputs."""

    segments: Segments
    attributes: Sequence[str] = ()
    weighted: bool = False

    def groups(self, inputs: Sequence[Rows], train_events: Array) -> Groups:
        """The groups of the lists, by the first input that has each value."""
        size = len(train_events)

        def part(name: str) -> tuple[Sequence[str], Array]:
            if name not in self.attributes:
                bounds = (1, *self.segments.activity_bounds)
                return TIERS, np.searchsorted(bounds, train_events, "right")
            codes, names = np.zeros(size, np.int64), [UNKNOWN]
            if found := _first_values(inputs, f"attribute_{self.attributes.index(name)}"):
                values = found[1].dictionary_encode()
                codes[found[0]] = values.indices.to_numpy() + 1
                names += values.dictionary.to_pylist()
            if UNKNOWN in names[1:]:
                codes[codes == names.index(UNKNOWN, 1)] = 0
            return names, codes

        parts, segments = {name: part(name) for name in self.segments.parts}, []
        for cross in self.segments.crosses:
            own = [parts[name] for name in cross]
            combined, first = combinations(size, [codes for _, codes in own])
            values = [crossed([names[codes[i]] for names, codes in own]) for i in first]
            segments.append((values, combined))
        return Groups.of(size, segments)

    def weights(self, inputs: Sequence[Rows]) -> Array:
        """Each list's weight, or its rows' mean. NaN where no input has one, or one is negative."""
        weights = np.full(len(inputs[0].shape.lengths), np.nan if self.weighted else 1.0)
        for rows in (rows for rows in reversed(inputs) if "weight" in rows.columns):
            given, shape = rows.columns["weight"], rows.shape
            totals = np.bincount(shape.owner, np.where(given < 0, np.nan, given), len(weights))
            np.divide(totals, shape.lengths, out=weights, where=shape.lengths > 0)
        return weights

    def conflicts(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        """For each segment column of an input, its name and a mask of the lists that it splits."""
        for number, name in enumerate(self.attributes):
            if f"attribute_{number}" in rows.columns:
                yield name, varies(rows, f"attribute_{number}")


def varies(rows: Rows, column: str) -> Array:
    """A mask of the lists whose rows differ in a column, if the input has it."""
    if column not in rows.columns:
        return np.zeros(len(rows.shape.lengths), bool)
    changes = np.append(False, differs(rows.columns[column]))
    changes[rows.shape.starts[rows.shape.lengths > 0]] = False
    return np.asarray(rows.shape.count(changes[: len(rows.columns[column])]) > 0)


def describes(rows: Rows) -> bool:
    """Whether an input has a segment's values or the weights."""
    return any(name.startswith(("attribute_", "weight")) for name in rows.columns)


def _first_values(inputs: Sequence[Rows], column: str) -> tuple[Array, Column] | None:
    """The lists that have a value, and those values."""
    lacking, lists, values = np.ones(len(inputs[0].shape.lengths), bool), [], []
    for rows in inputs:
        if column in rows.columns:
            lists.append(np.flatnonzero(lacking & (rows.shape.lengths > 0)))
            values.append(take(rows.columns[column], rows.shape.starts[lists[-1]]))
            lacking[lists[-1]] = False
    return (np.concatenate(lists), concatenate(values)) if lists else None
