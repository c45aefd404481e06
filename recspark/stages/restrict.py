"""Bring the catalogue, the candidates and the block list to one status for each item."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import Source, column
from recspark.kernels.scope import BARRED, IN_POOL, OUTSIDE_POOL
from recspark.spec.errors import InputError
from recspark.stages.tidy import tidy_ids

_BROADCAST_ITEMS = 2_000_000


def tidy_restriction(source: Source) -> DataFrame:
    """`item`, and `user` if the set differs by user. The items may come as an array."""
    field = source.required("item")
    if isinstance(field.dataType, T.ArrayType):
        source = source.having(source.frame.withColumn(field.name, F.explode(column(field))))
    roles = ["user", "item"] if source.find(source.columns.user) else ["item"]
    rows = source.frame.select(*tidy_ids(source, *roles))
    if "user" not in roles:
        source.refuse(field, column(field).isNull(), "which is no item. Filter such rows.")
        repeated = rows.groupBy("item").count().where("count > 1")
        if len(source.frame.columns) > 1 and not repeated.isEmpty():
            raise InputError(
                f"{source.label} repeats items but has no column {source.columns.user!r}. Name its "
                "user column so, or keep only the item column if it is one set for all users."
            )
    return rows


@dataclass(frozen=True)
class Statuses:
    """What holds for an item whoever the user is. See `kernels.scope`."""

    table: DataFrame | None
    default: int
    pool_size: int

    @classmethod
    def of(
        cls, catalogue: DataFrame | None, candidates: DataFrame | None, blocked: DataFrame | None
    ) -> "Statuses":
        """Each argument is a set of items for all users, if the run has and needs it."""
        pool = catalogue if candidates is None else candidates
        sets = ((pool, IN_POOL), (blocked, BARRED))
        parts = [s.select("item", F.lit(n).alias("status")) for s, n in sets if s is not None]
        if not parts:
            return cls(None, IN_POOL, 0)
        rows = parts[0] if len(parts) == 1 else parts[0].union(parts[1])
        table = rows.where("item IS NOT NULL").groupBy("item").agg(F.min("status").alias("status"))
        size, pooled = table.agg(F.count("*"), F.expr(f"count_if(status = {IN_POOL})")).collect()[0]
        default = IN_POOL if pool is None else OUTSIDE_POOL if candidates is None else BARRED
        return cls(_for_joins(table, size), default, pooled)

    @classmethod
    def of_distinct(cls, catalogue: DataFrame, size: int) -> "Statuses":
        """As `of` without a pass over the data, for a catalogue of that many distinct items."""
        table = catalogue.select("item", F.lit(IN_POOL).alias("status"))
        return cls(_for_joins(table, size), OUTSIDE_POOL, size)

    def mark(self, rows: DataFrame) -> DataFrame:
        """The rows with their item's `status`, unless all items have the same."""
        if self.table is None:
            return rows
        status = F.coalesce("status", F.lit(self.default)).cast("byte")
        return rows.join(self.table, "item", "left").withColumn("status", status)


def _for_joins(table: DataFrame, size: int) -> DataFrame:
    return F.broadcast(table) if size <= _BROADCAST_ITEMS else table
