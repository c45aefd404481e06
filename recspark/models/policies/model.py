"""A policy's table, and the policy that made the log."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame

from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.actions import by_list, normalize_actions
from recspark.io.sources import Source
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model, ModelPlan
from recspark.models.inputs import NormalizedInputs
from recspark.models.policies.ranker import LoggedRanker, PolicyRanker
from recspark.rankers.context import model_input
from recspark.spec.errors import ConfigError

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

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        if not spec.off_policy:
            raise ConfigError(f"{self.source.label} is a Policy. Ask for ips, snips, dm or dr.")

    def with_sources(self, change: Callable[[Source], Source]) -> Model:
        return replace(self, source=change(self.source))

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        rows = data.ids.comparable(self._rows)
        ranker = partial(PolicyRanker, name=model_input(name), label=self.source.label)
        if not {"user", "request"} & set(rows.columns):
            return ModelPlan(ranker, tables={model_input(name): ShuffleInput(data.ids.keyed(rows))})
        rows = by_list(rows, self.source.label, data.frames["truth"])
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


def with_logged(models: Mapping[str, Model], spec: MetricSpec) -> Mapping[str, Model]:
    """The models of a run. With off-policy estimates, the logging policy is one."""
    if spec.off_policy and LOGGED in models:
        raise ConfigError(f"The model name {LOGGED!r} stands for the logging policy. Rename it.")
    return {**models, LOGGED: Logged()} if spec.off_policy else models
