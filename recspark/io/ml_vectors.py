"""Read Spark ML's vectors with plain SQL, which also runs on Spark Connect."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

_SPARSE = 0
_DENSE = 1
_STORED = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
"""The struct as which Spark stores a vector."""


def is_vector(kind: T.DataType) -> bool:
    """Whether a type is Spark ML's vector, or the struct that holds one."""
    if isinstance(kind, T.UserDefinedType):
        kind = kind.sqlType()
    return isinstance(kind, T.StructType) and kind.names == [field.name for field in _STORED]


def as_array(vectors: Column, kind: T.DataType) -> Column:
    """Dense and sparse vectors as arrays of doubles."""
    stored = F.unwrap_udt(vectors) if isinstance(kind, T.UserDefinedType) else vectors

    def entry(zero: Column, index: Column) -> Column:
        # In Spark 3.5, F.array_position takes only a constant.
        place = F.call_function("array_position", stored["indices"], index).cast("int")
        return F.when(place > 0, stored["values"][place - 1]).otherwise(zero)

    filled = F.transform(F.array_repeat(F.lit(0.0), stored["size"]), entry)
    return F.when(stored["type"] == _SPARSE, filled).otherwise(stored["values"])


def vectors_in_arrow(cells: Iterable[Any]) -> pa.Array:
    """Convert a pandas column of Spark ML's vectors to Arrow structs. Other cells become null."""

    def stored(cell: Any) -> dict[str, Any] | None:
        if not hasattr(cell, "toArray"):
            return None
        if not hasattr(cell, "indices"):
            return {"type": _DENSE, "values": cell.values}
        return {"type": _SPARSE, "size": cell.size, "indices": cell.indices, "values": cell.values}

    return pa.array(list(map(stored, cells)), _STORED)
