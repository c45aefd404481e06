"""Where result tables live: under a path, or in a catalog schema."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.types import TimestampType
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from recspark.spark.errors import error_class, is_write_conflict, needing_delta
from recspark.spark.paths import absolute, has_table, refuse_unshared
from recspark.spark.settings import plain_keywords
from recspark.spark.sql import delta_path, dotted, quoted, text
from recspark.spark.unwritable import explaining_unwritable
from recspark.spec.errors import ConfigError

Cells = dict[str, Any]
"""A stored row, by column."""

_MISSING_TABLE_ERRORS = {
    "PATH_NOT_FOUND",
    "TABLE_OR_VIEW_NOT_FOUND",
    "DELTA_PATH_DOES_NOT_EXIST",
    "DELTA_TABLE_NOT_FOUND",
    "DELTA_MISSING_DELTA_TABLE",
    "SCHEMA_NOT_FOUND",
}
_MAX_FOLDER_NAME_BYTES = 255
_ESCAPED = re.compile(r"""[\x01-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
"""The characters that Spark writes as `%XX` in the name of a partition's folder."""


@dataclass(frozen=True)
class Location:
    """A set of Delta tables. `root` is an absolute path or a schema's identifier."""

    spark: SparkSession
    root: str
    in_catalog: bool

    @classmethod
    def of(
        cls, spark: SparkSession, path: str | os.PathLike[str] | None, schema: str | None
    ) -> "Location":
        """The location that exactly one of `path` and `schema` names."""
        if path and not schema:
            return cls(spark, absolute(spark, path), in_catalog=False)
        if schema and not path:
            return cls(spark, dotted(schema), in_catalog=True)
        raise ConfigError("Give the output as either a path or a schema.")

    def identifier(self, table: str) -> str:
        """A table's name in SQL."""
        return f"{self.root}.{table}" if self.in_catalog else delta_path(f"{self.root}/{table}")

    def read(self, table: str) -> DataFrame | None:
        """A table's rows, or None if it does not exist."""
        try:
            with needing_delta():
                if self.in_catalog:
                    if not has_table(self.spark, self.identifier(table)):
                        return None
                    rows = self.spark.table(self.identifier(table))
                else:
                    rows = self.spark.read.format("delta").load(f"{self.root}/{table}")
                return rows if rows.schema.fields else None
        except AnalysisException as error:
            if error_class(error) in _MISSING_TABLE_ERRORS:
                return None
            raise

    def prepare(self) -> None:
        """Create the catalog schema if it is missing. An existing one needs no right to create."""
        if self.in_catalog and not self.spark.catalog.databaseExists(self.root):
            self.sql(f"CREATE SCHEMA IF NOT EXISTS {self.root}")

    def refuse_unshared(self) -> None:
        """Refuse a path that would be another folder on each machine of a cluster."""
        if not self.in_catalog:
            refuse_unshared(self.spark, self.root)

    def refuse_long_name(self, name: str) -> None:
        """Refuse a run name too long for a partition folder. Object stores have no such limit."""
        size = len(b"name=" + name.encode()) + 2 * len(_ESCAPED.findall(name))
        in_object_store = re.match(r"(?!file:|hdfs:)[a-z][\w+.-]+:/", self.root)
        if size > _MAX_FOLDER_NAME_BYTES and not in_object_store:
            raise ConfigError(
                f"The run's name {name[:40]!r}... takes {size} bytes as a folder's name, which may "
                f"have {_MAX_FOLDER_NAME_BYTES}. Choose a shorter one."
            )

    def write(self, table: str, rows: DataFrame, by: Sequence[str], mode: str = "append") -> None:
        """Add rows to a table, creating it if need be. `by` names its partition columns."""
        writer = rows.write.format("delta").mode(mode).partitionBy(*by)
        # A release may add columns, which are null in the rows of earlier runs.
        writer = writer.option("mergeSchema", "true")
        with needing_delta():
            if self.in_catalog:
                has_table(self.spark, self.identifier(table))  # Another Spark may have made it.
                writer.saveAsTable(self.identifier(table))
            else:
                writer.save(f"{self.root}/{table}")

    def delete(self, table: str, where: str) -> None:
        """Delete a table's rows that meet a condition in SQL."""
        self.sql(f"DELETE FROM {self.identifier(table)} WHERE {where}")

    def sql(self, statement: str) -> list[Row]:
        """Run a statement on the tables."""
        with plain_keywords(self.spark):
            return self.spark.sql(statement).collect()

    def foreign_table(self, table: str) -> ConfigError:
        """The error for a table that has a result table's name, and that recspark did not make."""
        problem = f"The table {self.identifier(table)} exists and is not recspark's."
        return ConfigError(f"{problem} Choose another output.")


def commit(location: Location, write: Callable[..., Any], *arguments: object) -> Any:
    """Call `write` with the arguments, to change the location's tables.

    It retries after a conflict with another writer, and says why if the storage refuses.
    """
    retrying = Retrying(
        retry=retry_if_exception(is_write_conflict),
        stop=stop_after_attempt(10),
        wait=wait_random_exponential(multiplier=0.5, max=20),
        reraise=True,
    )
    with explaining_unwritable(f"The output {location.root}"):
        return retrying(write, *arguments)


def cells_of(rows: DataFrame) -> list[Cells]:
    """Collect a few rows, with their times in UTC.

    Spark would give local times, which cannot be put in order while the clocks are set back.
    """
    names = rows.columns
    times = [field.name for field in rows.schema if isinstance(field.dataType, TimestampType)]
    if times:
        columns = (f"double({quoted(name)})" if name in times else quoted(name) for name in names)
        rows = rows.selectExpr(*columns)
    with plain_keywords(rows.sparkSession):
        found = [dict(zip(names, row, strict=True)) for row in rows.collect()]
    for cells in found:
        for name in times:
            cells[name] = cells[name] and datetime.fromtimestamp(cells[name], timezone.utc)
    return found


def among(expression: str, values: Iterable[str]) -> str:
    """The SQL condition that an expression is one of some texts, of which there may be none."""
    listed = ", ".join(map(text, dict.fromkeys(values)))
    return f"{expression} IN ({listed})" if listed else "false"
