"""The config's building blocks: a section, an input and an output."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, model_validator

from recspark.columns import Columns
from recspark.errors import suggest


def known_keys(values: Any, keys: Sequence[str]) -> Any:
    """The values, unless they are a mapping with any other key."""
    if isinstance(values, Mapping):
        for key in values:
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(key, keys)}")
    return values


def _keys_of(kind: type) -> BeforeValidator:
    return BeforeValidator(lambda values: known_keys(values, [f.name for f in fields(kind)]))


ColumnNames = Annotated[dict[str, str | None], _keys_of(Columns)]


class Section(BaseModel):
    """A mapping in the config, in which an unknown key suggests the nearest one."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        return known_keys(values, [f.alias or name for name, f in cls.model_fields.items()])


class Input(Section):
    """A catalog table, or files."""

    table: str | None = None
    path: str | None = None
    format: Literal["delta", "parquet", "csv", "json", "jsonl"] | None = None
    partition: dict[str, str | list[str]] = {}
    version: int | None = Field(default=None, ge=0)
    options: dict[str, str] = {}
    decimal: Literal[".", ","] | None = None
    columns: ColumnNames = {}
    lists: dict[str, Annotated[str, Field(min_length=1)]] = {}

    def columns_over(self, shared: Mapping[str, str | None]) -> Columns:
        """The run's column names, with this input's own on top."""
        names: dict[str, Any] = {**shared, **self.columns}
        return Columns(**names)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.table) == bool(self.path):
            raise ValueError("give either table, or path and format.")
        if bool(self.path) != bool(self.format):
            raise ValueError("path and format (delta, parquet, csv or json) go together.")
        if self.version is not None and self.format not in (None, "delta"):
            raise ValueError("only a Delta input has a version.")
        return self


class Output(Section):
    """Where the result tables go."""

    path: str | None = None
    schema_name: str | None = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.schema_name):
            raise ValueError("give either path or schema.")
        return self


class Mlflow(Section):
    """Where in MLflow a run is logged."""

    experiment: str
    tracking_uri: str | None = None


def by_kind(default: str | None) -> Discriminator:
    """Picks the section that is tagged with the key `kind`, in brackets."""
    return Discriminator(lambda values: f"({_kind(values, default)})")


def known_kind(kinds: Sequence[str], default: str | None) -> BeforeValidator:
    """Refuses any other `kind`."""

    def check(values: Any) -> Any:
        if (kind := _kind(values, default)) not in kinds:
            problem = "kind is required." if kind is None else f"unknown kind {kind!r}."
            raise ValueError(f"{problem} {suggest(kind or '', kinds)}")
        return values

    return BeforeValidator(check)


def _kind(values: Any, default: str | None) -> Any:
    return (dict(values) if isinstance(values, Mapping | Section) else {}).get("kind", default)
