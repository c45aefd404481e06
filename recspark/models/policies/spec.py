"""A model given as probabilities."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from recspark.io.input import Input
from recspark.io.opening.tables import Table
from recspark.io.sources import Source
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model, ModelSpec
from recspark.models.kinds import ModelSection
from recspark.models.policies.model import PolicyModel
from recspark.spec.errors import ConfigError
from recspark.spec.sections import Section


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
