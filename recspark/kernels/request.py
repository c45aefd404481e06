"""What one run asks of the kernels, and so which columns cross the Arrow boundary."""

from dataclasses import dataclass

from recspark.conventions import Conventions
from recspark.errors import ConfigError
from recspark.metrics import Metric

COUNTS = (
    "duplicates",
    "seen_in_list",
    "barred_in_list",
    "ranked",
    "hits",
    "tied_across_k",
    "truth_duplicates",
    "truth_irrelevant",
    "seen_in_truth",
    "barred_in_truth",
    "relevant",
    "relevant_barred",
    "unscored_relevant",
    "unscored_other",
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

    @property
    def pointwise(self) -> list[Metric]:
        """The metrics that need each score beside its label."""
        return [metric for metric in self.metrics if metric.definition.needs == "predictions"]

    @property
    def needs_pool(self) -> bool:
        """Whether any metric ranges over candidates that the model may not have scored."""
        return any(metric.definition.needs == "candidates" for metric in self.metrics)

    def check_catalogue(self, *, catalogue: bool, candidates: bool) -> bool:
        """Whether the run needs a catalogue, given what it has. Refuses it if one is lacking."""
        needing = self.catalogue + [
            m for m in self.metrics if m.definition.needs == "candidates" and not candidates
        ]
        if needing and not catalogue:
            more = "" if self.catalogue else ", or candidates. list_auc needs none of them"
            raise ConfigError(
                f"{needing[0].label} needs a catalogue. Give the input items, or train{more}."
            )
        return bool(needing)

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
