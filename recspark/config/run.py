"""A whole config, and how its sections must fit together."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from recspark.config.models import BaselineSettings, FactorInputs, Model
from recspark.config.sections import ColumnNames, Input, Output, Section, known_keys
from recspark.config.splits import SplitSettings
from recspark.conventions import Conventions
from recspark.kernels.request import DEFAULT_HEAD_SHARE, Request
from recspark.metrics import parse_metrics
from recspark.needs import check_needs
from recspark.segments import DEFAULT_ACTIVITY_BOUNDS, Segments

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


def _iso_date(value: Any) -> dt.date:
    try:
        return dt.date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date such as 2024-03-31.") from None


def _conventions(values: Any) -> Conventions:
    values = values if isinstance(values, Mapping) else {"preset": str(values)}
    given = dict(known_keys(values, ["preset", *(field.name for field in fields(Conventions))]))
    with suppress(KeyError, TypeError, ValueError):
        given["min_relevance"] = float(given["min_relevance"])
    preset = given.pop("preset", None)
    return Conventions.preset(str(preset), **given) if preset else Conventions(**given)


class Config(Section):
    """A whole config file."""

    name: str = Field(pattern=r"\S")
    date: Annotated[dt.date, BeforeValidator(_iso_date)] | None = None
    columns: ColumnNames = {}
    interactions: Input | None = None
    split: SplitSettings | None = None
    truth: Input | None = None
    train: Input | None = None
    users: Input | None = None
    items: Input | None = None
    candidates: Input | None = None
    blocked: Input | None = None
    models: dict[str, Model] = Field(min_length=1)
    baselines: bool = True
    repeats: list[str] = []
    metrics: list[str]
    item_groups: list[str] = []
    head_share: float = DEFAULT_HEAD_SHARE
    segments: list[str | list[str]] = []
    activity_bounds: tuple[int, int] = DEFAULT_ACTIVITY_BOUNDS
    conventions: Annotated[Conventions, BeforeValidator(_conventions)] = Conventions()
    output: Output
    spark: dict[str, str] = {}

    @property
    def request(self) -> Request:
        """The metrics and conventions."""
        groups = tuple(dict.fromkeys(self.item_groups))
        return Request(parse_metrics(self.metrics), self.conventions, groups, self.head_share)

    @property
    def groups(self) -> Segments:
        """The segments."""
        return Segments.parse(self.segments, self.activity_bounds)

    @property
    def repeated(self) -> bool:
        """Whether the run has repeats."""
        return bool(self.repeats or (self.split and self.split.repeated))

    @property
    def run_date(self) -> dt.date:
        """`date`, else the cutoff's date, else today in UTC."""
        cutoff = self.split.cutoff_date if self.split else None
        return self.date or cutoff or dt.datetime.now(dt.UTC).date()

    @property
    def inputs(self) -> dict[str, Input]:
        """Every input, by its key in the config."""
        found = {}
        for name, model in self.models.items():
            if isinstance(model, Input):
                found[f"models.{name}"] = model
            elif isinstance(model, FactorInputs):
                found[f"models.{name}.user_factors"] = model.user_factors
                found[f"models.{name}.item_factors"] = model.item_factors
        return found | {key: value for key, value in self if isinstance(value, Input)}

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
        if self.repeats and self.split and self.split.repeated:
            raise ValueError("repeats is for one split. This split has its own repeats.")
        has = {*self.inputs, *(["train"] if self.split else [])}
        if any(isinstance(model, FactorInputs) for model in self.models.values()):
            has.add("factors")
        self.groups.attributes(has_train="train" in has, has_users="users" in has)
        named = (m.built for m in self.models.values() if isinstance(m, BaselineSettings))
        check_needs(self.request, named, has)
        for source in self.inputs.values():
            source.columns_over(self.columns)
        _ = self.run_date
        return self


class SplitConfig(Section):
    """What `recspark split` reads of a config. The models need not be named yet."""

    columns: ColumnNames = {}
    interactions: Input
    split: SplitSettings
    spark: dict[str, str] = {}

    @model_validator(mode="wrap")
    @classmethod
    def _own_keys(cls, values: Any, check: Callable[[Any], Self]) -> Self:
        known_keys(values, list(Config.model_fields))
        config = check({key: value for key, value in values.items() if key in cls.model_fields})
        if config.split.store is None:
            raise ValueError(
                "split.store must say where the split goes, such as store: {path: out/split}. "
                "recspark evaluate then reads it from there."
            )
        return config
