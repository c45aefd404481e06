"""`Input`: a table or files that recspark opens itself, in a config or from Python."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Self

from recspark.spec.columns import Columns
from recspark.spec.sections import Section, as_config_errors, known_keys


def _keys_of(kind: type) -> BeforeValidator:
    return BeforeValidator(lambda values: known_keys(values, [f.name for f in fields(kind)]))


def _as_text(value: Any) -> Any:
    """Turn a number, a date or a path from Python into the text that a config would have."""
    return str(value) if isinstance(value, int | float | date | PathLike) else value


Text = Annotated[str, BeforeValidator(_as_text)]
ColumnNames = Annotated[dict[str, str | None], _keys_of(Columns)]


class Input(Section):
    """A catalog table, or files. It stands wherever a DataFrame does.

    The arguments are the keys of an input in a config: see docs/config.md.
    """

    table: str | None = None
    path: Text | None = None
    format: Literal["delta", "parquet", "csv", "json", "jsonl"] | None = None
    partition: dict[str, Text | list[Text]] = {}
    version: int | None = Field(default=None, ge=0)
    options: dict[str, Text] = {}
    decimal: Literal[".", ","] | None = None
    columns: ColumnNames = {}
    names: list[str] = []
    lists: dict[str, Annotated[str, Field(min_length=1)]] = {}

    if not TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None:
            with as_config_errors("Input"):
                super().__init__(**keys)

        # Without this mark, pydantic would also call it for the inputs within a config.
        __init__.__pydantic_base_init__ = True

    @property
    def null_ids(self) -> tuple[str, ...]:
        """The texts that stand for a missing id in CSV, unless the options name a `nullValue`."""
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


class HeldTable(Input):
    """A DataFrame, Spark's or pandas', in the place of an input of a config that is a dict."""

    rows: Any = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, rows: object) -> "HeldTable":
        """Wrap the rows. They have no name, so messages and stored runs call them a DataFrame."""
        return cls(table="a DataFrame", rows=rows)
