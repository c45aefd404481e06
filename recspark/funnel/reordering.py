"""One batch's stages as sets of items, and what a model would show of any such set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recspark.core.batch import Rows
from recspark.core.itemsets import ItemSet, with_codes
from recspark.core.ragged import Array, Ragged
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.ranking import recall
from recspark.metrics.spec import MetricSpec
from recspark.rankers.context import BatchContext, model_input
from recspark.rankers.evaluated import ModelValues


@dataclass(frozen=True)
class Reordering:
    """`depth` is the number of retrieval's candidates if it scores every item, and else 0."""

    stages: Sequence[ModelValues]
    n: int
    depth: int

    @property
    def context(self) -> BatchContext:
        """That of the last stage."""
        return self.stages[-1].context

    @property
    def relevant(self) -> ItemSet:
        """In the order of any stage's placements."""
        return self._sets[-1]

    @property
    def items(self) -> list[ItemSet]:
        """What each stage hands on that may be shown. A higher value comes first."""
        return self._sets[:-1]

    @cached_property
    def _sets(self) -> list[ItemSet]:
        rows = []
        for number, stage in enumerate(self.stages):
            if self.depth and not number and (top := stage.relevant_ranks.top):
                found = _rows(top.shape, top.ids, -top.shape.position.astype(float))
                rows.append(found.where(top.shape.position < self.depth))
            else:
                shown = stage.context.shown(stage.context.items(stage.context.feed or ""))
                rows.append(_rows(shown.shape, shown.ids, shown.values))
        coded, span = with_codes(
            {str(n): own for n, own in enumerate(rows)} | self._truth, len(self.context.batch)
        )
        *stages, truth = coded.values()
        # Sorting by other codes would part these from the placements.
        keys = truth.shape.owner * span + truth.columns["code"]
        sets = [ItemSet.of(own, span, own.columns["value"]) for own in stages]
        return [*sets, replace(self.context.relevant, keys=keys)]

    @property
    def _truth(self) -> dict[str, Rows]:
        relevant = self.context.relevant
        return {"truth": _rows(relevant.shape, relevant.ids, relevant.values)}

    def found_in(self, items: ItemSet) -> Array:
        """A mask of the relevant items that are among some of a stage's."""
        return np.isin(self.relevant.keys, items.keys)

    def hits(self, relevant_ranks: RelevantRanks, k: int | None = None) -> Array:
        """Each list's expected hits in the top k, by default n."""
        return np.asarray(recall(relevant_ranks, self.n if k is None else k)[0], float)

    def hits_by_chance(self, items: ItemSet) -> Array:
        """Those of a random order."""
        found, size = self.relevant.shape.count(self.found_in(items)), items.shape.lengths
        return np.asarray(found * np.minimum(self.n / np.maximum(size, 1), 1))

    def placed(self, model: ModelValues, among: ItemSet | None = None) -> RelevantRanks:
        """A model's order of some items, or of all, for the lists of the stages."""
        context, own = self.context, model.context
        if among is None and np.array_equal(own.relevant.keys, context.relevant.keys):
            return model.relevant_ranks
        names = (
            n for n in context.batch.rows if n == own.feed or not n.startswith(model_input(""))
        )
        rows = {name: context.rows(name) for name in names}
        if among is not None:
            rows["candidates"] = _rows(among.shape, among.ids, among.values)
        spec = MetricSpec((), context.spec.conventions)
        fresh = BatchContext(
            replace(context.batch, rows=rows), spec, own.catalogue, context.segmenting
        )
        return model.ranker.rank(fresh).relevant_ranks


def upper_half(items: ItemSet) -> ItemSet:
    """Each list's first half, with all that tie with its last item."""
    shape = items.shape
    middle = (shape.starts + (shape.lengths - 1) // 2)[shape.owner]
    return items.where(-items.values <= items.negated[middle])


def _rows(shape: Ragged, ids: Array, values: Array) -> Rows:
    zeros = np.zeros(len(shape.lengths), np.int64)
    return Rows(shape, {"item": ids, "value": values}, zeros, zeros)
