"""A table that the tasks can read with pyarrow, and how they take columns from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from recspark.io.steps import cast, for_entries
from recspark.spark.arrow_rows import ArrowColumns, Batches, TaskRead

StoredPath = tuple[str, ...]
"""A column's name and, in an array of structs or a map, a field's name or `key` or `value`."""

ReadColumns = Callable[[Batches], Iterable[ArrowColumns]]


class StoredTable(ABC):
    """All the rows of an input, as they are stored."""

    frame: DataFrame
    """The same rows in Spark."""

    @property
    @abstractmethod
    def types(self) -> Mapping[str, pa.DataType]:
        """The columns that the tasks can read, with their stored types. There may be none."""

    @abstractmethod
    def parts(self, names: Sequence[str]) -> tuple[DataFrame, ReadColumns]:
        """Rows that say what each task reads, and how it reads the named columns from them."""

    def task_read(
        self, paths: Mapping[str, StoredPath], types: Mapping[str, pa.DataType]
    ) -> TaskRead | None:
        """How the tasks get some columns in the `types` that Spark's scan gives, if they can."""
        names = list(dict.fromkeys(path[0] for path in paths.values()))
        try:
            _take(paths, types, {name: pa.array([], self.types[name]) for name in names})
        except (KeyError, ValueError, pa.ArrowException):
            return None
        parts, read = self.parts(names)
        return TaskRead(parts, partial(_read_paths, read, paths, types), origin=self)


def _read_paths(
    read: ReadColumns,
    paths: Mapping[str, StoredPath],
    types: Mapping[str, pa.DataType],
    parts: Batches,
) -> Iterator[ArrowColumns]:
    return (_take(paths, types, chunk) for chunk in read(parts))


def _take(
    paths: Mapping[str, StoredPath], types: Mapping[str, pa.DataType], stored: ArrowColumns
) -> ArrowColumns:
    return {name: cast(types[name], _at(path, stored)) for name, path in paths.items()}


def _at(path: StoredPath, stored: ArrowColumns) -> pa.Array:
    values = stored[path[0]]
    if len(path) == 1:
        return values
    if pa.types.is_map(values.type):
        entry = pa.struct([("key", values.type.key_type), ("value", values.type.item_type)])
    else:
        entry = values.type.value_type
    index = [field.name for field in entry].index(path[1])
    return for_entries(lambda entries: entries.flatten()[index], values.cast(pa.list_(entry)))
