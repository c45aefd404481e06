"""Whether one model was given the relevant items to order, where the other had to find them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from recspark.aggregators.base import Aggregator
from recspark.aggregators.by_item import one_row
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence
from recspark.checks.rivals import held_share, list_length, made_from_truth, meanings_of_given_items
from recspark.core.sums import Sums
from recspark.ground.base import GroundTest
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.tables import Doubt

_OTHER_ITEMS = 0.1
"""A rival with a larger share of its items outside the model's lists had another task."""


@dataclass(eq=False)
class GivenItems(GroundTest):
    """For each model's lists that have a hit: the other's items, and those outside."""

    have_lists: tuple[bool, bool]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        models = run.models
        for contest in run.contests:
            if contest.metric in run.spec.of_order:
                first, second = (bool(models[name].lists) for name in contest.pair)
                yield cls(contest, (first, second))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        first, second = self.sides(batch)
        yield one_row(*self._outside(first, second), *self._outside(second, first))

    def _outside(self, own: ModelValues, other: ModelValues) -> tuple[float, float]:
        ranks, lengths = own.ranked.relevant_ranks, other.ranked.relevant_ranks.scored
        has_hit = ranks.shape.count(ranks.tied > 0) > 0
        if all(self.have_lists):
            theirs = other.context.items(other.context.input_name or "")
            theirs = other.context.shown(theirs.where(has_hit[theirs.shape.owner]))
            outside = (~theirs.within(own.context.items(own.context.input_name or ""))).sum()
        else:  # Baselines and factors rank all that may be shown, so the lengths tell.
            outside = np.maximum(lengths - ranks.scored, 0)[has_hit].sum()
        return lengths[has_hit].sum(), outside

    def doubts(self, total: Sums, evidence: Mapping[str, Evidence]) -> Iterator[Doubt]:
        pairs = self.contest.pair, self.contest.pair[::-1]
        for (name, other), (items, outside) in zip(pairs, total.values.reshape(2, 2), strict=True):
            own, rival = evidence[name], evidence[other]
            found = made_from_truth(own, or_likely=True)
            if not found or outside <= _OTHER_ITEMS * items or {name, other} <= set(own.run.stages):
                continue
            as_long = list_length(rival.counts) <= (1 + _OTHER_ITEMS) * list_length(own.counts)
            as_full = held_share(rival.counts) >= (1 - _OTHER_ITEMS) * held_share(own.counts)
            if as_long and as_full and made_from_truth(rival, or_likely=True):
                continue  # Both had the relevant items among as many others.
            yield Doubt(
                f"But {found} {other} ranks other items, so even random scores could beat it. "
                + ". ".join(meanings_of_given_items(own)),
                favours=name,
            )
