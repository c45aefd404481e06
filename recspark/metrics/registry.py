"""What a metric is, and how a name such as `ndcg@10` finds its definition."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.keys import MetricKey
from recspark.spec.tables import ComparisonRow, MetricRow

Fraction = tuple[Array, Array | int]
"""A numerator and a denominator for each user. 0 / 0 counts as 0; a NaN numerator is undefined."""

Formula = TypeVar("Formula", bound=Callable[..., Fraction])
Cut = Literal["required", "optional", "none"]
Views = Literal["ratio", "summed", "weighted", "pooled", "catalogue", "rows", "funnel"]
Needs = Literal[
    "candidates",
    "predictions",
    "popularity",
    "category",
    "vector",
    "log",
    "positions",
    "judged",
    "reference",
    "past",
    "groups",
]

_OBSERVED_BY = ("propensity", "position", "popularity")

MAX_K = 1_000_000_000
MAX_TOP_K = 10_000
"""The largest k of a metric that lists each user's top items."""


@dataclass(frozen=True)
class Definition:
    """A metric's formula, what the formula reads, and how its values combine over users.

    Attributes:
        name: As users write it, without options or k.
        formula: From `RelevantRanks` and k to each list's `Fraction`. None if the metric has no
            value for a single list, and an aggregator works it out for whole groups.
        cut: Whether the name takes `@k`.
        views: How the lists' fractions give the macro and the micro view.
            `ratio`: the mean of the ratios, and the ratio of the sums.
            `summed`: the ratio of the sums in both views.
            `weighted`: the ratio of the sums, in the macro view alone.
            `pooled`: the mean of the ratios, and one curve over all lists' scores.
            `catalogue`: one macro value for a group, from the items that it is shown.
            `rows`: one value for a group, from all its rows together, in both views.
            `funnel`: a mean that a funnel takes for its stages, in the macro view.
        normalised: Whether the value is at most 1.
        needs: What the formula reads beyond the ranks of the relevant items.
        root: Whether the value is the square root of the fraction.
        direction: 1 if higher is better, -1 if lower is, and 0 if neither is.
        summary: What a report says of the metric.
        custom: Whether a user registered it. Its values may then be negative.
        takes: The options that may follow its name, as in `ips[clip=10]`.
    """

    name: str
    formula: Callable[..., Fraction] | None = None
    cut: Cut = "required"
    views: Views = "ratio"
    normalised: bool = True
    needs: Needs | None = None
    root: bool = False
    direction: int = 1
    summary: str = ""
    custom: bool = False
    takes: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value that the metric can take."""
        return -math.inf if self.custom else 0.0, 1.0 if self.normalised else math.inf

    @property
    def is_ratio_of_sums(self) -> bool:
        """Whether the macro view weighs each list by its denominator."""
        return self.views in ("summed", "weighted")

    @property
    def is_of_rows(self) -> bool:
        """Whether each logged row counts, with its own weight, and not each item once."""
        return self.needs in ("predictions", "log") or self.name in ("list_auc", "gauc")

    @property
    def reads_grades(self) -> bool:
        """Whether scores are taken as predicted grades."""
        return self.name in ("rmse", "mae")

    @property
    def reads_probabilities(self) -> bool:
        """Whether scores are taken as the chances that their items are relevant."""
        return self.needs == "predictions" and not self.reads_grades and self.views != "pooled"

    @property
    def reads_top(self) -> bool:
        """Whether the metric is about the top items themselves."""
        about_items = self.needs in ("popularity", "category", "vector") and not self.takes
        about_lists = self.needs in ("reference", "past", "groups")
        return self.views == "catalogue" or about_lists or about_items


_DEFINITIONS: dict[str, Definition] = {}


def define(name: str, summary: str, **traits: Any) -> None:
    """Add a metric. The `traits` are the other fields of its `Definition`.

    A custom metric may be defined again, as when a notebook's cell is rerun.
    """
    if (known := _DEFINITIONS.get(name)) and not known.custom:
        raise ConfigError(f"{name!r} is a built-in metric. Choose another name.")
    _DEFINITIONS[name] = Definition(name, summary=summary, **traits)


def summary_of(function: Callable[..., object]) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((function.__doc__ or "").split("\n\n")[0].split())


def definition_of(name: str) -> Definition | None:
    """The metric of that name, such as `ndcg`. A stored run may name one that is not registered."""
    return _DEFINITIONS.get(name)


def direction_of(row: MetricRow | ComparisonRow) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither. Rows of 0.1.0 may not say."""
    if row.lower_is_better is not None:
        return -1 if row.lower_is_better else 1
    definition = definition_of(row.key.name)
    return definition.direction if definition else 1


def metric(
    name: str, *, lower_is_better: bool = False, **traits: Any
) -> Callable[[Formula], Formula]:
    """Register a function of `RelevantRanks`, and of k if it takes one, as a metric.

    Its docstring's first paragraph is the summary. The `traits` are fields of `Definition`.
    """
    traits.setdefault("direction", -1 if lower_is_better else 1)

    def register(formula: Formula) -> Formula:
        define(name, summary_of(formula), formula=formula, **traits)
        return formula

    return register


@dataclass(frozen=True)
class Metric:
    """A metric as a run takes it: with its k and its options."""

    definition: Definition
    key: MetricKey

    @property
    def name(self) -> str:
        """The name without options or k."""
        return self.key.name

    @property
    def k(self) -> int | None:
        """The cut-off, if it has one."""
        return self.key.k

    @property
    def label(self) -> str:
        """The whole name, as users write it."""
        return str(self.key)

    @property
    def options(self) -> dict[str, str | float]:
        """The options that were given. All but `by` are numbers."""
        return {name: text if name == "by" else float(text) for name, text in self.key.options}

    def measure(self, ranks: RelevantRanks) -> Fraction:
        """Each list's numerator and denominator."""
        formula = self.definition.formula
        if formula is None:
            raise ConfigError(f"{self.label} has no value for a single user.")
        lacks_top = self.definition.reads_top and ranks.top is None
        lacks_scores = self.definition.needs == "predictions" and ranks.predictions is None
        if lacks_top or lacks_scores:
            # Baselines predict no grade, and Chance and Ceiling name no items.
            return np.full(len(ranks.relevant), np.nan), 1
        if self.k is None:
            return formula(ranks, **self.options)
        return formula(ranks, self.k, **self.options)


def parse_metrics(labels: str | Iterable[str]) -> tuple[Metric, ...]:
    """The metrics that the labels name, in order, each once."""
    labels = [labels] if isinstance(labels, str) else labels
    metrics = tuple(dict.fromkeys(_parse(label) for label in labels))
    if not metrics:
        raise ConfigError("metrics is empty. Name at least one, such as 'ndcg@10'.")
    return metrics


def _parse(label: str) -> Metric:
    name, at, k = (part.strip() for part in str(label).partition("@"))
    key = MetricKey.parse(re.sub(r"\[.*", lambda options: options[0].replace(" ", ""), name))
    definition = definition_of(key.name)
    if definition is None:
        choices = [
            known.name + ("" if known.cut == "none" else f"@{k or 'k'}")
            for _, known in sorted(_DEFINITIONS.items())
            if known.views != "funnel"
        ]
        raise ConfigError(f"Unknown metric {label!r}. {suggest(label, choices)}")
    _check_options(key, definition, name)
    if ("by", "popularity") in key.options:
        definition = replace(definition, needs="popularity")

    if not at:
        if definition.cut == "required":
            raise ConfigError(f"The metric {name!r} needs a cut-off, such as '{name}@10'.")
        return Metric(definition, key)
    if definition.cut == "none":
        raise ConfigError(f"The metric {name!r} takes no cut-off. Write {name!r} for {label!r}.")
    most = MAX_TOP_K if definition.reads_top else MAX_K
    if not re.fullmatch(r"[1-9][0-9]{0,20}", k) or int(k) > most:
        raise ConfigError(f"In the metric {label!r}, k must be a whole number from 1 to {most:,}.")
    return Metric(definition, replace(key, k=int(k)))


def _check_options(key: MetricKey, definition: Definition, written: str) -> None:
    """Refuse what stands in brackets, unless it is options that the metric takes."""
    options = dict(key.options)
    if key != key.requested or not set(options) <= set(definition.takes):
        takes = f"the options {', '.join(definition.takes)}" if definition.takes else "no options"
        raise ConfigError(f"Unknown metric {written!r}: {definition.name} takes {takes}.")
    for name, text in options.items():
        if name == "by" and text not in _OBSERVED_BY:
            advice = suggest(text, _OBSERVED_BY)
            raise ConfigError(f"In {written!r}, by cannot be {text!r}. {advice}")
        if name != "by" and not (re.fullmatch(r"\d*\.?\d+", text) and float(text) > 0):
            raise ConfigError(f"In {written!r}, {name} must be a number above 0.")
    if "power" in options and options.get("by") != "popularity":
        raise ConfigError(f"In {written!r}, power goes with by=popularity.")
