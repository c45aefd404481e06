"""What a metric is, and how a name such as `ndcg@10` finds its definition."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from recspark.core.placements import Placements
from recspark.core.ragged import Array
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.tables import ComparisonRow, MetricRow

Fraction = tuple[Array, Array | int]
"""A numerator and a denominator for each user. 0 / 0 counts as 0; a NaN numerator is undefined."""

Formula = TypeVar("Formula", bound=Callable[..., Fraction])
Cut = Literal["required", "optional", "none"]
Views = Literal["ratio", "summed", "weighted", "pooled", "catalogue", "rows", "funnel"]
Needs = Literal[
    "candidates", "predictions", "popularity", "category", "vector", "log", "judged", "reference"
]

_OBSERVED_BY = ("propensity", "position", "popularity")

MAX_K = 1_000_000_000
MAX_TOP_K = 10_000
"""For the metrics that list each user's top items."""


@dataclass(frozen=True)
class Definition:
    """A metric's formula and how its values combine over users.

    `ratio`: macro is the mean of the ratios and micro the ratio of the sums. `summed`: the ratio
    of the sums in both views. `weighted`: the same, in the macro view alone. `pooled`: macro as
    `ratio`, and micro from all scores in one curve. `catalogue`: one value for a group of users and
    none for a single user. `rows`: the same, from the rows of all the group's lists together, in
    both views. `funnel`: a mean that a funnel takes for its stages, in the macro view.
    """

    name: str
    formula: Callable[..., Fraction] | None
    cut: Cut
    views: Views
    normalised: bool
    needs: Needs | None = None
    """What the placements must carry beyond the ranks."""
    root: bool = False
    """Whether the value is the square root of the fraction."""
    direction: int = 1
    """1 if higher is better, -1 if lower is, and 0 if the best value is in between."""
    summary: str = ""
    """What a report says of the metric."""
    custom: bool = False
    """Whether a user registered it. Its values may then be negative."""
    takes: tuple[str, ...] = ()
    """The options that may follow its name, as in `ips[clip=10]`."""
    options: tuple[tuple[str, str | float], ...] = ()
    """Those that were given. `name` then ends in them."""

    @property
    def base_name(self) -> str:
        """The name without options."""
        return self.name.partition("[")[0]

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
        return self.views == "catalogue" or self.needs == "reference" or about_items


_DEFINITIONS = {
    name: Definition(
        name, None, "required", "catalogue", name != "entropy", None, False, direction, summary
    )
    for name, direction, summary in (
        ("coverage", 1, "The share of the catalogue that is in any user's top k."),
        ("gini", -1, "How unevenly the catalogue's items are shown, from 0 (evenly) to 1."),
        ("entropy", 1, "The entropy, in bits, of how often each item is shown."),
    )
}


def define(definition: Definition) -> None:
    """Add a metric. A custom one may be defined again, as when a notebook's cell is rerun."""
    if (known := _DEFINITIONS.get(definition.name)) and not known.custom:
        raise ConfigError(f"{definition.name!r} is a built-in metric. Choose another name.")
    _DEFINITIONS[definition.name] = definition


def summary_of(function: Callable[..., object]) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((function.__doc__ or "").split("\n\n")[0].split())


def definition_of(name: str) -> Definition | None:
    """The definition behind a name in a result table, such as `ndcg` or `recall[brand=acme]`."""
    return _DEFINITIONS.get(name.partition("[")[0])


def direction_of(row: MetricRow | ComparisonRow) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither. Old rows do not say."""
    if row.lower_is_better is not None:
        return -1 if row.lower_is_better else 1
    definition = definition_of(row.metric)
    return definition.direction if definition else 1


def metric(
    name: str,
    *,
    cut: Cut = "required",
    views: Views = "ratio",
    normalised: bool = True,
    needs: Needs | None = None,
    root: bool = False,
    lower_is_better: bool = False,
    takes: tuple[str, ...] = (),
) -> Callable[[Formula], Formula]:
    """Register a function of the placements, and of k if it takes one, as a metric."""

    def register(formula: Formula) -> Formula:
        traits = cut, views, normalised, needs, root, -1 if lower_is_better else 1
        define(Definition(name, formula, *traits, summary_of(formula), takes=takes))
        return formula

    return register


@dataclass(frozen=True)
class Metric:
    """A definition at one k."""

    definition: Definition
    k: int | None

    @property
    def label(self) -> str:
        """The name as users write it."""
        return self.definition.name + ("" if self.k is None else f"@{self.k}")

    def measure(self, placements: Placements) -> Fraction:
        """Each user's numerator and denominator."""
        formula = self.definition.formula
        if formula is None:
            raise ConfigError(f"{self.label} has no value for a single user.")
        lacks_top = self.definition.reads_top and placements.top is None
        has_rows = placements.predictions is not None
        if lacks_top or (self.definition.needs == "predictions" and not has_rows):
            # Baselines predict no grade, and Chance and Ceiling name no items.
            return np.full(len(placements.relevant), np.nan), 1
        return formula(placements, *[self.k] * bool(self.k), **dict(self.definition.options))


def parse_metrics(labels: str | Iterable[str]) -> tuple[Metric, ...]:
    """The metrics that the labels name, in order, each once."""
    labels = [labels] if isinstance(labels, str) else labels
    metrics = tuple(dict.fromkeys(_parse(label) for label in labels))
    if not metrics:
        raise ConfigError("metrics is empty. Name at least one, such as 'ndcg@10'.")
    return metrics


def _parse(label: str) -> Metric:
    name, at, k = (part.strip() for part in str(label).partition("@"))
    definition = definition_of(name)
    if definition is None:
        choices = [
            known.name + ("" if known.cut == "none" else f"@{k or 'k'}")
            for _, known in sorted(_DEFINITIONS.items())
            if known.views != "funnel"
        ]
        raise ConfigError(f"Unknown metric {label!r}. {suggest(label, choices)}")
    if "[" in name:
        definition = _with_options(definition, name)
    if not at:
        if definition.cut == "required":
            raise ConfigError(f"The metric {name!r} needs a cut-off, such as '{name}@10'.")
        return Metric(definition, None)
    if definition.cut == "none":
        raise ConfigError(f"The metric {name!r} takes no cut-off. Write {name!r} for {label!r}.")
    most = MAX_TOP_K if definition.reads_top else MAX_K
    if not re.fullmatch(r"[1-9][0-9]{0,20}", k) or int(k) > most:
        raise ConfigError(f"In the metric {label!r}, k must be a whole number from 1 to {most:,}.")
    return Metric(definition, int(k))


def _with_options(definition: Definition, name: str) -> Definition:
    """From a name such as `debiased_recall[by=popularity,power=1]`."""
    written = re.fullmatch(r"\w+\[(\w+=[^,\]]+(?:,\w+=[^,\]]+)*)\]", name.replace(" ", ""))
    given = dict(part.split("=", 1) for part in written[1].split(",")) if written else {}
    if not written or not set(given) <= set(definition.takes):
        takes = f"the options {', '.join(definition.takes)}" if definition.takes else "no options"
        raise ConfigError(f"Unknown metric {name!r}: {definition.name} takes {takes}.")
    options: dict[str, str | float] = {}
    for key, text in given.items():
        if key == "by" and text not in _OBSERVED_BY:
            raise ConfigError(f"In {name!r}, by cannot be {text!r}. {suggest(text, _OBSERVED_BY)}")
        if key != "by" and not (re.fullmatch(r"\d*\.?\d+", text) and float(text) > 0):
            raise ConfigError(f"In {name!r}, {key} must be a number above 0.")
        options[key] = text if key == "by" else float(text)
    if "power" in options and options.get("by") != "popularity":
        raise ConfigError(f"In {name!r}, power goes with by=popularity.")
    needs = "popularity" if options.get("by") == "popularity" else definition.needs
    return replace(definition, name=written[0], options=tuple(options.items()), needs=needs)
