"""The bodies of the UDFs for factor models.

A tally is what one block of items says about a batch of users. Tallies add up over blocks, and the
sum gives the placements.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.itemsets import ItemSet
from recspark.core.placements import Placements, Top
from recspark.core.ragged import Array, Ragged, find
from recspark.core.ranking import Ranking
from recspark.kernels.batches import Cells, blocks, flatten, nest, to_frame, weights
from recspark.kernels.binning import BIN_COLUMNS, Bins, Histogram, strata, with_histograms
from recspark.kernels.counting import Entries, best_items, count_around, first_k
from recspark.kernels.lists import predictions
from recspark.kernels.measuring import measure_placements
from recspark.kernels.scope import OUTSIDE_POOL, Scope
from recspark.kernels.vectors import ItemBlock, Layout
from recspark.metrics.request import Request

TALLY_COUNTS = ("ranked", "outside_pool", "seen_in_list", "barred_in_list")
TALLY_ARRAYS = ("above", "tied", "before")


@dataclass(frozen=True)
class Users:
    """A batch of users with their vectors. A user without factors has zeros, and is not served."""

    scope: Scope
    vectors: Array
    served: Array
    block: ItemBlock | None
    """All items, unless the truth's scores come with the users, as their `list`."""

    @classmethod
    def of(cls, cells: Cells, request: Request, layout: Layout, block: ItemBlock | None) -> "Users":
        """Read a batch. Item order is by id, so every block's tally lines up."""
        served = cells["served"].astype(bool)
        known = layout.users(cells["vector"][served], cells["bias"][served])
        vectors = np.zeros((len(served), known.shape[1]), np.float32)
        vectors[served] = known
        return cls(Scope.of(cells, request, in_id_order=True), vectors, served, block)

    @cached_property
    def truth_scores(self) -> Array:
        """The score of each row of the truth, or NaN where the model does not rank the item."""
        scope, given = self.scope, self.scope.sets["list"]
        truth = scope.unseen(scope.sets["truth"])
        truth = truth.where(scope.allowed("truth", truth) & self.served[truth.shape.owner])
        scores = np.full(len(scope.rows["truth"].items), np.nan, np.float32)
        if self.block is None:
            scores[truth.origin] = np.append(given.values, np.nan)[find(given.keys, truth.keys)]
        else:
            columns = self.block.columns(scope.ids("truth", truth))
            known = columns >= 0
            rows = truth.shape.owner[known]
            scores[truth.origin[known]] = self.block.scores(self.vectors, rows, columns[known])
        return scores

    @cached_property
    def is_hit(self) -> Array:
        """A mask of the relevant items that the model ranks."""
        return np.asarray(~np.isnan(self.truth_scores[self.scope.relevant.origin]))

    @cached_property
    def hits(self) -> ItemSet:
        """Those items, with their scores as values."""
        hits = self.scope.relevant.where(self.is_hit)
        return replace(hits, values=self.truth_scores[hits.origin])

    @property
    def evaluated(self) -> Array:
        """The indices of the served users whom the population takes in."""
        everyone = self.scope.request.conventions.population == "all"
        return np.flatnonzero(self.served & (everyone | (self.scope.relevant.shape.lengths > 0)))

    def columns(self, block: ItemBlock, name: str) -> Entries:
        """The block's columns among each user's hits (`truth`), or `seen` or `blocked` items."""
        items = self.hits if name == "truth" else self.scope.hidden[name]
        columns = block.columns(self.scope.ids(name, items))
        return Entries(Ragged(items.shape.count(columns >= 0)), columns[columns >= 0])


def merged(*parts: Entries) -> Entries:
    """Each user's values from all the parts."""
    order = np.argsort(np.concatenate([part.shape.owner for part in parts]), kind="stable")
    shape = Ragged(np.sum([part.shape.lengths for part in parts], axis=0))
    return Entries(shape, np.concatenate([part.values for part in parts])[order])


def tally(users: Users, block: ItemBlock, histogram: Histogram | None) -> dict[str, Array]:
    """One block's part of each user's counts and top items. Hits are not counted around hits."""
    scope, hits = users.scope, users.hits
    seen, blocked = users.columns(block, "seen"), users.columns(block, "blocked")
    hidden = merged(seen, blocked)
    masked = merged(hidden, users.columns(block, "truth"))
    targets, ids = Entries(hits.shape, hits.values), scope.ids("truth", hits)
    watch = histogram.add_other if histogram else None
    around = count_around(block, users.vectors, masked, targets, ids, watch)
    if histogram:
        without_hits = users.evaluated[hits.shape.lengths[users.evaluated] == 0]
        _bin(users, block, histogram, masked, without_hits)

    outside = block.status == OUTSIDE_POOL
    counts = (
        len(block.ids) - hidden.shape.lengths,
        outside.sum() - hidden.shape.count(outside[hidden.values]),
        seen.shape.lengths,
        blocked.shape.lengths,
    )
    result = {name: count * users.served for name, count in zip(TALLY_COUNTS, counts, strict=True)}
    result |= {name: nest(hits.shape, row) for name, row in zip(TALLY_ARRAYS, around, strict=True)}
    if scope.request.top_k:
        who = users.evaluated
        masks = Entries(Ragged(hidden.shape.lengths[who]), hidden.of_users(who)[1])
        rows, columns, scores = best_items(block, users.vectors[who], masks, scope.request.top_k)
        shape = Ragged.of(who[rows], len(users.served))
        result |= {"best_ids": nest(shape, block.ids[columns]), "best": nest(shape, scores)}
    return result


def _bin(users: Users, block: ItemBlock, histogram: Histogram, masked: Entries, who: Array) -> None:
    """Count the block's hits, and the other scores of the users `who`."""
    in_block = block.columns(users.scope.ids("truth", users.hits)) >= 0
    histogram.add_relevant(users.hits.values[in_block])
    if len(who):
        vectors = users.vectors[who].astype(histogram.bins.precision)
        for _, _, tile in block.tiles(vectors, *masked.of_users(who)):
            histogram.add_other(tile)


@dataclass(frozen=True)
class FactorKernels:
    """What is done with batches of users. With `bins`, scores are binned as they are counted."""

    request: Request
    layout: Layout
    bins: Bins | None
    shared_pool: int

    def whole(self, cells: Cells, block: ItemBlock) -> pd.DataFrame:
        """One row of `request.output_schema` a user, from a block with all the items."""

        def work(some: Cells, histogram: Histogram | None) -> pd.DataFrame:
            each = self._users(some, block)
            return to_frame(
                [_finish(u, tally(u, block, histogram), self.shared_pool) for u in each]
            )

        return with_histograms(cells, work, self.bins, len(block.ids))

    def tallies(self, cells: Cells, block: ItemBlock) -> Iterator[pd.DataFrame]:
        """Each user's tally for one of several blocks."""

        def work(some: Cells, histogram: Histogram | None) -> pd.DataFrame:
            return to_frame([tally(users, block, histogram) for users in self._users(some, None)])

        yield with_histograms(cells, work, self.bins, len(block.ids)).assign(user=cells["user"])

    def from_tallies(self, cells: Cells) -> pd.DataFrame:
        """As `whole`, from cells that hold the tallies of all blocks."""
        each = self._users(cells, None)
        frame = to_frame([_finish(users, users.scope.cells, self.shared_pool) for users in each])
        return frame.assign(**{name: cells[name] for name in BIN_COLUMNS if name in cells})

    def histograms(self, cells: Cells, block: ItemBlock, bins: Bins) -> Iterator[pd.DataFrame]:
        """Only the histograms: a row with `stratum` and `BIN_COLUMNS` for each."""
        for who in strata(cells):
            histogram = Histogram(bins, len(who) * len(block.ids))
            for users in self._users({name: column[who] for name, column in cells.items()}, block):
                masked = merged(*(users.columns(block, n) for n in ("truth", "seen", "blocked")))
                _bin(users, block, histogram, masked, users.evaluated)
            yield pd.DataFrame({"stratum": cells["stratum"][who[:1]], **histogram.cells(1)})

    def _users(self, cells: Cells, block: ItemBlock | None) -> Iterator[Users]:
        for part in blocks(cells, weights(cells) + self.request.top_k):
            yield Users.of(part, self.request, self.layout, block)


def _finish(users: Users, tallies: Cells, shared_pool: int) -> dict[str, Array]:
    """Each array of `tallies` holds the blocks' arrays end to end."""
    scope, request = users.scope, users.scope.request
    relevant, hits = scope.relevant, users.hits
    stacked = _shape(tallies["above"])
    owner = stacked.owner
    hit = hits.shape.starts[owner] + stacked.position % hits.shape.lengths[owner]
    among_hits = Ranking(hits, ties_by_id=True).place(relevant, request.conventions)
    around = np.array([among_hits.above, among_hits.tied, among_hits.tied_before])
    for row, name in zip(around, TALLY_ARRAYS, strict=True):
        row[users.is_hit] += np.bincount(hit, flatten(tallies[name]), len(hits.keys)).astype(int)

    ranked, outside, seen, blocked = (tallies[name].astype(np.int64) for name in TALLY_COUNTS)
    above, tied, before = around
    placements = Placements(
        request.conventions, relevant.shape, ranked, relevant.values, above, tied, before
    )
    if request.pointwise:
        truth = scope.sets["truth"]
        scored = truth.where(~np.isnan(users.truth_scores[truth.origin]))
        placements = replace(placements, predictions=predictions(scored, users.truth_scores, scope))
    if request.top_k:
        rows, ids = _shape(tallies["best"]).owner, flatten(tallies["best_ids"])
        id_order = pd.factorize(ids, sort=True)[0]
        keep = first_k(rows, len(ranked), id_order, flatten(tallies["best"]), request.top_k)
        placements = replace(placements, top=Top(Ragged.of(rows[keep], len(ranked)), ids[keep]))

    result = measure_placements(placements, scope, shared_pool, outside) | {
        "duplicates": np.zeros(len(ranked), np.int64),
        "seen_in_list": seen,
        "barred_in_list": blocked,
        "tied_across_k": placements.tied_across(request.cuts),
    }
    if request.pooled:
        scores = hits.values.astype(np.float64)
        result["relevant_scores"] = nest(hits.shape, scores)
        result["other_scores"] = nest(Ragged(np.zeros_like(ranked)), scores[:0])
    return result


def _shape(column: Array) -> Ragged:
    return Ragged(np.fromiter(map(len, column), np.int64, len(column)))
