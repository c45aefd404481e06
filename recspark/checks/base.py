"""How a check is declared, and what it can read. docs/development.md has an example.

A *check* gives a row of the table `checks` for each model. A *finding* is a check on whether a
model's values would mislead. A *refusal* stops a run whose inputs can mean two things.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

from recspark.aggregators.base import Totals
from recspark.io.sources import Source
from recspark.metrics.spec import MetricSpec
from recspark.models.inputs import NormalizedInputs
from recspark.models.tables import ModelTables
from recspark.spec.conventions import Conventions
from recspark.spec.tables import CheckRow, Severity, Tables

if TYPE_CHECKING:  # Executors may lack it.
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Evidence:
    """What a finished pass has shown about one model, under one objective.

    Attributes:
        name: The model's name.
        spec: The run's metrics and conventions.
        models: All of the run's models.
        all_counts: Each model's counts, from the functions under `@counter`.
        tables: The run's `metrics` and `comparisons`. Refusals come before those, and see none.
        has: What the run has of `train`, `users`, `candidates`, `blocked`, `truth` and `requests`.
        split: What is known of the split that made the truth.
        objective: The objective's name, if the run has objectives.
        stages: The models that are a funnel's stages.
    """

    name: str
    spec: MetricSpec
    models: Mapping[str, ModelTables]
    all_counts: Mapping[str, Counter[str]]
    tables: Tables = field(default_factory=lambda: Tables([], []))
    has: Collection[str] = ("truth",)
    split: Mapping[str, Any] = field(default_factory=dict)
    objective: str | None = None
    stages: Collection[str] = ()
    _totals: Totals | None = None

    @property
    def model(self) -> ModelTables:
        """The model."""
        return self.models[self.name]

    @property
    def lists(self) -> Source | None:
        """The model's table of recommendations, if it was given as one."""
        return self.model.lists

    @property
    def counts(self) -> Counter[str]:
        """The model's counts."""
        return self.all_counts[self.name]

    @property
    def conventions(self) -> Conventions:
        """The run's conventions."""
        return self.spec.conventions

    @property
    def totals(self) -> Totals:
        """The sums of all aggregators, for a check that has one of its own."""
        assert self._totals is not None
        return self._totals

    @property
    def data(self) -> NormalizedInputs:
        """The run's inputs, for a check that must query them."""
        return self.totals.run.passes.data


class Found(NamedTuple):
    """What a check's test has found. What it leaves at None, the check's declaration fills in."""

    total: int
    share: float | None = None
    message: str | None = None
    severity: Severity | None = None


Test = Callable[[Evidence], Found | int | None]
"""Gives None if the check does not apply. A count of 0 has the severity `ok`."""
Applies = Callable[[Evidence], object]
AnyTest = TypeVar("AnyTest", bound=Test)
Refusal = Callable[[Evidence], Iterable[str]]
AnyRefusal = TypeVar("AnyRefusal", bound=Refusal)


class Reach(TypedDict, total=False):
    """Where a check applies, beyond models with an order in a run with a truth."""

    without_truth: bool
    """Also in a run that has no truth."""
    for_policies: bool
    """Also to a model that has no order."""
    across_objectives: bool
    """It reads no labels, so a run with objectives lists it once."""


@dataclass(frozen=True)
class Check:
    """A test with its name, severity and message."""

    name: str
    test: Test
    severity: Severity
    message: str
    is_finding: bool = False
    without_truth: bool = False
    for_policies: bool = False
    across_objectives: bool = False

    def row(self, evidence: Evidence) -> CheckRow | None:
        """The model's row of `checks`, if the check applies to it."""
        if not self._reaches(evidence) or (found := self.test(evidence)) is None:
            return None
        if not isinstance(found, Found):
            found = Found(found)
        return CheckRow(
            model=evidence.name,
            check=self.name,
            total=int(found.total),
            share=found.share,
            severity=found.severity or (self.severity if found.total else "ok"),
            message=found.message or self.message,
        )

    def _reaches(self, evidence: Evidence) -> bool:
        if self.is_finding and evidence.model.is_baseline:
            return False
        if evidence.model.is_policy and not self.for_policies:
            return False
        return "truth" in evidence.has or self.without_truth


CHECKS: dict[str, Check] = {}
REFUSALS: list[Refusal] = []


def check(severity: Severity, **reach: "Unpack[Reach]") -> Callable[[AnyTest], AnyTest]:
    """Declare a function as a check. Its name is the check's, and its docstring the message."""

    def register(test: AnyTest) -> AnyTest:
        name, message = test.__name__, " ".join((test.__doc__ or "").split())
        CHECKS[name] = Check(name, test, severity, message, **reach)
        return test

    return register


def finding(**reach: "Unpack[Reach]") -> Callable[[AnyTest], AnyTest]:
    """Declare a function as a finding, which is for the models that are no baselines.

    It returns `found_if`. Its docstring is for developers.
    """

    def register(test: AnyTest) -> AnyTest:
        name = test.__name__
        CHECKS[name] = Check(name, test, "warning", "", is_finding=True, **reach)
        return test

    return register


def found_if(
    fires: bool,
    evidence: str,
    advice: str = "",
    *,
    total: int = 1,
    share: float | None = None,
    severity: Severity = "warning",
) -> Found:
    """A finding's answer. The evidence is always shown, and the advice only if it fires."""
    if fires:
        return Found(total, share, f"{evidence} {advice}", severity)
    return Found(0, share, evidence)


def counted(evidence: Evidence, name: str, *, among: str | None = None) -> Found | None:
    """The model's count of that name, if the tasks took it, as a share of another count."""
    if name not in evidence.counts:
        return None
    total, whole = evidence.counts[name], evidence.counts[among] if among else 0
    return Found(total, total / whole if whole else None)


def explained(found: Found | None, message: str) -> Found | None:
    """The same, with a message of its own if the count is above 0."""
    return found._replace(message=message) if found and found.total else found


def refusal(test: AnyRefusal) -> AnyRefusal:
    """Declare a function that yields a message for each reason to stop the run.

    It is called for each model. A message that several models share is shown once.
    """
    REFUSALS.append(test)
    return test
