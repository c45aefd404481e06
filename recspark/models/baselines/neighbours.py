"""Nearest-neighbour baselines, with a cap on the pairs that one user or item creates."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.engine.oversized import MAX_USER_ROWS
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.shapes.entries import SETS, as_rows
from recspark.io.shapes.normalize import id_columns, list_key
from recspark.models.base import ModelPlan
from recspark.models.baselines.base import Baseline
from recspark.models.baselines.caps import Ratings, capped
from recspark.models.baselines.events import TrainingEvents, fixed_point_sum
from recspark.models.baselines.nearest import cosine, nearest, pearson
from recspark.models.baselines.votes import VoteRanker
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input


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
        """Each item of a list's past votes for its most similar items.

        On a split whose cases have histories or anchors, those items vote, with one vote each.
        """
        cases = data.inputs.history
        train = self.own_events(data) if cases is None else self.training_events(data)
        if self.similarity == "adjusted":
            train.require_ratings("ItemKNN with adjusted cosine", "similarity: cosine")
        ratings = _ratings(train, self.max_history)
        if cases is None:
            vote = (F.col("rating") - self.centre).cast("double").alias("vote")
            voters = ratings.rows.join(data.wanted_users, "user", "semi")
            voters = voters.select("user", "item", vote)
            bound = self.max_history * (ratings.largest + abs(self.centre))
        else:
            cases = as_rows(cases, SETS)
            asked = cases.frame.select(*list_key(cases), *id_columns(cases, "item"))
            voters, bound = data.ids.comparable(asked.dropna().distinct()), MAX_USER_ROWS
        similar = self._similar(ratings).toDF("voter", "item", "value")
        rows = voters.withColumnRenamed("item", "voter").join(similar, "voter").drop("voter")
        ranker = partial(VoteRanker, input_name=model_input(name), bound=bound)
        counts = {"history_capped": ratings.over_cap}
        return ModelPlan(ranker, ShuffleInput(data.ids.keyed(rows)), counts=counts)

    def _similar(self, ratings: Ratings) -> DataFrame:
        rows = ratings.rows
        if self.similarity == "adjusted":
            rows = _deviations(rows, ratings.largest * self.max_history)
        rows = rows.where("rating != 0")
        squares = fixed_point_sum(F.col("rating") ** 2, ratings.size * 4 * ratings.largest**2)
        norms = rows.groupBy("item").agg(F.sqrt(squares).alias("norm")).where("norm > 0")
        units = rows.join(norms, "item").selectExpr("item", "`user`", "rating / norm")
        units = units.toDF("id", "link", "rating")
        return nearest(units, units, cosine, self.neighbours, ratings=ratings.size)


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
        """Each user's most correlated users vote with their own ratings."""
        train = self.own_events(data)
        train.require_ratings("UserKNN", "ItemKNN")
        ratings = _ratings(train, self.max_history)
        raters, largest = capped(ratings.rows, "item", self.max_raters), ratings.largest
        own, others = (
            rows.selectExpr("`user` AS id", "item AS link", "rating")
            for rows in (ratings.rows.join(data.wanted_users, "user", "semi"), raters.rows)
        )
        bound = self.max_history * max(largest, largest**2)
        correlation = partial(pearson, min_shared=self.min_shared, bound=bound)
        similar = nearest(own, others, correlation, self.neighbours, ratings=raters.size)
        voters = similar.selectExpr("id", "inline(arrays_zip(other, similarity))")
        opinions = (
            _deviations(ratings.rows, largest * self.max_history)
            .groupBy("user")
            .agg(F.expr("collect_list(struct(item, rating)) AS rated"))
            .selectExpr("`user` AS voter", "rated.item AS item", "rated.rating AS value")
        )
        rows = voters.toDF("user", "voter", "vote").join(opinions, "voter").drop("voter")
        ranker = partial(
            VoteRanker,
            input_name=model_input(name),
            bound=self.neighbours * 2 * largest,
            mean_in=largest if self.combine == "mean" else None,
        )
        counts = {"history_capped": ratings.over_cap, "raters_capped": raters.over_cap}
        return ModelPlan(ranker, ShuffleInput(data.ids.keyed(rows)), counts=counts)


def _ratings(train: TrainingEvents, max_history: int) -> Ratings:
    """Each user's highest rating of each item."""
    lot = F.xxhash64(*(ids.cast("string") for ids in id_columns(train.source, "user", "item")))
    events = train.rows(rating=train.rating if train.rated else F.lit(1.0), lot=lot)
    # With this one shuffle, no later step by user needs another.
    pairs = events.repartition("user").groupBy("user", "item")
    rows = pairs.agg(F.max("rating").alias("rating"), F.max("lot").alias("lot"))
    return capped(rows, "user", max_history)


def _deviations(ratings: DataFrame, bound: float) -> DataFrame:
    """With each `rating` less the user's mean, or 0 if that is only rounding."""
    mean = fixed_point_sum(F.col("rating"), bound) / F.count("*")
    rows = ratings.join(ratings.groupBy("user").agg(mean.alias("mean")), "user")
    noise = "abs(rating - mean) < 1e-12 * abs(mean)"
    return rows.withColumn("rating", F.expr(f"if({noise}, 0, rating - mean)"))
