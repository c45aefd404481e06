"""Plan each baseline: an order of one pool of items, with some users' own scores on top."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.normalize import id_columns, list_key
from recspark.io.shapes import SETS, as_rows
from recspark.models.base import ModelPlan
from recspark.models.baselines import spec as kinds
from recspark.models.baselines.categories import category_factors
from recspark.models.baselines.events import TrainingEvents
from recspark.models.baselines.neighbours import Scored, item_knn, user_knn
from recspark.models.baselines.popular import popularity
from recspark.models.baselines.ranker import OrderRanker
from recspark.models.factors.model import plan_factors
from recspark.models.inputs import NormalizedInputs
from recspark.models.item_facts import item_values
from recspark.rankers.context import model_input
from recspark.spark.frames import union
from recspark.spec.errors import InputError


@dataclass(frozen=True)
class Builder:
    """The plans that a baseline of that name can have."""

    name: str
    data: NormalizedInputs

    def ordered(self, **settings: Any) -> ModelPlan:
        """An `OrderRanker` that needs no rows of its own."""
        return ModelPlan(partial(OrderRanker, **settings))

    def ceiling(self) -> ModelPlan:
        # A list may name any item, so relevant items outside the catalogue are in reach.
        more = [] if "candidates" in self.data.frames else ["truth"]
        plan = self.ordered(ceiling=True, more_items=more)
        return replace(plan, tables={name: self.data.table(name) for name in more})

    def popular(self, model: kinds.Popular) -> ModelPlan:
        scores, default = popularity(model, self._events())
        plan = self.ordered(table=model_input(self.name), default_score=default)
        return replace(
            plan, tables={model_input(self.name): ShuffleInput(self.data.ids.keyed(scores))}
        )

    def repeat(self) -> ModelPlan:
        self._own_events("Repeat")
        # Under `seen: keep`, the values of train are the numbers of events.
        return self.ordered(feed="train")

    def item_knn(self, model: kinds.ItemKNN) -> ModelPlan:
        if (cases := self.data.inputs.history) is None:
            events = self._own_events("ItemKNN")
            return self._with_own(item_knn(model, events, self.data.wanted_users))
        cases = as_rows(cases, SETS)
        asked = cases.frame.select(*list_key(cases), *id_columns(cases, "item")).dropna().distinct()
        return self._with_own(item_knn(model, self._events(), self.data.ids.comparable(asked)))

    def user_knn(self, model: kinds.UserKNN) -> ModelPlan:
        return self._with_own(user_knn(model, self._own_events("UserKNN"), self.data.wanted_users))

    def category_mean(self, model: kinds.CategoryMean) -> ModelPlan:
        data = self.data
        categories = item_values(data, data.source("items").required("category"))
        pool = union(map(data.items_of, data.item_sources().baselines)).distinct()
        events = self._own_events("CategoryMean")
        tables = category_factors(model, events, categories, data.wanted_users, pool)
        return plan_factors(self.name, tables, data, is_baseline=True)

    def _with_own(self, own: Scored) -> ModelPlan:
        plan = self.ordered(feed=model_input(self.name))
        return replace(plan, rows=ShuffleInput(self.data.ids.keyed(own.rows)), counts=own.counts)

    def _own_events(self, baseline: str) -> TrainingEvents:
        if self.data.inputs.train_apart:
            raise InputError(
                f"{baseline} reads each user's own events, and the truth has no users."
            )
        return self._events()

    def _events(self) -> TrainingEvents:
        if not self.data.has_events:
            raise InputError("train is empty, so no baseline can be built from it.")
        return TrainingEvents(self.data.source("train"), self.data.ids)
