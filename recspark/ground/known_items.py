"""Whether a lead comes only from items that the rival could not know.

A model given as factors knows the items that it has vectors for. Any other could know those of
`train`, and those that it lists for anyone.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recspark.aggregators.base import Aggregator, holds_shared_tables
from recspark.aggregators.by_item import ByItem, as_columns, by_item, one_row
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence
from recspark.core.ragged import Array, distinct
from recspark.core.sums import Sums
from recspark.ground.base import CLEAR, GroundTest
from recspark.ground.comparisons import common_depth, reads_ranks
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.conventions import FEW_ROWS
from recspark.spec.tables import Doubt

_TOP = 10
"""The depth at which hits are counted for a metric without a cut-off."""


class KnownHits(NamedTuple):
    """Totals over the items that both models could know, and over all items."""

    hits: float
    rival_hits: float
    shared_hits: float
    slots: float
    """The places in the model's top k."""
    all_hits: float
    all_slots: float

    @property
    def is_reversed(self) -> bool:
        """Whether the model has hits on other items, and clearly fewer than the rival on these.

        Slots that it gives to other items are not held against it, so it is the hits for each slot
        that count.
        """
        if self.all_hits - self.hits <= FEW_ROWS * self.all_hits or not self.slots:
            return False
        scale = self.all_slots / self.slots
        variance = scale**2 * self.hits + self.rival_hits - 2 * scale * self.shared_hits
        return self.rival_hits - scale * self.hits > CLEAR * math.sqrt(max(variance, 0))


@dataclass(eq=False)
class KnownItems(ByItem, GroundTest):
    """For each item: who could know it, and its hits and slots where both models have a list."""

    have_vectors: tuple[bool, bool]
    has_lists: bool
    """Whether the gate's model was given as a table of recommendations."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        for contest in run.contests:
            model, rival = (run.models[name] for name in contest.pair)
            can_tell = "train" in run.inputs or rival.has_vectors
            is_on_all_items = contest.metric.key.item_group is None
            if can_tell and is_on_all_items and reads_ranks(contest.metric, run.spec):
                have_vectors = model.has_vectors, rival.has_vectors
                yield cls(contest, have_vectors, has_lists=bool(model.lists))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        model, rival = self.sides(batch)
        depth = np.minimum(common_depth(model, rival), self.contest.metric.k or _TOP)
        hits, rival_hits = _hits(model, depth), _hits(rival, depth)
        yield by_item("known", self._known(model, has_vectors=self.have_vectors[0]))
        yield by_item("known to rival", self._known(rival, has_vectors=self.have_vectors[1]))
        yield by_item("hits", model.context.relevant.ids, hits)
        yield by_item("rival_hits", rival.context.relevant.ids, rival_hits)
        yield by_item("slots", self._top_items(model, depth))
        if np.array_equal(model.context.relevant.keys, rival.context.relevant.keys):
            yield by_item("shared_hits", model.context.relevant.ids, hits * rival_hits)

    def _known(self, values: ModelValues, *, has_vectors: bool) -> Array:
        """The items that this batch shows the model could know."""
        context = values.context
        if has_vectors:
            return _own_items(values)
        parts = [context.rows(name).columns["item"] for name in ("train", "seen")]
        parts.append(context.rows(context.input_name or "").columns.get("item", parts[0][:0]))
        is_shared = "train" not in context.batch.rows and "train" in context.catalogue.tables
        if is_shared and holds_shared_tables(values.context):
            parts.append(context.catalogue.index(["train"]).ids)
        return distinct(np.concatenate(parts))

    def _top_items(self, values: ModelValues, depth: Array) -> Array:
        """The item of each slot down to the depth. Without lists, each item has one slot."""
        if not self.has_lists:
            return _own_items(values)
        context = values.context
        shown = context.shown(context.items(context.input_name or ""))
        shape, depth = shown.shape, np.minimum(depth, shown.shape.lengths) * values.evaluated
        lowest = np.full(len(depth), np.inf)
        lowest[depth > 0] = -shown.negated[(shape.starts + depth - 1)[depth > 0]]
        return shown.where(shown.values >= lowest[shape.owner]).ids

    def shrink(self, total: Sums) -> Sums:
        """From items to `KnownHits`."""
        _, sums = as_columns(total)
        is_common = (sums["known"] > 0) & (sums["known to rival"] > 0)
        common = (sums[name][is_common].sum() for name in KnownHits._fields[:4])
        return one_row(*common, sums["hits"].sum(), sums["slots"].sum())

    def doubts(self, total: Sums, evidence: Mapping[str, Evidence]) -> Iterator[Doubt]:
        found, (model, rival) = KnownHits(*total.values[0]), self.contest.pair
        if found.is_reversed:
            yield Doubt(
                f"But on the items that both models could know, {model} has {found.hits:,.0f} hits "
                f"in {found.slots / found.all_slots:.0%} of its slots, and {rival} has "
                f"{found.rival_hits:,.0f}. It gains only by {found.all_hits - found.hits:,.0f} "
                f"hits on items that {rival} could not know. Train both on the same events.",
                favours=model,
            )


def _hits(values: ModelValues, depth: Array) -> Array:
    """`(relevant,)`: the chance that the item is within its list's depth."""
    ranks = values.relevant_ranks
    hits, chances = ranks.hits, np.zeros(len(ranks.tied))
    chances[hits.source] = hits.slots(depth[hits.shape.owner]) / hits.tied
    return chances


def _own_items(values: ModelValues) -> Array:
    """The items that a model ranks for everyone, in the one batch that counts shared tables."""
    return values.ranker.items if holds_shared_tables(values.context) else np.empty(0, np.int64)
