"""A whole config, and how its sections must fit together."""

import datetime as dt
import runpy
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator
from typing_extensions import Self

from recspark.cli.config.models import (
    BaselineSettings,
    ChannelInputs,
    FactorInputs,
    Model,
    PolicyInput,
)
from recspark.cli.config.sections import FunnelSettings, Mlflow, Output
from recspark.funnel.stages import with_funnel
from recspark.gates.fitting import gate_problems
from recspark.gates.settings import (
    Compare,
    Gate,
    Paired,
    reads_earlier_runs,
)
from recspark.io.input import ColumnNames, Input
from recspark.metrics import parse_metrics
from recspark.metrics.spec import DEFAULT_HEAD_SHARE, MetricSpec, check_objectives
from recspark.rankers.needs import check_needs
from recspark.report import form_of
from recspark.spark.redaction import without_secrets
from recspark.spec.conventions import Conventions
from recspark.spec.errors import suggest
from recspark.spec.sections import Section, known_keys
from recspark.spec.segments import DEFAULT_ACTIVITY_BOUNDS, Segments
from recspark.splits.settings import SplitSettings


def _iso_date(value: Any) -> dt.date:
    try:
        return dt.date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date such as 2024-03-31.") from None


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _report_path(path: str) -> str:
    form_of(path)
    return path


Reports = Annotated[list[Annotated[str, AfterValidator(_report_path)]], BeforeValidator(_listed)]


def _run_plugin(path: str) -> str:
    """Run as a script, a file's functions travel to the executors with the job."""
    try:
        runpy.run_path(path, run_name="recspark_plugin")
    except Exception as error:
        raise ValueError(f"{path} does not run: {type(error).__name__}: {error}") from error
    return path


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
    validation: Input | None = None
    users: Input | None = None
    items: Input | None = None
    candidates: Input | None = None
    blocked: Input | None = None
    predicted_rewards: Input | None = None
    examination: Input | None = None
    models: dict[str, Model] = Field(min_length=1)
    baselines: bool = True
    frozen: list[str] = []
    repeats: list[str] = []
    plugins: list[Annotated[str, AfterValidator(_run_plugin)]] = []
    metrics: list[str]
    objectives: dict[str, str] = {}
    reference: str | None = None
    per_item: int | None = None
    item_groups: list[str] = []
    head_share: float = DEFAULT_HEAD_SHARE
    segments: list[str | list[str]] = []
    activity_bounds: tuple[int, int] = DEFAULT_ACTIVITY_BOUNDS
    conventions: Annotated[Conventions, BeforeValidator(_conventions)] = Conventions()
    compare: Compare = Compare()
    gates: list[Gate] = []
    fail_on: Literal["error", "warning"] | None = None
    funnel: FunnelSettings | None = None
    mlflow: Mlflow | None = None
    output: Output
    report: Reports = []
    spark: dict[str, str] = {}

    _today: dt.date = PrivateAttr(default_factory=lambda: dt.datetime.now(dt.timezone.utc).date())

    @property
    def spec(self) -> MetricSpec:
        """The metrics and conventions."""
        groups = tuple(dict.fromkeys(self.item_groups))
        asked = parse_metrics(self.metrics), self.conventions, groups, self.head_share
        spec = MetricSpec(*asked, reference=self.reference, per_item=self.per_item)
        lists = [n for n, model in self.models.items() if isinstance(model, Input | ChannelInputs)]
        factors = [name for name, model in self.models.items() if isinstance(model, FactorInputs)]
        return with_funnel(spec, self.funnel.built if self.funnel else None, lists, factors)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The comparisons that the config asks for."""
        gated = [(gate.model, gate.against) for gate in self.gates if isinstance(gate, Paired)]
        return [*gated, *self.compare.pairs]

    def all_models(self, *, has_train: bool) -> dict[str, Model]:
        """With training events, `chance` and `popular` are added where their kinds are lacking."""
        models = dict(self.models)
        kinds = {m.baseline for m in models.values() if isinstance(m, BaselineSettings)}
        for kind in ("chance", "popular") if self.baselines and has_train else ():
            names = (kind + "_baseline" * times for times in range(len(models) + 1))
            if kind not in kinds:
                models[next(n for n in names if n not in models)] = BaselineSettings(baseline=kind)
        return models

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
        return self.date or cutoff or self._today

    @property
    def inputs(self) -> dict[str, Input]:
        """Every input, by its key in the config."""
        found: dict[str, Input] = {}
        for name, model in self.models.items():
            if isinstance(model, Input):
                found[f"models.{name}"] = model
            elif isinstance(model, ChannelInputs):
                found |= {f"models.{name}.channels.{c}": own for c, own in model.channels.items()}
            elif isinstance(model, PolicyInput):
                found[f"models.{name}.policy"] = model.policy
            elif isinstance(model, FactorInputs):
                found[f"models.{name}.user_factors"] = model.user_factors
                found[f"models.{name}.item_factors"] = model.item_factors
        return found | {key: value for key, value in self if isinstance(value, Input)}

    def for_storage(self) -> dict[str, Any]:
        """The resolved config, without secrets."""
        stored: dict[str, Any] = without_secrets(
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
        if self.validation and self.split:
            raise ValueError("validation is for ready-made inputs. Set split.validation_seen.")
        if self.repeats and self.split and self.split.repeated:
            raise ValueError("repeats is for one split. This split has its own repeats.")
        has = {*self.inputs, *(["train"] if self.split else [])}
        if any(isinstance(model, FactorInputs) for model in self.models.values()):
            has.add("factors")
        check_objectives(self.objectives, self.funnel.stages if self.funnel else ())
        named = (m.built for m in self.models.values() if isinstance(m, BaselineSettings))
        check_needs(self.spec, named, has)
        for source in self.inputs.values():
            source.columns_over(self.columns)
        _ = self.groups, self.run_date, self.compare.built
        return self

    @model_validator(mode="after")
    def _decisions_fit(self) -> Self:
        models = list(self.all_models(has_train=bool(self.split or self.train)))
        models += ["logged"] if self.spec.off_policy else []
        problems = [
            f"there is no model {name!r}. {suggest(name, models)}"
            for name in chain(*self.compare.pairs, filter(None, [self.reference]))
            if name not in models
        ]
        problems += [
            f"frozen has no model {name!r}. {suggest(name, [*self.models, 'truth'])}"
            for name in self.frozen
            if name not in (*self.models, "truth")
        ]
        if self.repeated and (
            self.report or self.mlflow or any(map(reads_earlier_runs, self.gates))
        ):
            problems.append(
                "report, mlflow and gates on earlier runs, such as no_drop, are for a run without "
                "repeats."
            )
        problems += gate_problems(self.gates, self.spec, models, self.groups.names, self.objectives)
        if problems:
            raise ValueError("\n  ".join(dict.fromkeys(problems)))
        return self


class _Part(Section):
    """Some keys of a config. The others are only checked for their names."""

    spark: dict[str, str] = {}

    @model_validator(mode="wrap")
    @classmethod
    def _own_keys(cls, values: Any, check: Callable[[Any], Self]) -> Self:
        known_keys(values, list(Config.model_fields))
        return check({key: value for key, value in values.items() if key in cls.model_fields})


class StoreConfig(_Part):
    """What `recspark history`, `report` and `accept` read of a config."""

    name: str | None = None
    output: Output


class ReportConfig(_Part):
    """Where an error goes if the rest of a config is wrong."""

    name: str = "Evaluation"
    report: Reports = []


class SplitConfig(_Part):
    """What `recspark split` reads of a config. The models need not be named yet."""

    columns: ColumnNames = {}
    interactions: Input
    split: SplitSettings

    @model_validator(mode="after")
    def _has_a_store(self) -> Self:
        if self.split.store is None:
            raise ValueError(
                "split.store must say where the split goes, such as store: {path: out/split}. "
                "recspark evaluate then reads it from there."
            )
        return self
