"""The config's `gates` and `compare`."""

import re
from typing import Annotated, Literal

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    Tag,
    model_validator,
)
from typing_extensions import Self

from recspark.checks import weights
from recspark.checks.definitions import CHECKS
from recspark.checks.findings import FINDINGS
from recspark.monitoring import volume_checks
from recspark.spec.errors import suggest
from recspark.spec.sections import Section, by_kind, known_kind
from recspark.stats.differences import DEFAULT_RESAMPLES, Method, MethodName

Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
View = Literal["macro", "micro"]


class Compare(Section):
    """More pairs for `comparisons`, and the method for all of them."""

    pairs: list[tuple[str, str]] = []
    method: MethodName = "t"
    seed: int = 0
    resamples: int = DEFAULT_RESAMPLES

    @property
    def built(self) -> Method:
        """The method."""
        return Method(self.method, self.seed, self.resamples)


class _Gate(Section):
    model: str
    warn_only: bool = False
    if_inconclusive: Literal["stop", "warn", "fail"] = "stop"

    @property
    def models(self) -> list[str]:
        """The models that the gate reads."""
        return [self.model]


class OnMetric(_Gate):
    """A gate on a metric."""

    metric: str
    min_users: PositiveInt = 30

    @property
    def base_metric(self) -> str:
        """The metric without an item group, a channel or an objective."""
        return re.sub(r"(?s)(?<=^recall)\[.*\]|\[(objective|channel)=.*\]", "", self.metric)


class Paired(OnMetric):
    """A gate on the difference to another model or, if `relative`, on the lift over it."""

    against: str
    relative: bool = False

    @property
    def models(self) -> list[str]:
        return [self.model, self.against]


class Floor(OnMetric):
    """The metric is no worse than a value."""

    kind: Literal["floor"]
    value: FiniteFloat
    view: View = "macro"

    def __str__(self) -> str:
        return f"{self.model}: {_named(self.metric, self.view)} is no worse than {self.value:g}"


class Band(OnMetric):
    """The metric is between two values."""

    kind: Literal["band"]
    low: FiniteFloat
    high: FiniteFloat
    view: View = "macro"
    segments: list[str] = []
    skip_below: NonNegativeInt = 0

    def __str__(self) -> str:
        where = f", also in each value of {', '.join(self.segments)}" if self.segments else ""
        metric = _named(self.metric, self.view)
        return f"{self.model}: {metric} is from {self.low:g} to {self.high:g}{where}"

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        return self


class Beats(Paired):
    """The model is better than another by more than an effect."""

    kind: Literal["beats"]
    by: FiniteFloat = 0

    def __str__(self) -> str:
        by = f" by more than {_size(self.by, self.relative)}" if self.by else ""
        return f"{self.model} beats {self.against} on {self.metric}{by}"


class NoSegmentWorse(Paired):
    """In no segment value is the model worse than another by more than a margin."""

    kind: Literal["no_segment_worse"]
    margin: Margin
    segments: list[str] = []
    skip_below: NonNegativeInt = 0

    def __str__(self) -> str:
        return (
            f"{self.model}: in no segment is {self.metric} worse than {self.against}'s by more "
            f"than {_size(self.margin, self.relative)}"
        )


class OverNights(OnMetric):
    """A gate on a metric that reads earlier runs."""

    kind: str
    relative: bool = False
    view: View = "macro"
    segments: list[str] = []
    skip_below: NonNegativeInt = 0

    @property
    def _where(self) -> str:
        return f", also in each value of {', '.join(self.segments)}" if self.segments else ""


class NoDrop(OverNights):
    """The metric is no worse than in the last run that passed by more than a margin."""

    kind: Literal["no_drop"]
    margin: Margin

    def __str__(self) -> str:
        return (
            f"{self.model}: {_named(self.metric, self.view)} is within "
            f"{_size(self.margin, self.relative)} of the last run that passed, or better"
            f"{self._where}"
        )


class UsualRange(OverNights):
    """The metric is no worse than the last runs make likely, by more than a margin."""

    kind: Literal["usual_range"]
    margin: Margin = 0
    nights: int = Field(default=14, ge=3, le=366)
    min_nights: int = Field(default=5, ge=3)

    def __str__(self) -> str:
        margin = f"{_size(self.margin, self.relative)} of " if self.margin else ""
        return (
            f"{self.model}: {_named(self.metric, self.view)} is within {margin}its usual range "
            f"over {self.nights} runs, or better{self._where}"
        )


class NothingLost(_Gate):
    """No segment value, and no large share of the users, the truth or the lists, has gone."""

    kind: Literal["nothing_lost"]
    max_share: float = Field(default=volume_checks.LARGE_SHARE, ge=0, le=1)

    def __str__(self) -> str:
        return (
            f"{self.model}: no segment value has gone since the last runs, and at most "
            f"{_size(self.max_share, True)} of the users, the truth and the lists"
        )


class CheckLimit(_Gate):
    """A check's count or share is within a limit."""

    kind: Literal["check"]
    check: str
    max_count: NonNegativeInt | None = None
    max_share: float | None = Field(default=None, ge=0, le=1)

    def __str__(self) -> str:
        limits = {"count": self.max_count, "share": self.max_share}
        given = (f"a {name} of at most {to:g}" for name, to in limits.items() if to is not None)
        return f"{self.model}: {self.check} has {' and '.join(given)}"

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        names = [*(check.name for check in CHECKS), *FINDINGS, *weights.NAMES, *volume_checks.NAMES]
        names.append("never_candidates")
        if self.check.partition("[objective=")[0] not in names:
            raise ValueError(f"unknown check {self.check!r}. {suggest(self.check, names)}")
        if self.max_count is None and self.max_share is None:
            raise ValueError("give max_count or max_share.")
        return self


def _named(metric: str, view: View) -> str:
    return metric if view == "macro" else f"micro {metric}"


def _size(value: float, relative: bool) -> str:
    return f"{100 * value:g}%" if relative else f"{value:g}"


Gate = Annotated[
    Annotated[Floor, Tag("(floor)")]
    | Annotated[Band, Tag("(band)")]
    | Annotated[Beats, Tag("(beats)")]
    | Annotated[NoSegmentWorse, Tag("(no_segment_worse)")]
    | Annotated[NoDrop, Tag("(no_drop)")]
    | Annotated[UsualRange, Tag("(usual_range)")]
    | Annotated[NothingLost, Tag("(nothing_lost)")]
    | Annotated[CheckLimit, Tag("(check)")],
    by_kind(None),
    known_kind(
        (
            "floor",
            "band",
            "beats",
            "no_segment_worse",
            "no_drop",
            "usual_range",
            "nothing_lost",
            "check",
        ),
        None,
    ),
]


def reads_earlier_runs(gate: Gate) -> bool:
    """Whether a gate is for the job alone."""
    is_loss = isinstance(gate, CheckLimit) and gate.check in volume_checks.NAMES
    return is_loss or isinstance(gate, OverNights | NothingLost)
