"""How the config names an input."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Self

from recspark.spec.columns import Columns
from recspark.spec.sections import Section, known_keys


def _keys_of(kind: type) -> BeforeValidator:
    return BeforeValidator(lambda values: known_keys(values, [f.name for f in fields(kind)]))


ColumnNames = Annotated[dict[str, str | None], _keys_of(Columns)]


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
    names: list[str] = []
    lists: dict[str, Annotated[str, Field(min_length=1)]] = {}

    @property
    def null_ids(self) -> tuple[str, ...]:
        """How databases write a missing value to CSV, unless the options say how this one does."""
        named = "nullvalue" in map(str.casefold, self.options)
        return ("NULL", "null", "\\N") if self.format == "csv" and not named else ()

    @property
    def pins(self) -> list[str]:
        """The keys that choose a version."""
        options = [
            key for key in self.options if key.casefold() in ("versionasof", "timestampasof")
        ]
        return ["version"] * (self.version is not None) + options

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
        if len(self.pins) > 1:
            raise ValueError(f"{' and '.join(self.pins)} each choose a version. Keep one.")
        for key, value in self.options.items():
            if key.casefold() == "versionasof" and not value.isdecimal():
                raise ValueError(f"{key} must be a version's number, not {value!r}.")
        if self.names and self.format != "csv":
            raise ValueError("names is for CSV files that have no header.")
        return self
