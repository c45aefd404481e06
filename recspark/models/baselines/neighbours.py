"""Nearest-neighbour scores, with a cap on the pairs that one user or item creates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from recspark.engine.oversized import MAX_USER_ROWS
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.shapes.entries import SETS, as_rows
from recspark.io.shapes.normalize import id_columns, list_key
from recspark.models.base import ModelPlan
from recspark.models.baselines.base import Baseline
from recspark.models.baselines.events import TrainingEvents, fixed_point_sum
from recspark.models.baselines.ranker import OrderRanker
from recspark.models.baselines.votes import VoteRanker
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input

_DIGITS = 12
"""Similarities are rounded, so that equal ones tie however they were reached."""


@dataclass(frozen=True, kw_only=True)
class ItemKNN(Baseline):
    """The sum, over the user's items, of similarity x (rating - `centre`).

    Args:
        similarity: `cosine`, or `adjusted`, which first takes each user's mean from their ratings.
        neighbours: How many of its most similar items each item keeps.
        centre: The rating that speaks neither for an item's neighbours nor against them.
        max_history: The most items taken from one user, who so makes at most its square in pairs.
    """

    similarity: Literal["cosine", "adjusted"] = "cosine"
    neighbours: int = 50
    centre: float = 0
    max_history: int = 500

    needs_id_order = True

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        if (cases := data.inputs.history) is None:
            return self._plan(name, data, self.own_events(data), data.wanted_users)
        cases = as_rows(cases, SETS)
        asked = cases.frame.select(*list_key(cases), *id_columns(cases, "item")).dropna().distinct()
        return self._plan(name, data, self.training_events(data), data.ids.comparable(asked))

    def _plan(
        self, name: str, data: NormalizedInputs, train: TrainingEvents, users: DataFrame
    ) -> ModelPlan:
        """Each item of a user's history votes for its most similar items.

        If `users` has items, those are the history of each of its lists, with one vote each. A
        voter is one row with its neighbours in arrays, and the tasks add the votes up.
        """
        if self.similarity == "adjusted":
            train.require_ratings("ItemKNN with adjusted cosine", "similarity: cosine")
        largest = train.largest_rating if train.rated else 1
        ratings, capped = _capped(_ratings(train), "user", self.max_history)
        nearest = similar_items(self, train, ratings, largest)
        pairs = nearest.selectExpr("item AS voter", "other AS item", "similarity AS value")
        neighbours = (
            data.without_padding(pairs)
            .groupBy("voter")
            .agg(F.expr("collect_list(struct(item, value)) AS pairs"))
            .selectExpr("voter", "pairs.item AS item", "pairs.value AS value")
        )
        voters, bound = users, float(MAX_USER_ROWS)
        if "item" not in users.columns:
            vote = (F.col("rating") - self.centre).cast("double").alias("vote")
            voters = ratings.join(users, "user", "semi").select("user", "item", vote)
            bound = self.max_history * (largest + abs(self.centre))
        rows = voters.withColumnRenamed("item", "voter").join(neighbours, "voter").drop("voter")
        ranker = partial(VoteRanker, input_name=model_input(name), bound=bound)
        return ModelPlan(
            ranker, ShuffleInput(data.ids.keyed(rows)), counts={"history_capped": capped}
        )


@dataclass(frozen=True, kw_only=True)
class UserKNN(Baseline):
    """How far above their own means the most correlated users rated an item.

    Args:
        neighbours: How many users each user keeps, by Pearson correlation on shared items.
        min_shared: The fewest shared items that a correlation is taken from.
        combine: The `sum` of correlation x deviation, or their weighted `mean`.
        max_history: The most items taken from one user.
        max_raters: The most raters of an item that one rating of it is paired with.
    """

    neighbours: int = 50
    min_shared: int = 2
    combine: Literal["sum", "mean"] = "sum"
    max_history: int = 500
    max_raters: int = 500

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        return user_knn(self, self.own_events(data), data.wanted_users).plan(name, data)


@dataclass(frozen=True)
class Scored:
    """A baseline's scores as `user`, `item` and `value`, and how many ids each cap applied to."""

    rows: DataFrame
    counts: Mapping[str, int]

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        """Each user's scored items come first, and then the rest of the pool."""
        ranker = partial(OrderRanker, input_name=model_input(name))
        return ModelPlan(ranker, ShuffleInput(data.ids.keyed(self.rows)), counts=self.counts)


def similar_items(
    model: ItemKNN, train: TrainingEvents, ratings: DataFrame, largest: float
) -> DataFrame:
    """Each `item`'s nearest `other` items, with their `similarity`. No rating exceeds `largest`."""
    entry = F.col("rating")
    if model.similarity == "adjusted":
        ratings = _with_deviation(ratings, largest * model.max_history)
        entry = F.col("deviation")
    entries = ratings.select("user", "item", entry.alias("entry")).where("entry != 0")
    squares = fixed_point_sum(F.col("entry") ** 2, train.size * 4 * largest**2)
    norms = entries.groupBy("item").agg(F.sqrt(squares).alias("norm")).where("norm > 0")
    units = entries.join(norms, "item").selectExpr("`user`", "item", "entry / norm AS unit")

    others = units.selectExpr("`user`", "item AS other", "unit AS other_unit")
    halves = (
        units.join(others, "user")
        .where("item < other")
        .groupBy("item", "other")
        .agg(_rounded(fixed_point_sum(F.expr("unit * other_unit"), 2)).alias("similarity"))
        .where("similarity != 0")
    )
    both_directions = (
        "inline(array(struct(item, other), named_struct('item', other, 'other', item)))"
    )
    pairs = halves.selectExpr(both_directions, "similarity")
    return _nearest(pairs, "item", model.neighbours, *train.ids.order("item", "other"))


def user_knn(model: UserKNN, train: TrainingEvents, users: DataFrame) -> Scored:
    """Each user's most correlated users vote with their own ratings."""
    train.require_ratings("UserKNN", "ItemKNN")
    largest = train.largest_rating
    ratings, long_histories = _capped(_ratings(train), "user", model.max_history)
    raters, crowded_items = _capped(ratings, "item", model.max_raters)

    own = ratings.join(users, "user", "semi").selectExpr("`user`", "item", "rating AS x")
    pairs = own.join(raters.selectExpr("`user` AS other", "item", "rating AS y"), "item")
    bound = model.max_history * max(largest, largest**2)
    products = {"x": "x", "y": "y", "xx": "x * x", "yy": "y * y", "xy": "x * y"}
    sums = (fixed_point_sum(F.expr(sql), bound).alias(name) for name, sql in products.items())
    pearson = "(n * xy - x * y) / sqrt(n * xx - x * x) / sqrt(n * yy - y * y)"
    varied = "n * xx - x * x > 1e-12 * n * xx AND n * yy - y * y > 1e-12 * n * yy"
    similar = (
        pairs.where("`user` != other")
        .groupBy("user", "other")
        .agg(F.count("*").alias("n"), *sums)
        .where(F.col("n") >= model.min_shared)
        .withColumn("similarity", _rounded(F.expr(f"if({varied}, {pearson}, 0)")))
        .where("similarity > 0")
    )
    nearest = _nearest(similar, "user", model.neighbours, *train.ids.order("user", "other"))

    deviations = _with_deviation(ratings, largest * model.max_history)
    theirs = deviations.withColumnRenamed("user", "other")
    value = fixed_point_sum(F.expr("similarity * deviation"), model.neighbours * 2 * largest)
    if model.combine == "mean":
        value = _rounded(value / fixed_point_sum(F.col("similarity"), model.neighbours) / largest)
    rows = nearest.join(theirs, "other").groupBy("user", "item").agg(value.alias("value"))
    return Scored(rows, {"history_capped": long_histories, "raters_capped": crowded_items})


def _ratings(train: TrainingEvents) -> DataFrame:
    """One row for each user and item, with its highest `rating` and a hash of both ids, `lot`."""
    lot = F.xxhash64(*(ids.cast("string") for ids in id_columns(train.source, "user", "item")))
    events = train.rows(rating=train.rating if train.rated else F.lit(1.0), lot=lot)
    return events.groupBy("user", "item").agg(*(F.max(c).alias(c) for c in ("rating", "lot")))


def _capped(ratings: DataFrame, side: str, most: int) -> tuple[DataFrame, int]:
    """Keep `most` rows of each user or item (the `side`), by lot. Also count those with more."""
    over_cap = ratings.groupBy(side).count().where(F.col("count") > most).count()
    if over_cap:
        ratings = _top_rows(ratings, side, most, F.col("lot"))
    return ratings, over_cap


def _nearest(pairs: DataFrame, side: str, neighbours: int, *ties: Column) -> DataFrame:
    """Keep the most similar `other` ids of each user or item (the `side`)."""
    best = _top_rows(pairs, side, neighbours, F.desc("similarity"), *ties)
    return best.select(side, "other", "similarity")


def _top_rows(rows: DataFrame, side: str, most: int, *order: Column) -> DataFrame:
    """Keep the first `most` rows in `order` of each user or item (the `side`)."""
    place = F.row_number().over(Window.partitionBy(side).orderBy(*order))
    return rows.withColumn("place", place).where(F.col("place") <= most).drop("place")


def _with_deviation(ratings: DataFrame, bound: float) -> DataFrame:
    """Add `deviation`: the rating minus the user's mean, or 0 if that is only rounding."""
    mean = fixed_point_sum(F.col("rating"), bound) / F.count("*")
    rows = ratings.join(ratings.groupBy("user").agg(mean.alias("mean")), "user")
    noise = "abs(rating - mean) < 1e-12 * abs(mean)"
    return rows.withColumn("deviation", F.expr(f"if({noise}, 0, rating - mean)"))


def _rounded(similarity: Column) -> Column:
    return F.rint(similarity * 10.0**_DIGITS) / 10.0**_DIGITS
