"""The engine's inputs: normalized rows, and the queries that pack them into blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from recspark.engine.blocks import TEXT, Layout, block_schema
from recspark.engine.pack import Pack
from recspark.spark.arrow_rows import ArrowRows
from recspark.spark.frames import union


@dataclass(frozen=True)
class ShuffleInput:
    """Rows with a `user`, or a shared table without one.

    Columns hold numbers or text. `item`, if there is one, is a 64-bit key. It may be an array, and
    other columns may then be parallel arrays: the rows gain a `position`, from 0. Only `user`,
    `item` and floats may be null. A `request` tells a user's lists apart.
    """

    rows: ArrowRows
    label: str | None = None
    """How errors name the input. With a label, a user's rows are held to `MAX_USER_ROWS`."""
    dimensions: int | None = None
    """The length of the arrays in the column `vector`."""

    def layout(self, name: str) -> Layout:
        """The schema of this input's blocks."""

        def dtype(column: str, kind: pa.DataType) -> np.dtype[Any]:
            while hasattr(kind, "value_type"):  # Arrays and dictionaries.
                kind = kind.value_type
            if pa.types.is_string(kind) or pa.types.is_large_string(kind):
                return TEXT
            shape = (self.dimensions or 0,) if column == "vector" else ()
            return np.dtype((kind.to_pandas_dtype(), shape))

        types = {column: dtype(column, kind) for column, kind in self.rows.types.items()}
        user = types.pop("user", np.dtype(np.int64))
        return Layout(name, user=user, columns=types, label=self.label)


def layouts_of(shuffle_inputs: Mapping[str, ShuffleInput]) -> list[Layout]:
    """The inputs' layouts. An input's index here is its number in the blocks."""
    return [shuffle_input.layout(name) for name, shuffle_input in shuffle_inputs.items()]


def packed(shuffle_inputs: Mapping[str, ShuffleInput], buffers: int) -> DataFrame:
    """A query for the blocks of all the inputs, each padded to `buffers` buffers."""
    parts = []
    for number, (name, shuffle_input) in enumerate(shuffle_inputs.items()):
        pack = Pack(number, shuffle_input.layout(name), buffers)
        parts.append(shuffle_input.rows.map_in_arrow(pack, block_schema(buffers)))
    return union(parts)
