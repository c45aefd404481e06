"""Small tables beside the results, to which rows are only ever added."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from recspark.spark.frames import small_frame
from recspark.store.location import Location
from recspark.store.writer import committed, foreign_table


@dataclass(frozen=True)
class LogTable:
    """An append-only table: its name, and its columns in DDL."""

    table: str
    schema: str

    def read(self, location: Location) -> DataFrame | None:
        """The rows, or None if the table is missing or recspark did not make it."""
        rows = location.read(self.table)
        return rows if rows is not None and self._is_ours(rows) else None

    def add(self, location: Location, rows: Sequence[Sequence[object]]) -> None:
        """Append rows in one commit. A table of this name that recspark did not make is refused."""
        found = location.read(self.table)
        if found is None:
            committed(location.prepare)
        elif not self._is_ours(found):
            raise foreign_table(location, self.table)
        frame = small_frame(location.spark, rows, self.schema)
        committed(lambda: location.write(self.table, frame, by=()))

    def _is_ours(self, rows: DataFrame) -> bool:
        return {column.split()[0] for column in self.schema.split(",")} <= set(rows.columns)
