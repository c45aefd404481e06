"""The ways to give a model in the config."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, TypeAdapter, model_validator
from typing_extensions import Self

from recspark.io.input import Input
from recspark.models.baselines import spec as baselines
from recspark.spec.errors import suggest
from recspark.spec.sections import Section, known_keys

_BASELINES: dict[str, type[baselines.Baseline]] = {
    "chance": baselines.Chance,
    "random": baselines.Random,
    "ceiling": baselines.Ceiling,
    "popular": baselines.Popular,
    "category_mean": baselines.CategoryMean,
    "repeat": baselines.Repeat,
    "item_knn": baselines.ItemKNN,
    "user_knn": baselines.UserKNN,
}


class ListInput(Input):
    """A model given as recommendations. `scores` is its column, or one for each objective."""

    scores: str | dict[str, str] | None = None


class FactorInputs(Section):
    """A model given as embeddings."""

    user_factors: Input
    item_factors: Input
    scoring: Literal["dot", "cosine"] = "dot"


class ChannelInputs(Section):
    """A funnel's retrieval, given as a table for each channel."""

    channels: dict[str, Input] = Field(min_length=1)


class PolicyInput(Section):
    """A model given as probabilities."""

    policy: Input


class BaselineSettings(BaseModel):
    """A baseline's name, and the arguments of its class."""

    model_config = ConfigDict(frozen=True, extra="allow")

    baseline: str

    @property
    def built(self) -> baselines.Baseline:
        """The baseline itself."""
        kind = _BASELINES[self.baseline]
        settings = known_keys(self.model_extra, [field.name for field in fields(kind)])
        return TypeAdapter(kind).validate_python(settings)

    @model_validator(mode="after")
    def _builds(self) -> Self:
        if self.baseline not in _BASELINES:
            raise ValueError(
                f"unknown baseline {self.baseline!r}. {suggest(self.baseline, list(_BASELINES))}"
            )
        _ = self.built
        return self


def _model_kind(values: Any) -> str:
    keys = dict(values) if isinstance(values, Mapping | BaseModel) else {}
    if "baseline" in keys:
        return "(baseline)"
    if "channels" in keys:
        return "(channels)"
    if "policy" in keys:
        return "(policy)"
    return "(factors)" if any("factors" in str(key) for key in keys) else "(lists)"


Model = Annotated[
    Annotated[ListInput, Tag("(lists)")]
    | Annotated[FactorInputs, Tag("(factors)")]
    | Annotated[ChannelInputs, Tag("(channels)")]
    | Annotated[PolicyInput, Tag("(policy)")]
    | Annotated[BaselineSettings, Tag("(baseline)")],
    Discriminator(_model_kind),
]
