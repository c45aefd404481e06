"""The training events as the baselines read them."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from recspark.io.ids import Ids
from recspark.io.normalize import id_columns
from recspark.io.sources import Source
from recspark.spec.errors import InputError
from recspark.splits.notes import event_times, split_note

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

    @cached_property
    def rating(self) -> Column:
        """Each event's rating, which must be there."""
        field, rating = self.source.required("relevance"), self.source.grade()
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
        """The highest rating, without its sign."""
        return float(_only(self.rows(size=F.abs(self.rating)), F.max("size"))[0] or 0)

    @cached_property
    def age(self) -> Column:
        """Microseconds from each event to the training window's end, or else to the last event."""
        micros = event_times(self.source).micros
        if end := split_note(self.source.frame).get("end"):
            return F.lit(round(datetime.fromisoformat(end).timestamp() * 1e6)) - micros
        return F.lit(_only(self.rows(time=micros), F.max("time"))[0]) - micros

    def require_ratings(self, baseline: str, instead: str) -> None:
        """Refuse events without ratings."""
        if not self.rated:
            raise InputError(
                f"{baseline} needs ratings, and {self.source.label} has no relevance column. "
                f"Name it with columns.relevance, or use {instead}."
            )


def _only(rows: DataFrame, *aggregates: Column) -> Row:
    return rows.agg(*aggregates).collect()[0]
