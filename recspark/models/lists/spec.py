"""A model given as a column of a table."""

from collections.abc import Mapping
from dataclasses import dataclass

from recspark.io.tables import Table


@dataclass(frozen=True)
class Scores:
    """The model whose scores are one column of a table, or by objective's name one for each.

    Several such models of one log are read in one scan. A rank column is ignored.
    """

    table: Table
    column: str | Mapping[str, str]
