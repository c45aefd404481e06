"""A model given as probabilities."""

from dataclasses import dataclass

from recspark.io.tables import Table


@dataclass(frozen=True)
class Policy:
    """A table of the item, the position (from 1) and the `probability` of showing the one there.

    With the user or the request column too, it depends on them.
    """

    table: Table
