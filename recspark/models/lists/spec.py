"""The ways to give a model as recommendations: a table, a column of one, or several channels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import Field

from recspark.io.input import Input
from recspark.io.opening.tables import Table
from recspark.io.sources import Source
from recspark.models.base import Model, ModelSpec
from recspark.models.kinds import ModelSection
from recspark.models.lists.model import ListModel
from recspark.spec.sections import Section


@dataclass(frozen=True)
class Lists(ModelSpec):
    """A table of recommendations, which is what a plain DataFrame stands for."""

    table: Table | Source
    form = "lists"

    @property
    def tables(self) -> Mapping[str, Table | Source]:
        return {"": self.table}

    def open(self, label: str, sources: Mapping[str, Source]) -> Model:
        return ListModel(sources[""])


@dataclass(frozen=True)
class Scores(ModelSpec):
    """The model whose scores are one column of a table, or by objective's name one for each.

    Several such models of one log are read in one scan. A rank column is ignored.
    """

    table: Table
    column: str | Mapping[str, str]
    form = "lists"

    @property
    def tables(self) -> Mapping[str, Table]:
        return {"": self.table}

    def open(self, label: str, sources: Mapping[str, Source]) -> Model:
        return ListModel.scored_by(sources[""], self.column)


@dataclass(frozen=True)
class Channels(ModelSpec):
    """A funnel's retrieval with a table for each channel, which is what a dict stands for."""

    channels: Mapping[str, Table]
    form = "lists"

    @property
    def tables(self) -> Mapping[str, Table]:
        return {f"channels.{name}": table for name, table in self.channels.items()}

    def open(self, label: str, sources: Mapping[str, Source]) -> Model:
        by_name = {name: sources[f"channels.{name}"] for name in self.channels}
        return ListModel.of_channels(label, by_name)


class ListSection(ModelSection, Input):
    """In a config, an input. `scores` is its column of scores, or one for each objective."""

    scores: str | dict[str, str] | None = None

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return False  # It is what remains.

    @property
    def spec(self) -> ModelSpec:
        return Lists(self) if self.scores is None else Scores(self, self.scores)


class ChannelsSection(ModelSection, Section):
    """In a config, an input for each channel."""

    channels: dict[str, Input] = Field(min_length=1)

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return "channels" in keys

    @property
    def spec(self) -> ModelSpec:
        return Channels(self.channels)
