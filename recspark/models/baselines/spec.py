"""The baselines' settings. They load without pyspark, as a config does."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, model_validator
from typing_extensions import Self

from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model, ModelPlan
from recspark.models.kinds import ModelSection
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.sections import known_keys
from recspark.splits.windows import Duration, length_of

if TYPE_CHECKING:
    from recspark.io.sources import Source
    from recspark.models.baselines.build import Builder
    from recspark.models.inputs import NormalizedInputs


@dataclass(frozen=True)
class Baseline(Model):
    """What all baselines share: their settings are checked by their types."""

    is_baseline = True

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = f"{type(self).__name__}'s {field.name}", getattr(self, field.name)
            if problem := _problem(field.type, value, least=0 if field.name == "seed" else 1):
                raise ConfigError(f"{name} cannot be {value!r}. {problem}")
            if field.type == Duration | None and value is not None:
                length_of(value, name)

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        name = type(self).__name__
        if self.control == "chance":
            if not {"items", "train", "vectors", "candidates"} & set(has):
                raise ConfigError(f"{name} needs items to order. Give train, items or candidates.")
        elif self.control != "ceiling" and "train" not in has:
            raise ConfigError(f"{name} is built from training events. Give the input train.")


def _builder(name: str, data: "NormalizedInputs") -> "Builder":
    from recspark.models.baselines.build import Builder

    return Builder(name, data)


def _problem(kind: Any, value: Any, least: int) -> str | None:
    if get_origin(kind) is Literal and value not in get_args(kind):
        return suggest(value, get_args(kind))
    if kind is int and not (isinstance(value, Integral) and least <= int(value) < 2**63):
        return f"Give a whole number from {least} up."
    is_number = kind is float or (kind == float | None and value is not None)
    if is_number and not (isinstance(value, Real) and math.isfinite(value)):
        return "Give a number."
    return None


@dataclass(frozen=True)
class Chance(Baseline):
    """The exact expected value of each ranking metric under a random order of the candidates."""

    control = "chance"
    names_items = False

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).ordered(chance=True)


@dataclass(frozen=True)
class Random(Baseline):
    """One random order of the candidates for each user."""

    seed: int = 0

    control = "chance"
    needs_id_order = True

    def in_repeat(self, number: int, rows: "Callable[[Source], Source]") -> Self:
        return replace(self, seed=self.seed + number)

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).ordered(seed=int(self.seed))


@dataclass(frozen=True)
class Ceiling(Baseline):
    """The best possible order: every relevant item that may be shown, highest gain first."""

    control = "ceiling"
    names_items = False

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).ceiling()


@dataclass(frozen=True, kw_only=True)
class Popular(Baseline):
    """One order for everyone: by the number of events, or by Bayesian average rating.

    Args:
        by: `count`, or `rating`.
        window: Take only the events of this last part of training, such as `7d`.
        half_life: Halve an event's weight for every such time before the end of training.
        prior_count: For `rating`, how many ratings of `prior_mean` every item starts with.
        prior_mean: By default, the mean of all ratings.
    """

    by: Literal["count", "rating"] = "count"
    window: Duration | None = None
    half_life: Duration | None = None
    prior_count: float = 10
    prior_mean: float | None = None

    control = "popular"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prior_count < 0:
            raise ConfigError(f"Popular's prior_count cannot be negative: {self.prior_count}.")
        if self.by == "count" and self.prior_mean is not None:
            raise ConfigError("Popular's prior only applies with by='rating'.")

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).popular(self)


@dataclass(frozen=True, kw_only=True)
class CategoryMean(Baseline):
    """The user's mean `rating` of, or `share` of events in, an item's `Columns.category`."""

    by: Literal["rating", "share"] = "rating"

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        super().check_needs(spec, has)
        if "items" not in has:
            raise ConfigError("CategoryMean needs the input items, with a category column.")

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).category_mean(self)


@dataclass(frozen=True)
class Repeat(Baseline):
    """The user's own past items, the most frequent first. It needs the convention `seen: keep`."""

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:
        super().check_needs(spec, has)
        if spec.conventions.seen == "exclude":
            raise ConfigError("Repeat recommends only seen items. Set conventions.seen to keep.")

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).repeat()


@dataclass(frozen=True, kw_only=True)
class ItemKNN(Baseline):
    """The sum, over the user's items, of similarity x (rating - `centre`).

    Args:
        similarity: `cosine`, or `adjusted`, which first takes each user's mean from their ratings.
        neighbours: How many of its most similar items each item keeps.
        centre: The rating that speaks neither for an item's neighbours nor against them.
        max_history: The most items taken from one user, who so makes at most its square in pairs.
    """

    similarity: Literal["cosine", "adjusted"] = "cosine"
    neighbours: int = 50
    centre: float = 0
    max_history: int = 500

    needs_id_order = True

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).item_knn(self)


@dataclass(frozen=True, kw_only=True)
class UserKNN(Baseline):
    """How far above their own means the most correlated users rated an item.

    Args:
        neighbours: How many users each user keeps, by Pearson correlation on shared items.
        min_shared: The fewest shared items that a correlation is taken from.
        combine: The `sum` of correlation x deviation, or their weighted `mean`.
        max_history: The most items taken from one user.
        max_raters: The most raters of an item that one rating of it is paired with.
    """

    neighbours: int = 50
    min_shared: int = 2
    combine: Literal["sum", "mean"] = "sum"
    max_history: int = 500
    max_raters: int = 500

    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        return _builder(name, data).user_knn(self)


_BY_NAME: dict[str, type[Baseline]] = {
    "chance": Chance,
    "random": Random,
    "ceiling": Ceiling,
    "popular": Popular,
    "category_mean": CategoryMean,
    "repeat": Repeat,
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
