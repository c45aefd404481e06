"""A policy's table, and the policy that made the log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame
from typing_extensions import Self

from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.actions import normalize_actions, with_users
from recspark.io.sources import Source
from recspark.models.base import Model, ModelPlan
from recspark.models.inputs import NormalizedInputs
from recspark.models.policies.ranker import LoggedRanker, PolicyRanker
from recspark.rankers.context import model_input

LOGGED = "logged"


@dataclass(frozen=True)
class PolicyModel(Model):
    """Probabilities of items at positions."""

    source: Source
    is_policy = True
    names_items = False

    @property
    def sources(self) -> Sequence[Source]:
        return [self.source]

    def label_as(self, name: str) -> str:
        return self.source.label

    @cached_property
    def _rows(self) -> DataFrame:
        return normalize_actions(self.source, "probability", needs_position=True)

    def normalized_tables(self) -> Sequence[DataFrame]:
        return [self._rows]

    def with_sources(self, change: Callable[[Source], Source]) -> Self:
        return replace(self, source=change(self.source))

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        rows = data.ids.comparable(self._rows)
        ranker = partial(PolicyRanker, name=model_input(name), label=self.source.label)
        if not {"user", "request"} & set(rows.columns):
            return ModelPlan(ranker, tables={model_input(name): ShuffleInput(data.ids.keyed(rows))})
        rows = with_users(rows, self.source.label, data.frames["truth"])
        return ModelPlan(ranker, ShuffleInput(data.ids.keyed(rows), self.source.label))


class Logged(Model):
    """The policy that made the log. Each of its estimates is the observed reward."""

    is_baseline = is_policy = True
    control = "logged"
    names_items = False

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        return ModelPlan(LoggedRanker)

    def __repr__(self) -> str:
        return "Logged()"
