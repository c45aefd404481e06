"""Count each user's rows as they are packed, and stop at a user whose rows would not fit in a task.

SQL has one sum that fails on overflow in every mode: that of intervals. So each row adds an
interval so long that one row past the limit overflows. That stops the task before the user's
arrays outgrow it, and takes no pass of its own.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.spark.errors import SPARK_ERRORS
from recspark.spec.errors import InputError

MAX_USER_ROWS = 2_000_000
"""With a list, truth, history and candidates of this size, a row stays below 128 MB."""

_SECONDS_A_ROW = (2**63 - 1) // 10**6 // MAX_USER_ROWS - 1

_SAMPLED = 200
"""A user at the limit has this many rows in the sample. Fewer than half is a 7-sigma event."""


@dataclass(frozen=True)
class RowCount:
    """SQL to count each user's rows that meet a condition, and those of them with both ids.

    Each aggregate costs time on every row, so the two counts and the limit share one sum: a row
    with both ids adds a second more. Rows without a user are not packed, and have no limit.
    """

    name: str
    where: str = "true"
    limited: bool = True

    @property
    def entry(self) -> str:
        """The column that the counts read."""
        added = (1, self._unit, self._unit + 1)
        no_user, no_item, both = (_seconds(n) if self.limited else f"{n}L" for n in added)
        return (
            f"CASE WHEN NOT ({self.where}) THEN NULL WHEN user IS NULL THEN {no_user} "
            f"WHEN item IS NULL THEN {no_item} ELSE {both} END AS {self.name}"
        )

    def entry_for(self, rows: str, with_ids: str) -> str:
        """As a limited `entry`, where one row stands for several."""
        seconds = f"if(user IS NULL, {rows}, bigint({rows}) * {self._unit} + {with_ids})"
        return f"{_seconds(1)} * {seconds} AS {self.name}"

    @property
    def rows(self) -> str:
        """The aggregate for all the rows."""
        return f"if(user IS NULL, {self._total}, {self._total} div {self._unit})"

    @property
    def with_ids(self) -> str:
        """The aggregate for the rows with a user and an item."""
        return f"if(user IS NULL, 0L, {self._total} % {self._unit})"

    @property
    def _unit(self) -> int:
        return _SECONDS_A_ROW if self.limited else math.isqrt(2**63) - 1

    @property
    def _total(self) -> str:
        return f"coalesce(CAST(sum({self.name}) AS long), 0L)"


def _seconds(count: int) -> str:
    """A cast, since spark.sql.legacy.interval.enabled makes a literal that cannot be summed."""
    return f"CAST({count} AS INTERVAL SECOND)"


@contextmanager
def naming_giants(tables: Sequence[tuple[str, DataFrame]]) -> Iterator[None]:
    """If a `RowCount` stops the block, say whose rows did it. `tables` are labelled tidy inputs."""
    try:
        yield
    except SPARK_ERRORS as error:
        if re.search(r"(?i)overflow|multiple failures", str(error)) and (found := _giant(tables)):
            raise InputError(found) from None
        raise


def _giant(tables: Sequence[tuple[str, DataFrame]]) -> str | None:
    """A sample finds the suspects, who are then counted."""
    parts = (rows.select("user", F.lit(i).alias("input")) for i, (_, rows) in enumerate(tables))
    sample = reduce(lambda a, b: a.union(b), parts).sample(_SAMPLED / MAX_USER_ROWS, seed=0)
    sizes = sample.dropna().repartition(1).groupBy("input", "user").count()
    for number, user, _ in (
        sizes.where(F.col("count") > _SAMPLED // 2).orderBy(F.desc("count")).take(20)
    ):
        label, table = tables[number]
        rows = table.where(F.col("user") == F.lit(user)).count()
        if rows > MAX_USER_ROWS:
            return (
                f"{label} has {rows:,} rows for the user {user!r}, and one user may have "
                f"{MAX_USER_ROWS:,}. If that id stands for bots or for everyone who is logged out, "
                "filter it."
            )
    return None
