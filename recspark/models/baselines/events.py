"""The training events as the baselines read them."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.io.ids import Ids
from recspark.io.shapes.normalize import id_columns
from recspark.io.sources import Source
from recspark.spec.errors import InputError
from recspark.splits.info import event_times, split_info
from recspark.splits.surveys import order_values

_LARGEST_RATING = 1e100


def fixed_point_sum(values: Column, bound: float) -> Column:
    """A sum that no partitioning can change, of values whose sizes add up to `bound` at most.

    Floats round differently in another order, which would break ties at random. So the values are
    added as 64-bit fixed-point numbers.
    """
    scale = 2.0 ** (61 - math.frexp(bound)[1])
    return F.sum(F.rint(values * scale).cast("long")) / scale


@dataclass(frozen=True)
class TrainingEvents:
    """`train`, with comparable ids. Ratings and times are only read by baselines that use them."""

    source: Source
    ids: Ids

    @property
    def rated(self) -> bool:
        """Whether the events have a relevance column."""
        return self.source.optional("relevance") is not None

    def rows(self, **columns: Column) -> DataFrame:
        """`user`, `item` and the given columns of the events that have both ids."""
        more = (values.alias(name) for name, values in columns.items())
        rows = self.source.frame.select(*id_columns(self.source, "user", "item"), *more)
        return self.ids.comparable(rows.where("`user` IS NOT NULL AND item IS NOT NULL"))

    def timed(self, order: str | None = None, **columns: Column) -> DataFrame:
        """`rows` with a `time` in microseconds and, from any column `order`, a `step` within it."""
        times = event_times(self.source)
        if order is not None:
            zone = ZoneInfo(split_info(self.source.frame).get("timezone", "UTC"))
            columns["step"] = order_values(self.source, order, times, zone)
        return self.rows(time=times.micros, **columns).dropna(subset="time")

    @cached_property
    def rating(self) -> Column:
        """Each event's rating. A missing or absurdly large one is refused."""
        field = self.source.required("relevance")
        rating = self.source.grade()
        self.source.refuse(
            field,
            ~F.coalesce(F.abs(rating) < _LARGEST_RATING, F.lit(False)),
            "which a baseline cannot take as a rating. Filter or fill such rows.",
        )
        return rating

    @cached_property
    def size(self) -> int:
        """The number of events."""
        return self.rows().count()

    @cached_property
    def largest_rating(self) -> float:
        """The largest absolute rating."""
        return float(self._highest(F.abs(self.rating)) or 0)

    @cached_property
    def age(self) -> Column:
        """Microseconds from each event to the training window's end, or else to the last event."""
        micros = event_times(self.source).micros
        if end := split_info(self.source.frame).get("end"):
            return F.lit(round(datetime.fromisoformat(end).timestamp() * 1e6)) - micros
        return F.lit(self._highest(micros)) - micros

    def require_ratings(self, baseline: str, instead: str) -> None:
        """Refuse events without ratings."""
        if not self.rated:
            raise InputError(
                f"{baseline} needs ratings, and {self.source.label} has no relevance column. "
                f"Name it with columns.relevance, or use {instead}."
            )

    def _highest(self, values: Column) -> Any:
        """The maximum over all events, or None without any."""
        return self.rows(value=values).agg(F.max("value")).collect()[0][0]
