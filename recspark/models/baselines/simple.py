"""The baselines that need no model: chance, a random order, the best order, and past items."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from typing_extensions import Self

from recspark.io.sources import Source
from recspark.metrics.spec import MetricSpec
from recspark.models.base import ModelPlan
from recspark.models.baselines.base import Baseline
from recspark.models.baselines.ranker import OrderRanker
from recspark.models.inputs import NormalizedInputs
from recspark.spec.errors import ConfigError


@dataclass(frozen=True)
class Chance(Baseline):
    """The exact expected value of each ranking metric under a random order of the candidates."""

    control = "chance"
    names_items = False

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        return ModelPlan(partial(OrderRanker, chance=True))


@dataclass(frozen=True)
class Random(Baseline):
    """One random order of the candidates for each user."""

    seed: int = 0

    control = "chance"
    needs_id_order = True

    def in_repeat(self, number: int, rows: Callable[[Source], Source]) -> Self:
        return replace(self, seed=self.seed + number)

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        return ModelPlan(partial(OrderRanker, seed=int(self.seed)))


@dataclass(frozen=True)
class Ceiling(Baseline):
    """The best possible order: every relevant item that may be shown, highest gain first."""

    control = "ceiling"
    names_items = False

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        # A list may name any item, so relevant items outside the catalogue are in reach.
        more = [] if "candidates" in data.frames else ["truth"]
        ranker = partial(OrderRanker, ceiling=True, more_items=more)
        return ModelPlan(ranker, tables={table: data.table(table) for table in more})


@dataclass(frozen=True)
class Repeat(Baseline):
    """The user's own past items, the most frequent first. It needs the convention `seen: keep`."""

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        super().check_needs(spec, has)
        if spec.conventions.seen == "exclude":
            raise ConfigError("Repeat recommends only seen items. Set conventions.seen to keep.")

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        self.own_events(data)
        # Under `seen: keep`, the values of train are the numbers of events.
        return ModelPlan(partial(OrderRanker, input_name="train"))
