"""A model's way through a run: `ModelSpec` is opened into a `Model`, which makes a `ModelPlan`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pyspark.sql import DataFrame

from recspark.core.ragged import Array
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.selection import Value
from recspark.io.sources import Source
from recspark.metrics import Metric
from recspark.metrics.spec import MetricSpec
from recspark.rankers.ranker import MakeRanker

if TYPE_CHECKING:
    from typing_extensions import Self  # Executors may lack it.

    from recspark.models.inputs import NormalizedInputs

Control = Literal["chance", "popular", "recent", "repeat", "next_item", "ceiling", "logged"]


class ModelSpec(ABC):
    """A model as the user gives it. Nothing here reads a table."""

    form: ClassVar[Literal["lists", "vectors"] | None] = None
    """A funnel's stages are lists. Its retrieval may also be vectors, which bring a catalogue."""

    @property
    def tables(self) -> Mapping[str, Any]:
        """Its DataFrames or `Input`s, by their keys in a config. A model that is a table has ''."""
        return {}

    @abstractmethod
    def open(self, label: str, sources: Mapping[str, Source]) -> "Model":
        """The model, given each of `tables` as a source. `label` is what errors call it."""

    def check_needs(self, spec: MetricSpec, has: Collection[str]) -> None:  # noqa: B027
        """Refuse a run whose metrics do not suit the model, or that lacks an input for it."""


@dataclass(frozen=True)
class ModelPlan:
    """One model's part of a pass.

    Attributes:
        ranker: Makes the model's `Ranker`, in each task.
        rows: Its rows by user. The ranker finds them in a batch under `model_input(name)`.
        tables: Tables about items, by name, which every task gets whole.
        tasks: How many tasks its work fills, where its bytes do not tell.
        counts: Counts for checks of its own.
        with_edges: If it bins scores: makes the ranker that cuts them at given edges or, without
            edges, counts the relevant ones alone.
        sampled: If its scores are too many to list: a ranker that scores a sample of the items.
        log_scores: If its rows are those of the run's one log, its columns there. They then travel
            with the truth, and `rows` is not read.
    """

    ranker: MakeRanker
    rows: ShuffleInput | None = None
    tables: Mapping[str, ShuffleInput] = field(default_factory=dict)
    tasks: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)
    with_edges: Callable[[Array | None], MakeRanker] | None = None
    sampled: MakeRanker | None = None
    log_scores: Sequence[Value] = ()


class Model(ModelSpec):
    """A model whose tables are open. One without tables, such as a baseline, is its own spec."""

    is_baseline: ClassVar[bool] = False
    is_policy: ClassVar[bool] = False
    """Whether it has probabilities of showing items, and no order."""
    control: ClassVar[Control | None] = None
    """What it stands for in comparisons and findings."""
    names_items: ClassVar[bool] = True
    """Whether it has top items, and not only values."""
    needs_id_order: ClassVar[bool] = False
    """Whether its scores depend on the order of the item ids."""
    reads_past: ClassVar[bool] = False
    """Whether it reads what each request's user had before it."""

    @property
    def sources(self) -> Sequence[Source]:
        """The tables that it was given as."""
        return ()

    def normalized_tables(self) -> Sequence[DataFrame]:
        """Each of `sources` with fixed columns, such as `user` and `item`. Bad input is refused."""
        return ()

    def with_sources(self, change: Callable[[Source], Source]) -> "Self":
        """The model with each of its tables changed, as to one repeat's rows."""
        return self

    @property
    def lists(self) -> Source | None:
        """Its recommendations, if it was given as such."""
        return None

    @property
    def own_items(self) -> DataFrame | None:
        """The `item`s that it scores for every user, if it brings a catalogue."""
        return None

    def label_as(self, name: str) -> str:
        """What errors call it, if it has that name."""
        return self.lists.label if self.lists else f"model {name!r}"

    def check_pointwise(self, metric: Metric, *, own_candidates: bool) -> None:
        """Refuse a metric of the scores themselves, if there are no such scores."""

    @abstractmethod
    def plan(self, name: str, data: "NormalizedInputs") -> ModelPlan:
        """What a pass needs for this model."""

    def open(self, label: str, sources: Mapping[str, Source]) -> "Self":
        return self

    def in_repeat(self, number: int, rows: Callable[[Source], Source]) -> "Self":
        """The model for one repeat. `rows` takes that repeat's part of a table."""
        return self.with_sources(rows)
