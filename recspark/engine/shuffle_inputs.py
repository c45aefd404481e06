"""The engine's inputs: normalized DataFrames, and the queries that pack them into blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.engine.blocks import TEXT, Layout, block_schema
from recspark.engine.pack import Pack
from recspark.spark.frames import union

_NUMBERS = {"long": np.int64, "integer": np.int32, "double": np.float64, "float": np.float32}
_LONGEST_ARRAY = 256


@dataclass(frozen=True)
class ShuffleInput:
    """Rows with a `user`, or a shared table without one.

    Columns hold numbers or text. `item`, if there is one, is a 64-bit key. It may be an array, and
    other columns may then be parallel arrays: the rows gain a `position`, from 0. Only `user`,
    `item` and floats may be null. A `request` tells a user's lists apart.
    """

    rows: DataFrame
    label: str | None = None
    """How errors name the input. With a label, a user's rows are held to `MAX_USER_ROWS`."""
    dimensions: int | None = None
    """The length of the arrays in the column `vector`."""

    def layout(self, name: str) -> Layout:
        """The schema of this input's blocks."""

        def dtype(field: T.StructField) -> np.dtype[Any]:
            kind = getattr(field.dataType, "elementType", field.dataType)
            if isinstance(kind, T.StringType):
                return TEXT
            shape = (self.dimensions or 0,) if field.name == "vector" else ()
            return np.dtype((_NUMBERS[kind.typeName()], shape))

        types = {field.name: dtype(field) for field in self.rows.schema}
        if self._array_columns:
            types["position"] = np.dtype(np.int32)
        user = types.pop("user", np.dtype(np.int64))
        return Layout(name, user=user, columns=types, label=self.label)

    @property
    def _array_columns(self) -> list[str]:
        return [name for name, kind in self.rows.dtypes if "array" in kind and name != "vector"]

    def short_rows(self) -> DataFrame:
        """The rows with long arrays cut up, since Spark sizes Arrow batches in rows."""
        if not self._array_columns:
            return self.rows
        whole = ", ".join(self._array_columns)
        cut = ", ".join(f"slice({n}, at + 1, {_LONGEST_ARRAY}) AS {n}" for n in self._array_columns)
        pieces = F.expr(
            f"if(size(item) > {_LONGEST_ARRAY}, "
            f"transform(sequence(0, size(item) - 1, {_LONGEST_ARRAY}), "
            f"at -> struct({cut}, at AS position)), array(struct({whole}, 0 AS position)))"
        )
        plain = [name for name in self.rows.columns if name not in self._array_columns]
        return self.rows.select(*plain, F.inline(pieces))


def layouts_of(shuffle_inputs: Mapping[str, ShuffleInput]) -> list[Layout]:
    """The inputs' layouts. An input's index here is its number in the blocks."""
    return [shuffle_input.layout(name) for name, shuffle_input in shuffle_inputs.items()]


def packed(shuffle_inputs: Mapping[str, ShuffleInput], buffers: int) -> DataFrame:
    """A query for the blocks of all the inputs, each padded to `buffers` buffers."""
    parts = []
    for number, (name, shuffle_input) in enumerate(shuffle_inputs.items()):
        pack = Pack(number, shuffle_input.layout(name), buffers)
        parts.append(shuffle_input.short_rows().mapInArrow(pack, block_schema(buffers)))
    return union(parts)
