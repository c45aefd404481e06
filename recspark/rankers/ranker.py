"""The part of a kind of model that runs in a task: from a batch to the relevant items' ranks."""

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
    """For pooled AUC: how many relevant and other items of a list have each score.

    All arrays are `(entries,)`.
    """

    lists: Array
    """The index of the list. For bins, any one list of the stratum whose scores they hold."""
    score: Array
    relevant: Array
    other: Array
    binned: Array | bool = False
    """Whether the score stands for a range of scores."""


def scores_of_rows(rows: Predictions, lists: Array) -> ScoreCounts:
    """One entry for each row of the lists that a mask selects, counted with its weight."""
    rows = rows.where(lists[rows.shape.owner])
    relevant, other = rows.weight * rows.relevant, rows.weight * ~rows.relevant
    return ScoreCounts(rows.shape.owner, rows.score, relevant, other)


class RowCounts(NamedTuple):
    """`(lists,)` each: a model's rows that were read, and those not ranked, by cause."""

    read: Array
    without_ids: Array
    invalid: Array
    duplicates: Array
    seen: Array
    barred: Array
    arrays: Array
    other_channels: Array
    """Repeats of an item that come from different retrieval channels."""

    @classmethod
    def clean(cls, read: Array) -> "RowCounts":
        """The counts of a model whose rows were all ranked."""
        zeros = np.zeros_like(read)
        return cls(read, **dict.fromkeys(cls._fields[1:], zeros))


@dataclass(frozen=True)
class Ranked:
    """A model's ranking of a batch. The arrays are `(lists,)`."""

    relevant_ranks: RelevantRanks
    served: Array
    """Whether the model has any item for the list."""
    rows: RowCounts
    tied_across_k: Array
    """Above 0 where equal scores span a cut-off, so that the tie rule matters."""
    outside_pool: Array
    """The number of ranked items that are not in the pool."""
    scores: Callable[[], Iterable[ScoreCounts]]
    """The scores of the lists that `BatchContext.pooled` selects."""
    pool_scores: Array | None = None
    """The pool's scores, ascending, if every served list has them on top of its own.

    `scores` then has negative counts for those that a list lacks.
    """

    def as_baseline(self) -> "Ranked":
        """Drop the row counts and predictions: a baseline reads no rows and predicts no grades."""
        ranks = replace(self.relevant_ranks, predictions=None)
        return replace(self, relevant_ranks=ranks, rows=RowCounts.clean(ranks.scored))


@dataclass
class Ranker(ABC):
    """Ranks batches for one model. A task makes one, so it may cache what it needs of items."""

    catalogue: Catalogue
    has_order: ClassVar[bool] = True
    """False for a policy, which has only probabilities. Its ranks then mean nothing."""

    @abstractmethod
    def rank(self, context: BatchContext) -> Ranked:
        """Find the ranks of the batch's relevant items."""

    @property
    def items(self) -> Array:
        """The items that the model has for every user."""
        return np.empty(0, np.int64)


MakeRanker = Callable[[Catalogue], Ranker]
