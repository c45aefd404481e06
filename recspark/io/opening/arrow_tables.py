"""A table from the driver's memory, which reaches the tasks in a few large pieces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from recspark.io.stored import ReadColumns, StoredTable
from recspark.spark.arrow_rows import CHUNK_BYTES, ArrowColumns, Batches
from recspark.spark.frames import uploaded_frame
from recspark.spark.settings import is_connect
from recspark.spark.workers import Task

FEW_BYTES = 2**20
"""A smaller table becomes plain rows in Spark, whose queries then need no Python worker."""

_TAKES_ARROW = not pyspark.__version__.startswith("3.")
_BATCH_BYTES = 2**20


def to_spark(spark: SparkSession, table: pa.Table) -> tuple[DataFrame, StoredTable | None]:
    """The table as a DataFrame and, if it is large, also for the tasks to read."""
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    if table.nbytes > FEW_BYTES and len(set(table.column_names)) == table.num_columns:
        pieces = _pieces(spark, table)
        frame = pieces.mapInArrow(Task(_as_batches), schema)
        return frame, ArrowPieces(frame, pieces, table.schema)
    if _TAKES_ARROW and len(table):
        return spark.createDataFrame(table, schema), None
    columns = [_python_values(values) for values in table.columns]
    return spark.createDataFrame(list(zip(*columns, strict=True)), schema), None


@dataclass(frozen=True, eq=False)
class ArrowPieces(StoredTable):
    """An Arrow table, cut into pieces that are each one Spark row."""

    frame: DataFrame
    pieces: DataFrame
    schema: pa.Schema

    @property
    def types(self) -> Mapping[str, pa.DataType]:
        return {field.name: field.type for field in self.schema}

    def parts(self, names: Sequence[str]) -> tuple[DataFrame, ReadColumns]:
        return self.pieces, partial(_read_columns, names)


def _pieces(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A row for each piece, which is a stream in Arrow's IPC format."""
    rows = math.ceil(len(table) / math.ceil(table.nbytes / CHUNK_BYTES))
    pieces = [_serialized(table.slice(start, rows)) for start in range(0, len(table), rows)]
    if not _TAKES_ARROW:
        frame = uploaded_frame(spark, [(piece[0].as_py(),) for piece in pieces], "piece binary")
        return frame.repartition(len(pieces))
    frame = uploaded_frame(spark, pa.table({"piece": pa.chunked_array(pieces)}))
    # Classic Spark gives each piece of a large table a partition, and Spark Connect does not.
    return frame.repartition(len(pieces)) if is_connect(spark) else frame


def _serialized(table: pa.Table) -> pa.Array:
    """An array with the table as its one value."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    data = sink.getvalue()
    bounds = pa.array([0, data.size], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, data])


def _read(pieces: Batches) -> Iterator[pa.RecordBatch]:
    """The table's batches. All the input is read first, so that the task cannot stall."""
    for batch in list(pieces):
        for piece in batch["piece"]:
            yield from pa.ipc.open_stream(piece.as_buffer())


def _read_columns(names: Sequence[str], pieces: Batches) -> Iterator[ArrowColumns]:
    return ({name: batch[name] for name in names} for batch in _read(pieces))


def _as_batches(pieces: Batches) -> Iterator[pa.RecordBatch]:
    for batch in _read(pieces):
        rows = max(len(batch) * _BATCH_BYTES // batch.nbytes, 1)
        for start in range(0, len(batch), rows):
            yield batch.slice(start, rows)


def _python_values(values: pa.ChunkedArray) -> list[object]:
    cells = values.to_pylist()
    if pa.types.is_map(values.type):
        return [None if cell is None else dict(cell) for cell in cells]
    return list(cells)
