"""Models that state their chance of showing each item: a given table, and the logging policy."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame
from typing_extensions import Self

from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.actions import normalize_actions, with_users
from recspark.io.input import Input
from recspark.io.opening.tables import Table
from recspark.io.sources import Source
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model, ModelPlan, ModelSpec
from recspark.models.inputs import NormalizedInputs
from recspark.models.kinds import ModelSection
from recspark.off_policy.policy_ranker import LoggedRanker, PolicyRanker
from recspark.rankers.context import model_input
from recspark.spec.errors import ConfigError
from recspark.spec.sections import Section

LOGGED = "logged"


@dataclass(frozen=True)
class Policy(ModelSpec):
    """A table of the item, the position (from 1) and the `probability` of showing the one there.

    With the user or the request column too, it depends on them.
    """

    table: Table

    @property
    def tables(self) -> Mapping[str, Table]:
        return {"policy": self.table}

    def open(self, label: str, sources: Mapping[str, Source]) -> Model:
        return PolicyModel(sources["policy"])

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        if not spec.off_policy:
            raise ConfigError("A Policy has no order. Ask for ips, snips, dm, dr or pbm@k.")


class PolicySection(ModelSection, Section):
    """In a config, the input of the probabilities."""

    policy: Input

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return "policy" in keys

    @property
    def spec(self) -> ModelSpec:
        return Policy(self.policy)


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
