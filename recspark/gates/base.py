"""What every gate has: its settings, its test, and the words for both. See docs/decisions.md."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from recspark.metrics.spec import MetricSpec
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.errors import suggest
from recspark.spec.sections import Section
from recspark.spec.tables import CheckRow, ComparisonRow, MetricRow, Outcome, Tables, Verdict

Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]

GATES: dict[str, type["Gate"]] = {}
"""By `kind`. A subclass of `Gate` adds itself."""


@dataclass(frozen=True)
class RunOutline:
    """What a run will report, so that its gates can be validated before it starts."""

    metric_spec: MetricSpec
    models: Collection[str]
    segments: Collection[str]
    objectives: Collection[str]


@dataclass(frozen=True)
class FinishedRun:
    """What a gate judges.

    Attributes:
        tables: The run's small result tables.
        snapshot: The same run, in the form of the earlier ones. Only the job has it.
        earlier: The stored runs of the same name, the latest first.
    """

    tables: Tables
    snapshot: RunSnapshot | None = None
    earlier: Sequence[RunSnapshot] = ()


class Gate(Section):
    """A condition on one model. Its fields are its keys in a config.

    A subclass declares `kind` as a `Literal`, and defines `judge` and `__str__`.
    """

    kind: str
    model: str
    warn_only: bool = False
    if_inconclusive: Literal["stop", "warn", "fail"] = "stop"

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for kind in get_args(cls.model_fields["kind"].annotation):
            GATES[kind] = cls

    @abstractmethod
    def judge(self, run: FinishedRun) -> Outcome:
        """The verdict and its evidence. `verdict.judge` adds the rules that all gates share."""

    @abstractmethod
    def __str__(self) -> str:
        """The condition in plain words, for the console, the report and the stored run."""

    @property
    def models(self) -> list[str]:
        """The models whose rows the gate reads."""
        return [self.model]

    @property
    def reads_earlier_runs(self) -> bool:
        """Whether the gate needs stored runs, which only the job has."""
        return False

    @property
    def fails_despite_errors(self) -> bool:
        """Whether a failure stands although a check on the model is an error."""
        return False

    def problems(self, run: RunOutline) -> Iterator[str]:
        """A sentence for each thing that the gate names and the run will lack."""
        return unknown_names("model", self.models, run.models)


def unknown_names(noun: str, named: Iterable[str], known: Collection[str]) -> Iterator[str]:
    """A sentence for each name that is not known, with the nearest one that is."""
    for name in named:
        if name not in known:
            yield f"there is no {noun} {name!r}. {suggest(name, known)}"


def outcome(
    verdict: Verdict,
    evidence: str,
    *,
    row: MetricRow | ComparisonRow | None = None,
    estimate: Sequence[float | None] = (None, None, None),
    threshold: float | None = None,
    checks: Iterable[CheckRow] = (),
) -> Outcome:
    """What `Gate.judge` returns.

    Args:
        verdict: `pass`, `fail` or `inconclusive`.
        evidence: The sentences that show why.
        row: The row that decided.
        estimate: The value that was judged, and the two ends of its confidence interval.
        threshold: What that value was held against.
        checks: The rows of `checks` that the evidence tells of.
    """
    value, low, high = estimate
    found = Outcome("", verdict, evidence, value=value, ci_low=low, ci_high=high, bar=threshold)
    found = found._replace(checks=[(each.model, each.check) for each in checks])
    return found._replace(segment=row.segment, segment_value=row.segment_value) if row else found


def as_amount(value: float, *, relative: bool) -> str:
    """A margin in a sentence: a percentage if it is relative."""
    return f"{100 * value:g}%" if relative else f"{value:g}"


def at_most_worse(margin: float, *, relative: bool) -> str:
    """The middle of a sentence on a margin, such as `may be at most 5% worse`."""
    if not margin:
        return "must be no worse"
    return f"may be at most {as_amount(margin, relative=relative)} worse"
