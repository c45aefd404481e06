"""Order each user's events by their times, and refuse a cut that equal times leave to chance."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from recspark.io.sources import Source, column
from recspark.io.text.times import Times, TimeUnit, instant_of, read_times
from recspark.spec.errors import InputError
from recspark.splits.info import split_info
from recspark.splits.ordering import ORDER, order_values
from recspark.splits.sessions import TIME
from recspark.splits.spans import span_columns, span_of

_STEP = "_recspark_step"
_MAX_CUT_USERS, _MAX_LEFT_BEHIND = 1 / 3, 0.25
"""A split is refused if it divides equal times for over this share of its users, and leaves behind
over this many rows for each held-out one. Ratings that are entered in bursts stay below that."""
_FEW_USERS = 10


@dataclass(frozen=True)
class Recency:
    """What makes one of a user's events later than another."""

    COLUMNS: ClassVar[tuple[str, ...]] = (TIME, _STEP)
    """The columns that `mark` adds."""

    source: Source
    times: Times
    zone: ZoneInfo
    unit: TimeUnit | None
    order: str | None
    """The column that orders equal times."""
    baskets: Column | None
    """Each event's basket id, if baskets are held out whole."""

    @classmethod
    def of(
        cls,
        source: Source,
        order: str | None,
        baskets: Column | None,
        unit: TimeUnit | None,
        pattern: str | None,
    ) -> "Recency":
        """Read the events' times: as given or, if they are part of a split, as that one did."""
        earlier = split_info(source.frame)
        zone = ZoneInfo(earlier.get("timezone", "UTC"))
        unit, pattern = unit or earlier.get("time_unit"), pattern or earlier.get("time_format")
        times = read_times(source, zone, unit, pattern)
        times = replace(times, time_format=pattern or times.time_format)
        return cls(source, times, zone, unit, order, baskets)

    @property
    def step(self) -> Column:
        """What sorts marked events in time. All events of a basket have that of its first."""
        return F.col(_STEP)

    @property
    def is_timed(self) -> Column:
        """Whether a marked event has a time."""
        return F.col(TIME).isNotNull()

    def mark(self, rows: DataFrame) -> DataFrame:
        """The events with `COLUMNS`."""
        step = F.col(TIME)
        if self.order:
            place = order_values(self.source, self.order, self.times, self.zone)
            step = F.when(self.is_timed, F.struct(TIME, place.alias(ORDER)))
        if self.baskets is not None:
            basket = Window.partitionBy(column(self.source.required("user")), self.baskets)
            step = F.when(self.baskets.isNotNull(), F.min(step).over(basket)).otherwise(step)
        return rows.withColumn(TIME, self.times.micros).withColumn(_STEP, step)

    def survey(self, rows: DataFrame, turn: Column, test: float) -> dict[str, Any]:
        """The keys of `SplitInfo` about the times, from one query that also counts the ties.

        Args:
            rows: The marked events.
            turn: Each event's place from the latest on, which is infinite if it must stay.
            test: The last place that the test part takes.
        """
        if self.order or self.baskets is not None:
            (found,) = self.source.frame.agg(*span_columns(self.times.micros)).collect()
        else:
            found = self._count_ties(rows, turn, test)
            self._refuse_ties(found)
        return {
            **span_of([found], self.zone),
            "time": self.source.required("time").name,
            "time_unit": self.unit,
            "time_format": self.times.time_format,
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
            f"{instant_of(found.example, self.zone).isoformat()}. It would hold out "
            f"{found.held_out:,} rows, and let models learn from {found.left_behind:,} of the same "
            f"times. The events have: {', '.join(self.source.frame.columns)}.\n"
            "  - If they are baskets, hold those out whole: basket='COLUMN'  or in YAML  "
            f"split.basket: COLUMN. Without basket ids, write basket={time!r}\n"
            "  - If the times are rounded, as to days or by 32-bit floats, name a column that "
            "orders them: order='COLUMN'  or in YAML  split.order: COLUMN\n"
            f"  - If any order will do: order={time!r}  or in YAML  split.order: {time}"
        )
