"""The body of the pandas UDF for ranked lists: from a batch of users to their values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recspark.core.itemsets import ItemSet
from recspark.core.placements import Predictions, Top
from recspark.core.ragged import Array, find
from recspark.core.ranking import Ranking
from recspark.kernels.batches import Cells, blocks, flatten, nest, to_frame, weights
from recspark.kernels.measuring import measure_placements
from recspark.kernels.scope import OUTSIDE_POOL, Scope
from recspark.metrics.request import Request


def measure_lists(cells: Cells, request: Request, shared_pool: int = 0) -> pd.DataFrame:
    """One row of `request.output_schema` for each user."""
    parts = blocks(cells, weights(cells))
    return to_frame([_measure(part, request, shared_pool) for part in parts])


def _measure(cells: Cells, request: Request, shared_pool: int) -> dict[str, Array]:
    scope = Scope.of(cells, request, in_id_order=request.needs_id_order)
    rows, listed = scope.rows["list"], scope.sets["list"]
    unseen = scope.unseen(listed)
    shown = unseen.where(scope.allowed("list", unseen))
    ranking = Ranking(shown, ties_by_id=request.needs_id_order)
    placements = ranking.place(scope.relevant, request.conventions)

    scores = flatten(cells["list_scores"]) if "list_scores" in cells else rows.values
    if request.pointwise:
        placements = replace(placements, predictions=predictions(shown, scores, scope))
    if request.top_k:
        shape, best = ranking.top(request.top_k)
        placements = replace(placements, top=Top(shape, scope.ids("list", shown)[best]))
    outside = shown.shape.count(scope.status("list", shown) == OUTSIDE_POOL)
    result = measure_placements(placements, scope, shared_pool, outside)
    result["duplicates"] = rows.shape.lengths - listed.shape.lengths
    result["seen_in_list"] = listed.shape.lengths - unseen.shape.lengths
    result["barred_in_list"] = unseen.shape.lengths - shown.shape.lengths
    result["tied_across_k"] = ranking.tied_across(request.cuts).astype(np.int32)
    if request.pooled:
        is_hit = shown.within(scope.relevant)
        for name, kind in (("relevant_scores", is_hit), ("other_scores", ~is_hit)):
            part = shown.where(kind)
            result[name] = nest(part.shape, scores[part.origin].astype(np.float64))
    return result


def predictions(shown: ItemSet, scores: Array, scope: Scope) -> Predictions:
    """Scored items beside their truth. `scores` is indexed by the items' origin."""
    truth = scope.sets["truth"]
    grade = np.append(truth.values, np.nan)[find(truth.keys, shown.keys)]
    score = scores[shown.origin].astype(np.float64)
    return Predictions(shown.shape, score, grade, shown.within(scope.relevant))
