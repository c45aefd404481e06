"""`CategoryMean` as a factor model with one dimension for each category."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.metrics.spec import MetricSpec
from recspark.models.base import ModelPlan
from recspark.models.baselines.base import Baseline
from recspark.models.baselines.events import TrainingEvents, fixed_point_sum
from recspark.models.factors.model import plan_factors
from recspark.models.factors.screening import count_rows
from recspark.models.factors.tables import FactorTables
from recspark.models.factors.vectors import VectorLayout
from recspark.models.inputs import NormalizedInputs
from recspark.models.item_facts import item_values, value_names
from recspark.spark.frames import union
from recspark.spec.errors import ConfigError

MAX_CATEGORIES = 1000


@dataclass(frozen=True, kw_only=True)
class CategoryMean(Baseline):
    """The user's mean `rating` of, or `share` of events in, an item's `Columns.category`."""

    by: Literal["rating", "share"] = "rating"

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        super().check_needs(spec, has)
        if "items" not in has:
            raise ConfigError("CategoryMean needs the input items, with a category column.")

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        categories = item_values(data, data.source("items").required("category"))
        pool = union(map(data.items_of, data.item_sources().baselines)).distinct()
        tables = category_factors(self, self.own_events(data), categories, data.wanted_users, pool)
        return plan_factors(name, tables, data, is_baseline=True)


def category_factors(
    model: CategoryMean,
    train: TrainingEvents,
    categories: DataFrame,
    users: DataFrame,
    pool: DataFrame,
) -> FactorTables:
    """The factors whose product is the mean of the user's values for the item's categories.

    `categories` has distinct pairs of `item` and `value`. The last dimension stands for an item
    without a category, and holds what the user has for any category that they never met.
    """
    names = value_names(categories, MAX_CATEGORIES, "CategoryMean's column of categories")
    code = F.call_function("array_position", F.lit(names).cast("array<string>"), F.col("value")) - 1
    coded = categories.select("item", code.cast("int").alias("code"))

    by_rating = model.by == "rating"
    if by_rating:
        train.require_ratings("CategoryMean by rating", "by: share")
    events = train.rows(rating=train.rating if by_rating else F.lit(0))
    # With this one shuffle, no later step by user needs another.
    events = events.repartition("user").join(users, "user", "semi")
    bound = train.size * train.largest_rating if by_rating else 1
    mean = fixed_point_sum(F.col("rating"), bound) / F.count("*")
    overall = events.groupBy("user").agg(mean.alias("usual"), F.count("*").alias("events"))
    by_category = (
        events.join(coded, "item")
        .groupBy("user", "code")
        .agg((mean if by_rating else F.count("*")).alias("value"))
        .groupBy("user")
        .agg(F.expr("map_from_entries(collect_list(struct(code, value))) AS values"))
    )
    divisor = "1" if by_rating else "events"
    tastes = f"coalesce(try_element_at(values, i) / {divisor}, usual, 0)"
    user_rows = users.join(overall, "user", "left").join(by_category, "user", "left")

    item_codes = coded.groupBy("item").agg(F.collect_list("code").alias("codes"))
    shares = f"coalesce(int(array_contains(codes, i)) / size(codes), int(i = {len(names)}))"
    item_rows = pool.join(item_codes, "item", "left")

    def vector(entry: str) -> Column:
        return F.expr(f"transform(sequence(0, {len(names)}), i -> float({entry})) AS vector")

    user_count, item_count = count_rows(users, pool)
    return FactorTables(
        users=user_rows.select("user", vector(tastes)),
        items=item_rows.select("item", vector(shares)),
        user_count=user_count,
        item_count=item_count,
        layout=VectorLayout(len(names) + 1, cosine=False, item_bias=False),
    )
