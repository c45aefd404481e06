"""The job's config: its keys, and the checks that need no Spark. See docs/config.md."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from recspark.columns import Columns
from recspark.conventions import Conventions
from recspark.errors import ConfigError, suggest
from recspark.kernels.request import Request
from recspark.metrics import parse_metrics
from recspark.segments import DEFAULT_ACTIVITY_BOUNDS, Segments
from recspark.windows import Windows

_SECRET = re.compile(r"(?i)secret|password|token|credential|[._]key|access.?key")


def _hide_secrets(values: Any, *, settings: bool = False) -> Any:
    if not isinstance(values, dict):
        return values
    return {
        key: "(hidden)"
        if settings and isinstance(value, str) and _SECRET.search(key)
        else _hide_secrets(value, settings=key in ("options", "spark"))
        for key, value in values.items()
    }


def _known_keys(values: Any, keys: Sequence[str]) -> Any:
    if isinstance(values, Mapping):
        for key in values:
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(key, keys)}")
    return values


def _keys_of(kind: type) -> BeforeValidator:
    return BeforeValidator(lambda values: _known_keys(values, [f.name for f in fields(kind)]))


def _iso_date(value: Any) -> dt.date:
    try:
        return dt.date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date such as 2024-03-31.") from None


def _conventions(values: Any) -> Conventions:
    values = values if isinstance(values, Mapping) else {"preset": str(values)}
    given = dict(_known_keys(values, ["preset", *(field.name for field in fields(Conventions))]))
    with suppress(KeyError, TypeError, ValueError):
        given["min_relevance"] = float(given["min_relevance"])
    preset = given.pop("preset", None)
    return Conventions.preset(str(preset), **given) if preset else Conventions(**given)


ColumnNames = Annotated[dict[str, str | None], _keys_of(Columns)]


class Section(BaseModel):
    """A mapping in the config, in which an unknown key suggests the nearest one."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        return _known_keys(values, [f.alias or name for name, f in cls.model_fields.items()])


class Input(Section):
    """A catalog table, or files."""

    table: str | None = None
    path: str | None = None
    format: Literal["delta", "parquet", "csv", "json", "jsonl"] | None = None
    partition: dict[str, str | list[str]] = {}
    version: int | None = Field(default=None, ge=0)
    options: dict[str, str] = {}
    columns: ColumnNames = {}

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.table) == bool(self.path):
            raise ValueError("give either table, or path and format.")
        if bool(self.path) != bool(self.format):
            raise ValueError("path and format (delta, parquet, csv or json) go together.")
        if self.version is not None and self.format not in (None, "delta"):
            raise ValueError("only a Delta input has a version.")
        return self


class FactorInputs(Section):
    """A model given as embeddings."""

    user_factors: Input
    item_factors: Input
    scoring: Literal["dot", "cosine"] = "dot"


def _model_kind(values: Any) -> str:
    keys = (
        values
        if isinstance(values, Mapping)
        else vars(values)
        if isinstance(values, Section)
        else ()
    )
    return "(factors)" if any("factors" in str(key) for key in keys) else "(lists)"


Model = Annotated[
    Annotated[Input, Tag("(lists)")] | Annotated[FactorInputs, Tag("(factors)")],
    Discriminator(_model_kind),
]


class TemporalSplit(Section):
    """The arguments of `temporal_split`."""

    kind: Literal["temporal"] = "temporal"
    cutoff: str
    horizon: str | None = None
    timezone: str = "UTC"
    train_window: str | None = None
    validation_window: str | None = None
    evaluate_on: Literal["test", "validation"] = "test"
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    time_format: str | None = None

    @property
    def windows(self) -> Windows:
        """The windows that the split describes."""
        if self.evaluate_on == "validation" and not self.validation_window:
            raise ConfigError("split.evaluate_on is validation, but there is no validation_window.")
        return Windows.around(
            self.cutoff, self.horizon, self.timezone, self.train_window, self.validation_window
        )


class Output(Section):
    """Where the result tables go."""

    path: str | None = None
    schema_name: str | None = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.schema_name):
            raise ValueError("give either path or schema.")
        return self


class Config(Section):
    """A whole config file."""

    name: str = Field(pattern=r"\S")
    date: Annotated[dt.date, BeforeValidator(_iso_date)] | None = None
    columns: ColumnNames = {}
    interactions: Input | None = None
    split: TemporalSplit | None = None
    truth: Input | None = None
    train: Input | None = None
    users: Input | None = None
    items: Input | None = None
    candidates: Input | None = None
    blocked: Input | None = None
    models: dict[str, Model] = Field(min_length=1)
    metrics: list[str]
    segments: list[str | list[str]] = []
    activity_bounds: tuple[int, int] = DEFAULT_ACTIVITY_BOUNDS
    conventions: Annotated[Conventions, BeforeValidator(_conventions)] = Conventions()
    output: Output
    spark: dict[str, str] = {}

    @property
    def request(self) -> Request:
        """The metrics and conventions."""
        return Request(parse_metrics(self.metrics), self.conventions)

    @property
    def groups(self) -> Segments:
        """The segments."""
        return Segments.parse(self.segments, self.activity_bounds)

    @property
    def run_date(self) -> dt.date:
        """`date`, else the cutoff's date, else today in UTC."""
        cutoff = self.split.windows.cutoff if self.split else dt.datetime.now(dt.UTC)
        return self.date or cutoff.date()

    @property
    def inputs(self) -> dict[str, Input]:
        """Every input, by its key in the config."""
        found = {}
        for name, model in self.models.items():
            if isinstance(model, Input):
                found[f"models.{name}"] = model
            else:
                found[f"models.{name}.user_factors"] = model.user_factors
                found[f"models.{name}.item_factors"] = model.item_factors
        return found | {key: value for key, value in self if isinstance(value, Input)}

    def columns_of(self, source: Input) -> Columns:
        """The run's column names, with an input's own on top."""
        names: dict[str, Any] = self.columns | source.columns
        return replace(Columns(), **names)

    def for_storage(self) -> dict[str, Any]:
        """The resolved config, without the values of settings that are named like secrets."""
        stored: dict[str, Any] = _hide_secrets(
            self.model_dump(mode="json", by_alias=True, exclude_none=True)
        )
        return stored

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        given = {key for key in ("interactions", "split", "truth", "train") if getattr(self, key)}
        if given not in (
            {"interactions", "split"},
            {"truth"},
            {"truth", "train"},
            {"train"},
            set(),
        ):
            raise ValueError(
                "give either interactions and split, or truth with an optional train. "
                f"This config has: {', '.join(sorted(given))}."
            )
        has_train = bool(self.train or self.split)
        has_factors = any(isinstance(model, FactorInputs) for model in self.models.values())
        self.groups.attributes(has_train=has_train, has_users=bool(self.users))
        self.request.check_catalogue(
            catalogue=has_train or has_factors or bool(self.items), candidates=bool(self.candidates)
        )
        for source in self.inputs.values():
            self.columns_of(source)
        _ = self.run_date
        return self
