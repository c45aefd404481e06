"""Remove Spark's collations, so that Spark compares text byte by byte, as the engine does."""

import json

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.spark.sql import quoted


def without_collations(frame: DataFrame) -> DataFrame:
    """The same rows, with plain text in every column that has a collation at any depth."""
    casts = {
        field.name: F.col(quoted(field.name)).cast(_uncollated(field.dataType))
        for field in frame.schema
        if "__COLLATIONS" in json.dumps(field.jsonValue())
    }
    return frame.withColumns(casts) if casts else frame


def _uncollated(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_uncollated(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(_uncollated(kind.keyType), _uncollated(kind.valueType))
    if isinstance(kind, T.StructType):
        return T.StructType(
            [T.StructField(field.name, _uncollated(field.dataType)) for field in kind]
        )
    return T.StringType() if isinstance(kind, T.StringType) else kind
