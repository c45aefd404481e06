"""The body of the pandas UDF for ranked lists: from a batch of users to their values."""

import numpy as np
import pandas as pd

from recspark.conventions import Conventions
from recspark.kernels.batches import Cells, blocks, flatten, item_rows, nest, to_frame
from recspark.kernels.itemsets import ItemRows, ItemSet, item_sets
from recspark.kernels.placements import Placements
from recspark.kernels.ragged import Array
from recspark.kernels.ranking import Ranking
from recspark.kernels.request import Request


def measure_lists(cells: Cells, request: Request) -> pd.DataFrame:
    """One row of `request.output_schema` for each user."""
    sizes = sum(column.astype(np.int64) for name, column in cells.items() if name.endswith("_size"))
    return to_frame([_measure(block, request) for block in blocks(cells, np.asarray(sizes))])


def _measure(cells: Cells, request: Request) -> dict[str, Array]:
    list_rows, truth_rows = item_rows(cells, "list"), item_rows(cells, "truth")
    listed, truth, seen = item_sets(
        [list_rows, truth_rows, item_rows(cells, "seen")], in_id_order=request.needs_id_order
    )
    relevant, result = relevant_items(truth_rows, truth, seen, request.conventions)
    unseen = listed.where(~listed.within(seen))
    ranking = Ranking.of(unseen, ties_by_id=request.needs_id_order)

    result |= measure_placements(ranking.place(relevant, request.conventions), request)
    result["duplicates"] = list_rows.shape.lengths - listed.shape.lengths
    result["seen_in_list"] = listed.shape.lengths - unseen.shape.lengths
    result["tied_across_k"] = ranking.tied_across(request.cuts).astype(np.int32)
    if request.top_k:
        shape, top = ranking.top(request.top_k)
        result["top_items"] = nest(shape, list_rows.items[unseen.origin[top]])
    if request.pooled:
        scores = flatten(cells["list_scores"]) if "list_scores" in cells else list_rows.values
        is_hit = unseen.within(relevant)
        for name, kind in (("relevant_scores", is_hit), ("other_scores", ~is_hit)):
            part = unseen.where(kind)
            result[name] = nest(part.shape, scores[part.origin].astype(np.float64))
    return result


def relevant_items(
    rows: ItemRows, truth: ItemSet, seen: ItemSet, conventions: Conventions
) -> tuple[ItemSet, dict[str, Array]]:
    """The truth's relevant items, and the counts that account for its other rows."""
    graded = truth.where((truth.values > 0) & (truth.values >= (conventions.min_relevance or 0)))
    relevant = graded.where(~graded.within(seen))
    return relevant, {
        "truth_duplicates": rows.shape.lengths - truth.shape.lengths,
        "truth_irrelevant": truth.shape.lengths - graded.shape.lengths,
        "seen_in_truth": graded.shape.lengths - relevant.shape.lengths,
    }


def measure_placements(placements: Placements, request: Request) -> dict[str, Array]:
    """Every per-user metric's numerator and denominator, and the counts behind them."""
    result = {
        "ranked": placements.scored,
        "relevant": placements.relevant,
        "hits": placements.hits.shape.lengths,
    }
    for index, metric in enumerate(request.per_user):
        numerator, denominator = metric.measure(placements)
        denominators = np.zeros(len(numerator)) + denominator
        if metric.definition.normalised:
            # Rounding can put a perfect list a hair above 1.
            numerator = np.minimum(numerator, denominators)
        result[f"numerator_{index}"] = numerator.astype(np.float64)
        result[f"denominator_{index}"] = denominators
    return result
