"""The building block of the config: a mapping that refuses unknown keys."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    ValidationError,
    model_validator,
)

from recspark.spec.errors import ConfigError, suggest


def known_keys(values: Any, keys: Sequence[str]) -> Any:
    """Refuse a mapping that has a key beyond `keys`. Return the values unchanged."""
    if isinstance(values, Mapping):
        for key in values:
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(key, keys)}")
    return values


class Section(BaseModel):
    """A mapping in the config, in which an unknown key suggests the nearest one."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        return known_keys(values, [f.alias or name for name, f in cls.model_fields.items()])


@contextmanager
def as_config_errors(argument: str) -> Iterator[None]:
    """Raise pydantic's errors on an argument from Python as one `ConfigError`."""
    try:
        yield
    except ValidationError as error:
        problems = []
        for found in error.errors():
            place = ".".join(map(str, (argument, *found["loc"])))
            problems.append(f"{place}: {found['msg'].removeprefix('Value error, ')}")
        raise ConfigError("\n".join(problems)) from None


def by_kind(default: str | None) -> Discriminator:
    """Has pydantic choose a section by the key `kind`. Tags are in brackets, as `(temporal)`."""
    return Discriminator(lambda values: f"({_kind(values, default)})")


def known_kind(kinds: Sequence[str], default: str | None) -> BeforeValidator:
    """Has pydantic refuse a `kind` that is not among `kinds`, and suggest the nearest."""

    def check(values: Any) -> Any:
        if (kind := _kind(values, default)) not in kinds:
            problem = "kind is required." if kind is None else f"unknown kind {kind!r}."
            raise ValueError(f"{problem} {suggest(kind or '', kinds)}")
        return values

    return BeforeValidator(check)


def _kind(values: Any, default: str | None) -> Any:
    return (dict(values) if isinstance(values, Mapping | Section) else {}).get("kind", default)
