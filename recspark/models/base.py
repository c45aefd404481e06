"""The Spark half of a kind of model: which inputs it needs, and which `Ranker` reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from recspark.core.ragged import Array
from recspark.metrics import Metric
from recspark.metrics.spec import MetricSpec
from recspark.rankers.ranker import MakeRanker

if TYPE_CHECKING:  # A config names its baselines before pyspark is loaded.
    from pyspark.sql import Column, DataFrame

    from recspark.engine.shuffle_inputs import ShuffleInput
    from recspark.io.sources import Source
    from recspark.models.inputs import NormalizedInputs


@dataclass(frozen=True)
class ModelPlan:
    """One model's part of a pass."""

    ranker: MakeRanker
    feed: "ShuffleInput | None" = None
    """Its rows by user. The ranker finds them under `model_input`."""
    tables: "Mapping[str, ShuffleInput]" = field(default_factory=dict)
    """Shared tables by name, beside those of `NormalizedInputs`."""
    tasks: int = 0
    """How many tasks its work fills, where its bytes do not tell."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """For checks of its own."""
    with_edges: Callable[[Array | None], MakeRanker] | None = None
    """If it bins scores: the ranker that cuts them at given edges, or counts the relevant alone."""
    sampled: MakeRanker | None = None
    """If its scores are too many to list: a ranker that gives each list's, from some items."""
    log_scores: "Sequence[Column]" = ()
    """If its rows are those of the run's one log, its scores there. `feed` is then not read."""


class Model(ABC):
    """A model as the user gave it."""

    is_baseline: ClassVar[bool] = False
    is_policy: ClassVar[bool] = False
    """Whether it has chances of showing items, and no order. It has only off-policy estimates."""
    control: ClassVar[Literal["chance", "popular", "ceiling", "logged"] | None] = None
    """What it stands for in comparisons and findings."""
    names_items: ClassVar[bool] = True
    """Whether it has top items, and not only values."""
    needs_id_order: ClassVar[bool] = False
    """Whether its scores depend on the order of the item ids."""

    @abstractmethod
    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        """What a pass needs for this model."""

    @property
    def sources(self) -> "Sequence[Source]":
        """The tables that it was given as."""
        return ()

    @property
    def lists(self) -> "Source | None":
        """Its recommendations, if it was given as such."""
        return None

    @property
    def own_items(self) -> "DataFrame | None":
        """The `item`s that it scores for every user, if it brings a catalogue."""
        return None

    def label_as(self, name: str) -> str:
        """How errors call it, if it has that name."""
        return self.lists.label if self.lists else f"model {name!r}"

    def normalized_tables(self) -> "Sequence[DataFrame]":
        """Its tables with fixed columns. Bad input is refused."""
        return ()

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:  # noqa: B027
        """Refuse a run that lacks an input. This takes no Spark."""

    def check_pointwise(self, metric: Metric, *, own_candidates: bool) -> None:  # noqa: B027
        """Refuse a metric of the scores themselves, if there are no such scores."""

    def in_repeat(self, number: int, rows: "Callable[[Source], Source]") -> "Model":
        """The model for one repeat. `rows` takes that repeat's part of a table."""
        return self.with_sources(rows)

    def with_sources(self, change: "Callable[[Source], Source]") -> "Model":
        """The model with each of its tables changed."""
        return self
