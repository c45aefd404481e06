"""The job's config file: its keys, and the checks that need no Spark. See docs/config.md."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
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


def _known_keys(values: Any, keys: Sequence[str]) -> Any:
    if isinstance(values, Mapping):
        for key in values:
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(key, keys)}")
    return values


def _keys_of(kind: type) -> BeforeValidator:
    return BeforeValidator(lambda values: _known_keys(values, [f.name for f in fields(kind)]))


Setting = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
ColumnNames = Annotated[dict[str, str | None], _keys_of(Columns)]


class Section(BaseModel):
    """A mapping in the config, in which an unknown key suggests the nearest one."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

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
    options: dict[str, Setting] = {}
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
    date: Annotated[dt.date, BeforeValidator(str)] | None = None
    columns: ColumnNames = {}
    interactions: Input | None = None
    split: TemporalSplit | None = None
    truth: Input | None = None
    train: Input | None = None
    users: Input | None = None
    items: Input | None = None
    models: dict[str, Input] = Field(min_length=1)
    metrics: list[str]
    segments: list[str | list[str]] = []
    activity_bounds: tuple[int, int] = DEFAULT_ACTIVITY_BOUNDS
    conventions: Annotated[dict[str, Any], _keys_of(Conventions)] = {}
    output: Output
    spark: dict[str, Setting] = {}

    @property
    def request(self) -> Request:
        """The metrics and conventions."""
        return Request(parse_metrics(self.metrics), Conventions(**self.conventions))

    @property
    def groups(self) -> Segments:
        """The segments."""
        return Segments.parse(self.segments, self.activity_bounds)

    @property
    def run_date(self) -> dt.date:
        """`date`, else the cutoff's date, else today in UTC."""
        cutoff = self.split.windows.cutoff if self.split else dt.datetime.now(dt.UTC)
        return self.date or cutoff.date()

    def columns_of(self, source: Input) -> Columns:
        """The run's column names, with an input's own on top."""
        names: dict[str, Any] = self.columns | source.columns
        return replace(Columns(), **names)

    def for_storage(self) -> dict[str, Any]:
        """The resolved config, without the values of settings that are named like secrets."""
        stored = self.model_dump(mode="json", by_alias=True, exclude_none=True)
        inputs = [*stored.values(), *stored["models"].values()]
        options = [v["options"] for v in inputs if isinstance(v, dict) and "options" in v]
        for settings in (stored["spark"], *options):
            settings.update({key: "(hidden)" for key in settings if _SECRET.search(key)})
        return stored

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        given = {key for key in ("interactions", "split", "truth", "train") if getattr(self, key)}
        if given not in ({"interactions", "split"}, {"truth"}, {"truth", "train"}):
            raise ValueError(
                "give either interactions and split, or truth with an optional train. "
                f"This config has: {', '.join(sorted(given)) or 'none of them'}."
            )
        has_train = given != {"truth"}
        self.groups.attributes(has_train=has_train, has_users=bool(self.users))
        self.request.require_catalogue(available=has_train or bool(self.items))
        shared = (self.interactions, self.truth, self.train, self.users, self.items)
        for source in filter(None, (*shared, *self.models.values())):
            self.columns_of(source)
        _ = self.run_date
        return self


def load_config(path: Path, date: str | None = None, overrides: Sequence[str] = ()) -> Config:
    """Read a config, apply `key=value` overrides, fill in `${date}`, and check it."""
    try:
        values = OmegaConf.create(path.read_text(encoding="utf-8-sig"))
        if not isinstance(values, DictConfig):
            raise ConfigError("it must be a mapping of keys to values.")
        for override in overrides:
            if "=" not in override:
                raise ConfigError(f"--set takes key=value, not {override!r}.")
            values.merge_with_dotlist([override])
        if date:
            values["date"] = date
        return Config.model_validate(OmegaConf.to_container(values, resolve=True))
    except ValidationError as error:
        problem = "\n  ".join(["", *map(_describe, error.errors())])
    except InterpolationKeyError as error:
        hint = " Pass --date, or set date." if "'date'" in str(error) else ""
        problem = f" {error.full_key}: {str(error).splitlines()[0]}.{hint}"
    except UnicodeDecodeError:
        problem = " it is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        problem = f" {error.strerror or error}."
    except (ConfigError, OmegaConfBaseException, yaml.YAMLError) as error:
        problem = f" {error}"
    raise ConfigError(f"{path}:{problem}")


def _describe(error: Mapping[str, Any]) -> str:
    where = ".".join(map(str, error["loc"]))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        message = "this key is required."
    elif error["type"] == "string_type" and isinstance(error["input"], bool):
        message = "YAML reads this word as true or false. Put it in quotes."
    elif error["type"] in ("model_type", "dict_type"):
        message = f"must be a mapping of keys to values, not {error['input']!r}."
    elif error["type"] != "value_error":
        message += f", not {error['input']!r}."
    return f"{where}: {message}" if where else message
