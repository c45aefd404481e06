"""The baselines by their names in a config."""

from collections.abc import Collection
from dataclasses import fields

from pydantic import ConfigDict, TypeAdapter, model_validator
from typing_extensions import Self

from recspark.models.baselines.base import Baseline
from recspark.models.baselines.categories import CategoryMean
from recspark.models.baselines.neighbours import ItemKNN, UserKNN
from recspark.models.baselines.popular import Popular
from recspark.models.baselines.sequences import NextItem, Recent, Repeat
from recspark.models.baselines.simple import Ceiling, Chance, Random
from recspark.models.kinds import ModelSection
from recspark.spec.errors import suggest
from recspark.spec.sections import known_keys

_BY_NAME: dict[str, type[Baseline]] = {
    "chance": Chance,
    "random": Random,
    "ceiling": Ceiling,
    "popular": Popular,
    "category_mean": CategoryMean,
    "repeat": Repeat,
    "recent": Recent,
    "next_item": NextItem,
    "item_knn": ItemKNN,
    "user_knn": UserKNN,
}


class BaselineSection(ModelSection):
    """In a config, a baseline's name and the arguments of its class."""

    model_config = ConfigDict(frozen=True, extra="allow")

    baseline: str

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return "baseline" in keys

    @property
    def spec(self) -> Baseline:
        kind = _BY_NAME[self.baseline]
        settings = known_keys(self.model_extra, [field.name for field in fields(kind)])
        return TypeAdapter(kind).validate_python(settings)

    @model_validator(mode="after")
    def _builds(self) -> Self:
        if self.baseline not in _BY_NAME:
            advice = suggest(self.baseline, list(_BY_NAME))
            raise ValueError(f"unknown baseline {self.baseline!r}. {advice}")
        _ = self.spec
        return self
