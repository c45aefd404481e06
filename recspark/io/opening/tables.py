"""Turn whatever a user gives as a table into a `Source`: a DataFrame, pandas, or an `Input`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from recspark.io.input import HeldTable, Input
from recspark.io.opening.frames import open_frame
from recspark.io.opening.pinning import Pinned
from recspark.io.opening.reader import Opened, open_input, refuse_empty
from recspark.io.sources import Source
from recspark.io.stored import StoredTable
from recspark.spark.redaction import hide_secrets
from recspark.spark.session import current_session
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError

Table = DataFrame | pd.DataFrame | Input
"""What users may give as an input."""

Events = Table | Source


def as_source(events: Events, label: str, columns: Columns | None) -> Source:
    """A table under a label. A source keeps its own label and columns."""
    return TableOpener(columns or Columns()).open(events, key=label, label=label)


class TableOpener:
    """Opens the tables of one run.

    A table that is given twice is opened once, so that the models of one log share one scan.
    Inputs that name different partitions of one table read the same version of it.

    Attributes:
        versions: For each `Input` by its key, its `source` and its Delta `version`.
    """

    def __init__(self, columns: Columns, spark: SparkSession | None = None) -> None:
        if not isinstance(columns, Columns):
            raise ConfigError(f"columns must be a recspark.Columns, not {columns!r}.")
        self.columns = columns
        self.versions: dict[str, dict[str, Any]] = {}
        self._spark = spark
        self._frames: dict[int, tuple[object, Source]] = {}
        self._inputs: dict[str, Opened] = {}
        self._pins: dict[str, Pinned] = {}
        self._presumes_rows = False
        self._presumed: dict[str, tuple[Source, Input]] = {}
        self._stored: dict[str, StoredTable | None] = {}

    @property
    def spark(self) -> SparkSession:
        """The session that reads an `Input`."""
        return self._spark or current_session()

    def open(self, table: Events, *, key: str, label: str) -> Source:
        """The table as a source.

        Args:
            table: What the user gave.
            key: Its place in a config, such as `models.als`. Errors call an `Input` by that.
            label: What errors call a DataFrame, such as `model 'als'`.
        """
        if isinstance(table, Source):
            return table
        if isinstance(table, HeldTable):
            table = table.rows
        if isinstance(table, Input):
            return self._open_input(table, key)
        if id(table) not in self._frames:
            # The table is kept too, or Python could give its id to a later one.
            self._frames[id(table)] = table, open_frame(table, label, self.columns)
        return replace(self._frames[id(table)][1], label=label)

    def record(self, read_in_tasks: Collection[object]) -> dict[str, dict[str, Any]]:
        """What a run stores about its inputs: `versions`, and which reader each is `read_by`."""
        readers = {key: "pyarrow" for key, rows in self._stored.items() if rows in read_in_tasks}
        return {
            key: {**read, "read_by": readers.get(key, "spark")}
            for key, read in self.versions.items()
        }

    def columns_of(self, table: Input) -> Columns:
        """The run's column names, with the input's own on top."""
        return table.columns_over(asdict(self.columns))

    @contextmanager
    def presuming_rows(self) -> Iterator[None]:
        """Open catalog and Delta tables without a query for a row. `empty_inputs` must follow."""
        self._presumes_rows = True
        try:
            yield
        finally:
            self._presumes_rows = False

    def empty_inputs(self, with_rows: Collection[str] = ()) -> dict[str, InputError]:
        """The error for each input, by its key, that was presumed to have rows and has none.

        `with_rows` has the labels of the inputs in which a pass has found rows. They take no query.
        """
        presumed, errors = self._presumed, {}
        proven = {id(source.frame) for source, _ in presumed.values() if source.label in with_rows}
        for key, (source, table) in list(presumed.items()):
            try:
                if id(source.frame) not in proven:
                    refuse_empty(source, table)
                del presumed[key]
            except InputError as error:
                errors[key] = error
        return errors

    def _open_input(self, table: Input, key: str) -> Source:
        settings = table.model_dump_json(include=set(Input.model_fields))
        if settings not in self._inputs:
            self._inputs[settings] = open_input(
                self.spark, table, key, self.columns_of(table), may_be_empty=True, pins=self._pins
            )
        opened, place = self._inputs[settings], table.table or table.path
        source = replace(opened.source, label=hide_secrets(f"{key} ({place})"))
        if key != "blocked" and key not in self.versions:  # A block list may be empty.
            if self._presumes_rows and (table.table or opened.version is not None):
                self._presumed[key] = source, table
            else:
                refuse_empty(source, table)
        self.versions[key] = {"source": place, "version": opened.version}
        self._stored[key] = source.stored
        return source
