"""Parquet files, which the tasks read by row group."""

import logging
import math
import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from recspark.io.stored import ReadColumns, StoredTable
from recspark.spark.arrow_rows import ArrowColumns, Batches, chunks
from recspark.spark.errors import OVERWRITTEN
from recspark.spark.settings import is_one_machine
from recspark.spark.storage import Storage, storage_of
from recspark.spark.workers import Task

log = logging.getLogger(__name__)

TASK_BYTES = 64 * 2**20
"""In memory. A task reads about this much, and a larger row group in batches of this size."""
_FOOTERS_A_TASK = 50
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Footer(NamedTuple):
    """What a file says of itself."""

    schema: pa.Schema
    rows: Sequence[int]
    """Of each row group."""
    sizes: Sequence[Mapping[str, int]]
    """For each row group, about the bytes in memory of each column of text or of arrays."""
    stamp: tuple[int, int]


class Piece(NamedTuple):
    """One row group of a file."""

    path: str
    row_group: int
    stamp: tuple[int, int]
    batch_rows: int
    constants: Mapping[str, str | None]
    """The values of the wanted columns that the file's partition folders give."""


@dataclass(frozen=True, eq=False)
class ParquetFiles(StoredTable):
    """The files of an input, as Spark has listed them.

    Attributes:
        frame: The same rows in Spark.
        files: Their addresses.
        filtered: The columns by which the files were chosen, which only their folders may hold.
        is_plain: Given the number of rows in the files, whether those are the table's rows and
            columns as they are.
    """

    frame: DataFrame
    files: Sequence[str]
    filtered: Collection[str] = ()
    is_plain: Callable[[int], bool] = lambda rows: True

    @cached_property
    def _storage(self) -> Storage | None:
        return storage_of(self.frame.sparkSession, self.files)

    @cached_property
    def footers(self) -> Sequence[Footer]:
        """Each file's footer, or none at all if the workers cannot open one of the files."""
        if self._storage is None:
            return []
        spark, tasks = self.frame.sparkSession, math.ceil(len(self.files) / _FOOTERS_A_TASK)
        if tasks == 1 and is_one_machine(spark):
            found = [_footers_or_error(self._storage, self.files)]
        else:
            read = Task(partial(_read_footers, self._storage, self.files))
            rows = spark.range(0, len(self.files), 1, tasks).mapInArrow(read, "footers binary")
            found = [pickle.loads(row.footers) for row in rows.collect()]
        if errors := [each for each in found if isinstance(each, str)]:
            log.info("Spark reads an input that the workers cannot open: %s", errors[0])
            return []
        return [footer for each in found if not isinstance(each, str) for footer in each]

    @property
    def has_rows(self) -> bool:
        """Whether the table is known to have a row."""
        return bool(self.types) and any(any(footer.rows) for footer in self.footers)

    @property
    def is_uniform(self) -> bool:
        """Whether all files are known to have the same columns."""
        return len({tuple(footer.schema.names) for footer in self.footers}) == 1

    @cached_property
    def types(self) -> Mapping[str, pa.DataType]:
        if not self.footers or not self.is_plain(sum(sum(each.rows) for each in self.footers)):
            return {}
        fields = [{(field.name, field.type) for field in each.schema} for each in self.footers]
        in_files = {name.casefold() for name, _ in set.union(*fields)}
        in_folders = {name.casefold() for name in folder_values(self.files[0])}
        if in_files & {name.casefold() for name in self.filtered}:
            return {}
        # Of a column that is both in the files and in a folder's name, Spark knows which counts.
        in_all = set.intersection(*fields)
        types = {name: kind for name, kind in in_all if name.casefold() not in in_folders}
        for field in self.frame.schema:
            if field.name.casefold() not in in_files and self._folders_give(field):
                types[field.name] = to_arrow_type(field.dataType)
        return types

    def _folders_give(self, field: T.StructField) -> bool:
        if not isinstance(field.dataType, T.StringType | T.IntegralType | T.DateType):
            return False
        try:
            values = [folder_values(file)[field.name] for file in self.files]
            pa.array(values, pa.string()).cast(to_arrow_type(field.dataType))
        except (KeyError, pa.ArrowException):
            return False
        return True

    def parts(self, names: Sequence[str]) -> tuple[DataFrame, ReadColumns]:
        assert self._storage is not None
        tasks = self._tasks(names)
        types = {name: self.types[name] for name in names}
        # Spark may give one task all the inputs that have a single partition.
        parts = self.frame.sparkSession.range(0, len(tasks), 1, max(len(tasks), 2))
        return parts, partial(_read_pieces, self._storage, tasks, types)

    def _tasks(self, names: Sequence[str]) -> list[list[Piece]]:
        """Deal the row groups, in their order, into tasks of about `TASK_BYTES`."""
        tasks: list[list[Piece]] = [[]]
        held = 0
        for file, footer in zip(self.files, self.footers, strict=True):
            constants = {name: text for name, text in folder_values(file).items() if name in names}
            for number, rows in enumerate(footer.rows):
                size = sum(footer.sizes[number].get(name, 8 * rows) for name in names)
                if not rows:
                    continue
                if held and held + size > TASK_BYTES:
                    tasks.append([])
                    held = 0
                held += size
                batch_rows = math.ceil(rows / math.ceil(size / TASK_BYTES))
                tasks[-1].append(Piece(file, number, footer.stamp, batch_rows, constants))
        return tasks


def folder_values(file: str) -> dict[str, str | None]:
    """The partition values in a file's address, from folders such as `dt=2025-01-01`."""
    # Spark escapes a value for the folder's name, and the whole name again for the address.
    folders = (unquote(name).partition("=") for name in file.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_FOLDER else unquote(value)
        for key, has_value, value in folders
        if has_value
    }


def _read_footers(
    storage: Storage, files: Sequence[str], numbers: Batches
) -> Iterator[pa.RecordBatch]:
    """The body of `mapInArrow` for the files whose numbers the batches hold."""
    wanted = [files[number] for batch in numbers for number in batch["id"].to_pylist()]
    found = pickle.dumps(_footers_or_error(storage, wanted))
    yield pa.RecordBatch.from_pydict({"footers": [found]})


def _footers_or_error(storage: Storage, files: Sequence[str]) -> list[Footer] | str:
    footers = []
    try:
        for file in files:
            with storage.open(file) as stream:
                footers.append(_footer(pq.ParquetFile(stream), storage.stamp(file)))
    except (OSError, pa.ArrowException) as error:
        return type(error).__name__
    return footers


def _footer(file: pq.ParquetFile, stamp: tuple[int, int]) -> Footer:
    owners = {}
    for number, leaf in enumerate(file.schema):
        if leaf.max_repetition_level or leaf.physical_type == "BYTE_ARRAY":
            owners[number] = file.reader.column_paths[number][0]
    rows, sizes = [], []
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        rows.append(group.num_rows)
        sizes.append(Counter[str]())
        for number, name in owners.items():
            stored = group.column(number)
            sizes[-1][name] += max(8 * stored.num_values, stored.total_uncompressed_size)
    return Footer(file.schema_arrow.remove_metadata(), rows, sizes, stamp)


def _read_pieces(
    storage: Storage,
    tasks: Sequence[Sequence[Piece]],
    types: Mapping[str, pa.DataType],
    numbers: Batches,
) -> Iterator[ArrowColumns]:
    """The chunks of the tasks whose numbers the batches hold."""
    wanted = [number for batch in numbers for number in batch["id"].to_pylist()]
    pieces = (piece for number in wanted for piece in tasks[number])
    return chunks(batch for piece in pieces for batch in _read_piece(storage, piece, types))


def _read_piece(storage: Storage, piece: Piece, types: Mapping[str, pa.DataType]) -> Batches:
    names = [name for name in types if name not in piece.constants]
    text = [name for name in names if pa.types.is_string(types[name])]
    with storage.open(piece.path) as stream:
        if storage.stamp(piece.path) != piece.stamp:
            raise OSError(f"The file {piece.path} {OVERWRITTEN}.")
        file = pq.ParquetFile(stream, read_dictionary=text, buffer_size=2**22)
        batches = file.iter_batches(piece.batch_rows, [piece.row_group], names, use_threads=False)
        for batch in batches:
            columns = {name: batch[name] for name in names}
            for name, value in piece.constants.items():
                constant = pa.scalar(value, pa.string()).cast(types[name])
                columns[name] = pa.repeat(constant, batch.num_rows)
            yield pa.RecordBatch.from_pydict(columns)
