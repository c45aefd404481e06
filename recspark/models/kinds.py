"""From what a user gives as a model, in Python or in a config, to its `ModelSpec`.

Each folder of this package is a kind of model. Its `spec.py` defines a `ModelSpec` for Python, and
a `ModelSection` for the config.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, cast

from pydantic import BaseModel, Field

from recspark.models.base import ModelSpec
from recspark.spec.discovery import import_from_folders

_SECTIONS: list[type["ModelSection"]] = []


class ModelSection(BaseModel):
    """A model's keys in a config. A subclass adds itself to those that a config may hold."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        _SECTIONS.append(cls)

    @classmethod
    @abstractmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        """Whether a model with those keys is of this kind. If it is of none, it is a table."""

    @property
    @abstractmethod
    def spec(self) -> ModelSpec:
        """The same model as Python gives it."""


class HeldModel(ModelSection):
    """A model as Python gives it, in a config that is a dict. Only its kind is stored."""

    kind: str
    held: Any = Field(exclude=True, repr=False)

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return False  # No keys stand for it.

    @property
    def spec(self) -> ModelSpec:
        return cast(ModelSpec, self.held)


def section_of(values: Any, default: type[ModelSection]) -> ModelSection:
    """A config's model, validated as the kind that its keys name."""
    if isinstance(values, ModelSection):
        return values
    if isinstance(values, BaseModel):  # An `Input`, in a config that is a dict.
        values = values.model_dump()
    import_from_folders("recspark.models", "spec")
    keys = list(map(str, values)) if isinstance(values, Mapping) else []
    kind = next((kind for kind in _SECTIONS if kind.is_named_by(keys)), default)
    return kind.model_validate(values)
