"""The NumPy half of a kind of model: from a batch to placements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from recspark.core.predictions import Predictions
from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.rankers.catalogue import Catalogue
from recspark.rankers.context import BatchContext


class ScoreCounts(NamedTuple):
    """For pooled AUC: how many relevant and other items of a list have each score."""

    lists: Array
    """For bins, any one list of the stratum whose scores they hold."""
    score: Array
    relevant: Array
    other: Array
    binned: Array | bool = False
    """Whether the score stands for a range of scores."""


def scores_of_rows(rows: Predictions, lists: Array) -> ScoreCounts:
    """Each row of the lists that a mask selects, with its weight."""
    rows = rows.where(lists[rows.shape.owner])
    relevant, other = rows.weight * rows.relevant, rows.weight * ~rows.relevant
    return ScoreCounts(rows.shape.owner, rows.score, relevant, other)


class RowCounts(NamedTuple):
    """For each list, the rows read and those of them that were not ranked, by cause."""

    read: Array
    without_ids: Array
    invalid: Array
    duplicates: Array
    seen: Array
    barred: Array
    arrays: Array
    other_channels: Array
    """Repeats of an item that are none within their channel."""

    @classmethod
    def clean(cls, read: Array) -> "RowCounts":
        """Rows that were all ranked."""
        return cls(read, *[np.zeros_like(read)] * (len(cls._fields) - 1))


@dataclass(frozen=True)
class Ranked:
    """What a model makes of a batch. Every array has one entry a list."""

    relevant_ranks: RelevantRanks
    served: Array
    rows: RowCounts
    tied_across_k: Array
    outside_pool: Array
    """The number of ranked items that are not in the pool."""
    scores: Callable[[], Iterable[ScoreCounts]]
    """The scores of the lists that `BatchContext.pooled` selects."""
    pool_scores: Array | None = None
    """Scores, ascending, that each served list has as well. `scores` takes off those it lacks."""

    def as_baseline(self) -> "Ranked":
        """A baseline reads no rows, and predicts no grades."""
        relevant_ranks = replace(self.relevant_ranks, predictions=None)
        return replace(
            self, relevant_ranks=relevant_ranks, rows=RowCounts.clean(relevant_ranks.scored)
        )


@dataclass
class Ranker(ABC):
    """One model in one task."""

    catalogue: Catalogue
    has_order: ClassVar[bool] = True
    """Without one, its placements mean nothing."""

    @abstractmethod
    def rank(self, context: BatchContext) -> Ranked:
        """Place the batch's relevant items."""

    @property
    def items(self) -> Array:
        """The items that the model has for every user."""
        return np.empty(0, np.int64)


MakeRanker = Callable[[Catalogue], Ranker]
