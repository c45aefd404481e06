"""Order each user's events by their times, and refuse a cut that equal times leave to chance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from recspark.io.sources import Source, column
from recspark.io.text.times import Times, TimeUnit, instant_of, read_times
from recspark.spec.errors import InputError
from recspark.splits.info import TimeReading, split_info, time_reading
from recspark.splits.ordering import ORDER, order_values
from recspark.splits.sessions import TIME
from recspark.splits.spans import span_columns, span_of

STEP = "_recspark_step"
"""The column that sorts events in time. All events of a basket have the value of its first."""
_MAX_CUT_USERS, _MAX_LEFT_BEHIND = 1 / 3, 0.25
"""A split is refused if it divides equal times for over this share of its users, and leaves behind
over this many rows for each held-out one. Ratings that are entered in bursts stay below that."""
_FEW_USERS = 10


@dataclass(frozen=True)
class Recency:
    """What makes one of a user's events later than another."""

    source: Source
    order: str | None
    """The column that orders equal times."""
    baskets: Column | None
    """Each event's basket id, if baskets are held out whole."""
    time_unit: TimeUnit | None
    time_format: str | None

    @cached_property
    def _reading(self) -> TimeReading:
        """How to read the times: as given or, if the events are part of a split, as it did."""
        zone, unit, pattern = time_reading(split_info(self.source.frame))
        return TimeReading(zone, self.time_unit or unit, self.time_format or pattern)

    @cached_property
    def _times(self) -> Times:
        return read_times(self.source, *self._reading)

    def mark(self, rows: DataFrame) -> DataFrame:
        """The events with the columns `TIME` and `STEP`."""
        step = F.col(TIME)
        if self.order:
            place = order_values(self.source, self.order, self._times, self._reading.zone)
            step = F.when(step.isNotNull(), F.struct(TIME, place.alias(ORDER)))
        if self.baskets is not None:
            basket = Window.partitionBy(column(self.source.required("user")), self.baskets)
            step = F.when(self.baskets.isNotNull(), F.min(step).over(basket)).otherwise(step)
        return rows.withColumn(TIME, self._times.micros).withColumn(STEP, step)

    def survey(self, rows: DataFrame, turn: Column, test: float) -> dict[str, Any]:
        """The keys of `SplitInfo` about the times, from one query that also counts the ties.

        Args:
            rows: The marked events.
            turn: Each event's rank, latest first. It is infinite for one that is never held out.
            test: The last rank that the test part takes.
        """
        if self.order or self.baskets is not None:
            (found,) = self.source.frame.agg(*span_columns(self._times.micros)).collect()
        else:
            found = self._count_ties(rows, turn, test)
            self._refuse_ties(found)
        return {
            **span_of([found], self._reading.zone),
            "time": self.source.required("time").name,
            "time_unit": self._reading.unit,
            "time_format": self._reading.pattern or self._times.time_format,
        }

    def _count_ties(self, rows: DataFrame, turn: Column, test: float) -> Row:
        """The `span_columns`, and the rows that stay at a time at which others are held out."""
        user = column(self.source.required("user"))
        earliest = F.min(F.when(turn <= test, F.col(TIME))).over(Window.partitionBy(user))
        stays = (turn > test) & (turn < float("inf")) & (F.col(TIME) == earliest)
        flagged = rows.select(
            user.alias("owner"), TIME, (turn <= test).alias("held"), stays.alias("stays")
        )
        by_user = flagged.groupBy("owner").agg(
            *span_columns(F.col(TIME)),
            F.expr("count_if(held) AS held_out"),
            F.expr("count_if(stays) AS left_behind"),
            F.expr(f"min(if(stays, {TIME}, NULL)) AS example"),
        )
        sums = ("timed", "events", "future", "held_out", "left_behind")
        return by_user.agg(
            *(F.sum(name).alias(name) for name in sums),
            *(F.min(name).alias(name) for name in ("first", "example")),
            F.max("last").alias("last"),
            F.expr("count_if(held_out > 0) AS users"),
            F.expr("count_if(left_behind > 0) AS cut_users"),
        ).collect()[0]

    def _refuse_ties(self, found: Row) -> None:
        are_many = found.cut_users >= _FEW_USERS and found.cut_users > _MAX_CUT_USERS * found.users
        if not (are_many and found.left_behind > _MAX_LEFT_BEHIND * found.held_out):
            return
        time = self.source.required("time").name
        raise InputError(
            f"{self.source.label}: for {found.cut_users:,} of {found.users:,} users, the split "
            f"would divide events with equal times in {time!r}, such as "
            f"{instant_of(found.example, self._reading.zone).isoformat()}. It would hold out "
            f"{found.held_out:,} rows, and let models learn from {found.left_behind:,} of the same "
            f"times. The events have: {', '.join(self.source.frame.columns)}.\n"
            "  - If they are baskets, hold those out whole: basket='COLUMN'  or in YAML  "
            f"split.basket: COLUMN. Without basket ids, write basket={time!r}\n"
            "  - If the times are rounded, as to days or by 32-bit floats, name a column that "
            "orders them: order='COLUMN'  or in YAML  split.order: COLUMN\n"
            f"  - If any order will do: order={time!r}  or in YAML  split.order: {time}"
        )
