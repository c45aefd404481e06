"""What-if rankings for a funnel: how a model would rank the items that a stage passes on."""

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
    """One batch of a funnel, with each stage's output as a set of items to rank again."""

    stages: Sequence[ModelValues]
    """Retrieval, and then each later stage."""
    n: int
    """The number of items that users are shown."""
    depth: int
    """How many candidates retrieval passes on if it scores every item, and else 0."""

    @property
    def context(self) -> BatchContext:
        """The last stage's batch context."""
        return self.stages[-1].context

    @property
    def relevant(self) -> ItemSet:
        """Each list's relevant items, in the same order as in any stage's `RelevantRanks`."""
        return self._sets[-1]

    @property
    def items(self) -> list[ItemSet]:
        """For each stage, the items that it passes on and that may be shown, with their scores."""
        return self._sets[:-1]

    @cached_property
    def _sets(self) -> list[ItemSet]:
        """Each stage's items and then the relevant items, all with the same item codes."""
        rows = {str(number): self._output_of(number) for number in range(len(self.stages))}
        relevant = self.context.relevant
        rows["truth"] = _rows(relevant.shape, relevant.ids, relevant.values)
        coded, span = with_codes(rows, len(self.context.batch))
        *stages, truth = coded.values()
        sets = [ItemSet.of(stage, span, stage.columns["value"]) for stage in stages]
        # The relevant items are not sorted by the new codes, so they stay aligned with the ranks.
        keys = truth.shape.owner * span + truth.columns["code"]
        return [*sets, replace(relevant, keys=keys)]

    def _output_of(self, number: int) -> Rows:
        """The items that a stage passes on, with values by which a higher one comes first."""
        stage = self.stages[number]
        if number == 0 and self.depth and (top := stage.relevant_ranks.top):
            ranked = _rows(top.shape, top.ids, -top.shape.position.astype(float))
            return ranked.where(top.shape.position < self.depth)
        shown = stage.context.shown(stage.context.items(stage.context.input_name or ""))
        return _rows(shown.shape, shown.ids, shown.values)

    def found_in(self, items: ItemSet) -> Array:
        """Whether each relevant item is among its list's `items`. Shape (relevant items,)."""
        return np.isin(self.relevant.keys, items.keys)

    def hits(self, relevant_ranks: RelevantRanks, k: int | None = None) -> Array:
        """Each list's hits in the top k, by default n, averaged over ties. Shape (lists,)."""
        return np.asarray(recall(relevant_ranks, self.n if k is None else k)[0], float)

    def hits_by_chance(self, items: ItemSet) -> Array:
        """Each list's expected hits in the top n of a random order of `items`. Shape (lists,)."""
        found = self.relevant.shape.count(self.found_in(items))
        size = items.shape.lengths
        return np.asarray(found * np.minimum(self.n / np.maximum(size, 1), 1))

    def placed(self, model: ModelValues, among: ItemSet | None = None) -> RelevantRanks:
        """The ranks of the relevant items if a model ranked only `among`, by default all items."""
        context, own = self.context, model.context
        if among is None and np.array_equal(own.relevant.keys, context.relevant.keys):
            return model.relevant_ranks
        # The model's own rows, and the inputs that all models share.
        rows = {
            name: context.rows(name)
            for name in context.batch.rows
            if name == own.input_name or not name.startswith(model_input(""))
        }
        if among is not None:
            rows["candidates"] = _rows(among.shape, among.ids, among.values)
        spec = MetricSpec((), context.spec.conventions)
        fresh = BatchContext(
            replace(context.batch, rows=rows), spec, own.catalogue, context.segmenter
        )
        return model.ranker.rank(fresh).relevant_ranks


def upper_half(items: ItemSet) -> ItemSet:
    """The better-scored half of each list, with all items that tie with the last of them."""
    shape = items.shape
    middle = (shape.starts + (shape.lengths - 1) // 2)[shape.owner]
    return items.where(-items.values <= items.negated[middle])


def _rows(shape: Ragged, ids: Array, values: Array) -> Rows:
    zeros = np.zeros(len(shape.lengths), np.int64)
    return Rows(shape, {"item": ids, "value": values}, zeros, zeros)
