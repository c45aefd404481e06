"""Turn each baseline into an order of one pool of items, with some users' own scores on top."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark import baselines
from recspark.kernels.ordered import OrderedKernel
from recspark.kernels.orders import SharedOrder, ShuffledOrder
from recspark.kernels.scope import BARRED
from recspark.metrics.request import Request
from recspark.spec.errors import InputError
from recspark.stages.assemble import join_packed, pack_lists
from recspark.stages.baselines.categories import category_factors
from recspark.stages.baselines.history import History
from recspark.stages.baselines.neighbours import Scored, item_knn, user_knn
from recspark.stages.baselines.popular import popularity
from recspark.stages.factor_tables import FactorTables
from recspark.stages.item_facts import collect_items, item_values
from recspark.stages.measure import POPULATIONS, measure
from recspark.stages.prepare import Prepared
from recspark.stages.restrict import Statuses

_POOLED = {"taken_scores": "array<double>", "has_rest": "boolean"}


@dataclass(frozen=True)
class Built:
    """A baseline's per-user rows, and what the summary needs beside them."""

    rows: DataFrame
    scores: DataFrame
    """The `score` of each item of the pool, for a user who has none of their own."""
    counts: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Builder:
    """What the baselines of one run share."""

    data: Prepared
    request: Request
    statuses: Statuses

    @cached_property
    def pool(self) -> DataFrame:
        """Every `item` that a baseline may show to anyone."""
        shared = self.data.shared
        if "candidates" in shared:
            return self._allowed(shared["candidates"])
        if "items" in shared:
            return self._allowed(shared["items"])
        tables = [tables.items for tables in self.data.factors.values()]
        tables += [shared["train"]] if "train" in shared else []
        return self._allowed(*tables or [shared["truth"]])

    def _allowed(self, *tables: DataFrame) -> DataFrame:
        marked = self.statuses.mark(_distinct("item", *tables))
        allowed = marked.where(f"status != {BARRED}") if "status" in marked.columns else marked
        return allowed.select("item")

    @cached_property
    def _whole_pool(self) -> SharedOrder:
        return _order(self.pool)

    @cached_property
    def _history(self) -> History:
        train = self.data.inputs.train
        if train is None or self.data.shared["train"].dropna().isEmpty():
            raise InputError("train is empty, so no baseline can be built from it.")
        return History(train, self.data.ids)

    @cached_property
    def _asked(self) -> DataFrame | None:
        """Under `population: all`, the users whom any model serves."""
        lists = [rows.dropna(subset=["item", "value"]) for rows in self.data.lists.values()]
        tables = [*lists, *(tables.users for tables in self.data.factors.values())]
        if self.request.conventions.population != "all" or not tables:
            return None
        return _distinct("user", *tables)

    @cached_property
    def _served(self) -> DataFrame:
        asked = [] if self._asked is None else [self._asked]
        return _distinct("user", self.data.shared["truth"], *asked)

    def factors(self, model: baselines.CategoryMean) -> FactorTables:
        """`CategoryMean`, which takes the path of factor models."""
        categories = item_values(self.data, self.data.items_field("category")).dropna()
        return category_factors(model, self._history, categories, self._served, self.pool)

    def build(self, model: baselines.Baseline, context: DataFrame) -> Built:
        """Any other baseline."""
        scores, own = self.pool.withColumn("score", F.lit(0.0)), self._own_scores(model)
        if isinstance(model, baselines.Popular):
            scores = popularity(model, self._history, self.pool)
            order = _order(scores)
        elif isinstance(model, baselines.Random):
            order = ShuffledOrder(self._whole_pool.ids)
            slots = context.sparkSession.range(len(order.ids))
            scores = slots.selectExpr("double(-id) AS score")
        elif isinstance(model, baselines.Ceiling) and "candidates" not in self.data.shared:
            # A list may name any item, so relevant items outside the catalogue are in reach.
            reachable = self._allowed(self.pool, self.data.shared["truth"])
            order, scores = _order(reachable), reachable.withColumn("score", F.lit(0.0))
        else:
            order = self._whole_pool

        lists = None if self._asked is None and own is None else self._served
        if lists is not None and own is not None:
            scored = pack_lists(self.statuses.mark(own.rows), with_scores=False, limited=False)
            lists = lists.join(scored, "user", "left").fillna(0, "list_rows")
        elif lists is not None:
            lists = lists.withColumn("list_rows", F.lit(0))
        seed = F.lit(int(getattr(model, "seed", 0))).cast("long")
        packed = join_packed(lists, context).withColumns(
            {
                "served": F.expr("int(user IS NOT NULL)"),
                "seed": F.xxhash64(seed, F.col("user").cast("string")),
            }
        )
        kernel = OrderedKernel(
            self.request,
            order,
            self.statuses.pool_size,
            chance=isinstance(model, baselines.Chance),
            ceiling=isinstance(model, baselines.Ceiling),
        )
        more = _POOLED if self.request.pooled else {}
        item_type = self.data.ids.item_type
        rows = measure(packed, kernel, self.request, item_type, ["served", "seed"], more)
        return Built(rows, scores.select("score"), own.counts if own else {})

    def _own_scores(self, model: baselines.Baseline) -> Scored | None:
        if isinstance(model, baselines.ItemKNN):
            return item_knn(model, self._history, self._served)
        if isinstance(model, baselines.UserKNN):
            return user_knn(model, self._history, self._served)
        if isinstance(model, baselines.Repeat):
            events = self._history.events().join(self._served, "user", "semi")
            times = F.count("*").cast("double").alias("value")
            return Scored(events.groupBy("user", "item").agg(times), {})
        return None

    def settle(self, rows: DataFrame) -> DataFrame:
        """Give a baseline the models' population, no rows read, and no predictions of grades."""
        served = F.expr("has_list AND relevant > 0")
        if self._asked is not None:
            rows = rows.join(self._asked.withColumn("asked", F.lit(True)), "user", "left")
            served |= F.col("asked").isNotNull()
        ranked = F.when(served, F.col("ranked")).otherwise(0).cast("long")
        counts = ("ranked", "list_rows", "list_rows_with_ids", "usable_rows")
        changes = {"has_list": served} | dict.fromkeys(counts, ranked)
        changes |= dict.fromkeys(("list_arrays", "seen_in_list", "barred_in_list"), F.lit(0))
        for index, metric in enumerate(self.request.per_user):
            if metric in self.request.pointwise:
                changes[f"numerator_{index}"] = F.lit(float("nan"))
        evaluated = F.expr(POPULATIONS[self.request.conventions.population])
        return rows.withColumns(changes).withColumn("evaluated", evaluated).drop("asked")


def _distinct(side: str, *tables: DataFrame) -> DataFrame:
    return reduce(lambda a, b: a.union(b), (t.select(side) for t in tables)).dropna().distinct()


def _order(pool: DataFrame) -> SharedOrder:
    items = collect_items(pool, "A baseline")
    scores = items["score"].to_numpy(np.float64) if "score" in items else None
    return SharedOrder(items["item"].to_numpy(), scores)
