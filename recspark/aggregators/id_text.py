"""Find out whether lists of text ids must be shuffled again with their text.

Text ids travel as hashes. A metric of the top items breaks a tie across k by the ids' text, which a
shared table usually has. Shuffling every item's text nearly doubles a run, so that is left to a
second pass, for the few runs in which tied items are in no such table.
"""

from collections.abc import Iterator

from recspark.aggregators.by_item import one_row
from recspark.core.sums import Accumulator, Sums
from recspark.models.lists.ranker import ListRanker
from recspark.rankers.evaluated import EvaluatedBatch


class LacksText(Accumulator[EvaluatedBatch]):
    """Has a row if any tie could not be broken. It must come after all others that rank."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        rankers = (values.ranker for values in batch.models.values())
        if any(isinstance(ranker, ListRanker) and ranker.lacks_text for ranker in rankers):
            yield one_row(1)
