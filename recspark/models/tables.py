"""What a run's inputs need to know of a model: its tables, and its part in the run."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

from pyspark.sql import DataFrame

from recspark.io.sources import Source
from recspark.metrics import Metric

if TYPE_CHECKING:  # Executors may lack it.
    from typing_extensions import Self


class ModelTables:
    """The half of a `Model` that comes before the run's inputs are normalized."""

    is_baseline: ClassVar[bool] = False
    is_policy: ClassVar[bool] = False
    """Whether it has probabilities of showing items, and no order."""
    control: ClassVar[Literal["chance", "popular", "ceiling", "logged"] | None] = None
    """What it stands for in comparisons and findings."""
    names_items: ClassVar[bool] = True
    """Whether it has top items, and not only values."""
    needs_id_order: ClassVar[bool] = False
    """Whether its scores depend on the order of the item ids."""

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
