"""What one run asks of the kernels, and so which columns cross the Arrow boundary."""

from dataclasses import dataclass

from recspark.conventions import Conventions
from recspark.errors import ConfigError
from recspark.metrics import Metric

COUNTS = (
    "duplicates",
    "seen_in_list",
    "ranked",
    "hits",
    "tied_across_k",
    "truth_duplicates",
    "truth_irrelevant",
    "seen_in_truth",
    "relevant",
)
"""The counts that a kernel returns for each user, from which the checks are made."""


@dataclass(frozen=True)
class Request:
    """The metrics and conventions of a run."""

    metrics: tuple[Metric, ...]
    conventions: Conventions

    @property
    def per_user(self) -> list[Metric]:
        """The metrics with a value for each user. The i-th fills `numerator_i`, `denominator_i`."""
        return [metric for metric in self.metrics if metric.definition.formula]

    @property
    def pooled(self) -> list[Metric]:
        """The metrics whose micro view needs all users' scores."""
        return [metric for metric in self.metrics if metric.definition.views == "pooled"]

    @property
    def catalogue(self) -> list[Metric]:
        """The metrics that need the top items themselves."""
        return [metric for metric in self.metrics if metric.definition.views == "catalogue"]

    @property
    def top_k(self) -> int:
        """How many top items to return for each user."""
        return max((metric.k or 0 for metric in self.catalogue), default=0)

    @property
    def cuts(self) -> list[int]:
        """Every k, ascending."""
        return sorted({metric.k for metric in self.metrics if metric.k})

    @property
    def needs_id_order(self) -> bool:
        """Whether anything breaks ties by item id."""
        return self.conventions.ties == "item_id" or self.top_k > 0

    def require_catalogue(self, *, available: bool) -> None:
        """Refuse metrics that need a catalogue if there is none."""
        if self.catalogue and not available:
            raise ConfigError(
                f"{self.catalogue[0].label} needs a catalogue. Give the input items, or train."
            )

    def output_schema(self, item_type: str) -> str:
        """The columns that a kernel returns, as Spark DDL."""
        columns = [f"{count} int" for count in COUNTS]
        for index in range(len(self.per_user)):
            columns += [f"numerator_{index} double", f"denominator_{index} double"]
        if self.top_k:
            columns.append(f"top_items array<{item_type}>")
        if self.pooled:
            columns += ["relevant_scores array<double>", "other_scores array<double>"]
        return ", ".join(columns)
