"""What a task counts in a model's own rows: odd ranks, repeats, and where the hits stand."""

import numpy as np

from recspark.core.ragged import Array, Ragged, find
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import ModelValues
from recspark.rankers.segmenting import varies

PARTS = 1000
"""Counts are whole numbers, so shares are counted in thousandths."""


def rank_counts(context: BatchContext, feed: str) -> dict[str, Array]:
    """For each list of a feed whose values are ranks, what is odd about them."""
    rows, items = context.usable(feed), context.items(feed)
    shape, values, scores = items.shape, rows.columns["value"], rows.columns.get("score")
    inner = _has_previous(shape)
    if len(values) > len(items.keys) or (inner & (values[1:] > values[:-1])).any():
        order = items.origin[shape.argsort(-items.values)]
        values, scores = values[order], None if scores is None else scores[order]
    tied = inner & (values[1:] == values[:-1])
    flat = (shape.count(np.flatnonzero(tied)) == shape.lengths - 1) & (shape.lengths > 1)
    counts = {"ranked_lists": shape.lengths > 0, "rank_orders_nothing": flat}
    if scores is None:
        return counts
    known = np.flatnonzero(~np.isnan(scores))
    scored, values, scores = Ragged(shape.count(known)), values[known], scores[known]
    inner, same_rank = _has_previous(scored), values[1:] == values[:-1]
    rises, falls = inner & (scores[1:] > scores[:-1]), inner & (scores[1:] < scores[:-1])
    contradicts = scored.count(np.flatnonzero(rises | (falls & same_rank))) > 0
    return counts | {
        "rank_contradicts_score": contradicts & ~flat,
        "flat_ranks_over_scores": contradicts & flat,
        "score_rises": rises & ~same_rank,
        "score_falls": falls & ~same_rank,
    }


def _has_previous(shape: Ragged) -> Array:
    """For each value but the first, whether the one before it is of the same row."""
    return np.asarray(shape.owner[1:] == shape.owner[:-1])


def repeat_counts(context: BatchContext, feed: str) -> dict[str, Array]:
    """The repeats whose merging can change a list. An exact copy of a row changes nothing."""
    rows, items = context.usable(feed), context.items(feed)
    counts = {"mixed_versions": varies(rows, "version")}
    if "channels" in rows.columns:
        return counts
    differing = np.zeros(len(rows.arrays), np.int64)
    if len(rows.columns["item"]) > len(items.keys):
        values = rows.columns["value"] if "value" in rows.columns else -rows.columns["position"]
        best = items.values[find(items.keys, context.keys(rows))]
        ends = items.shape.starts + items.shape.lengths - 1
        lowest = -items.negated[ends[rows.shape.owner]]
        # An item that comes last at best, as padding does, comes last at any of its scores.
        differing = rows.shape.count((values != best) & (best > lowest))
    are_copies = (items.shape.lengths * rows.arrays == rows.shape.lengths) & (differing == 0)
    merged = (rows.arrays > 1) & ~are_copies
    return counts | {"repeats_that_differ": differing, "merged_arrays": merged}


def overlap_counts(values: ModelValues, feed: str) -> dict[str, Array]:
    """How much of a list of recommendations is the truth's, for `checks.rivals`."""
    context, placed = values.context, values.ranked.relevant_ranks
    truth, is_hit = context.items("truth"), placed.tied > 0
    in_truth = (
        is_hit if truth is context.relevant else context.shown(truth).within(context.items(feed))
    )
    grades = context.relevant.values
    differs = (grades[1:] != grades[:-1]) & _has_previous(placed.shape)
    return {
        "rows_in_truth": in_truth,
        "list_rows_squared": values.ranked.rows.read**2,
        "lists_with_several_grades": placed.shape.count(np.flatnonzero(differs)) > 0,
    }


def depth_counts(values: ModelValues) -> dict[str, Array]:
    """How deep the hits stand in their lists, from 0 at the top to 1 at the end."""
    placed = values.ranked.relevant_ranks
    hits = np.flatnonzero(placed.tied)
    lists, above, tied = placed.shape.owner[hits], placed.above[hits], placed.tied[hits]
    length = placed.scored[lists]
    in_lower_half = np.clip((above + tied - (length + 1) // 2) / tied, 0, 1)
    count = np.bincount(lists)
    depths = np.bincount(lists, (above + tied / 2) / length)[count > 0] / count[count > 0]
    beyond_middle = np.rint((depths - 0.5) * PARTS)
    return {
        "hits_in_lower_half": np.rint(in_lower_half.sum(keepdims=True)),
        "lists_with_hit": count > 0,
        "depth_beyond_middle": beyond_middle,
        "depth_beyond_middle_squared": beyond_middle**2,
    }
