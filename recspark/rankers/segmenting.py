"""Give each list its segment values, from its user's attributes and activity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recspark.core.batch import Rows
from recspark.core.groups import Groups, combinations
from recspark.core.ragged import Array
from recspark.spec.segments import TIERS, UNKNOWN, Segments, crossed


@dataclass(frozen=True)
class Segmenting:
    """The segments, and which of their parts are the columns `attribute_0`, ... of `users`."""

    segments: Segments
    attributes: Sequence[str] = ()

    def groups(self, users: Rows, train_events: Array, wanted: Array) -> Groups:
        """The groups of the `wanted` lists. The others' values mean nothing."""

        def part(name: str) -> tuple[Sequence[str], Array]:
            if name not in self.attributes:
                bounds = (1, *self.segments.activity_bounds)
                return TIERS, np.searchsorted(bounds, train_events, "right")
            known = wanted & (users.shape.lengths > 0)
            column = users.columns[f"attribute_{self.attributes.index(name)}"]
            values = column.take(users.shape.starts[known]).dictionary_encode()
            codes = np.zeros(len(wanted), np.int64)
            codes[known] = values.indices.to_numpy() + 1
            return [UNKNOWN, *values.dictionary.to_pylist()], codes

        parts, segments = {name: part(name) for name in self.segments.parts}, []
        for cross in self.segments.crosses:
            own = [parts[name] for name in cross]
            combined, first = combinations(len(wanted), [codes for _, codes in own])
            values = [crossed([names[codes[i]] for names, codes in own]) for i in first]
            segments.append((values, combined))
        return Groups.of(len(wanted), segments)


def conflicting(users: Rows) -> Array:
    """A mask of the users whose rows differ in an attribute."""
    differs = np.zeros(len(users.shape.owner), bool)
    if (users.shape.lengths > 1).any():
        for column in users.columns.values():
            codes = column.dictionary_encode().indices.to_numpy()
            differs |= codes != codes[users.shape.starts[users.shape.owner]]
    return np.asarray(users.shape.count(differs) > 0)
