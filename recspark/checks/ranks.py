"""Whether a model's lists are in the order that was meant."""

from collections.abc import Iterator

import numpy as np

from recspark.aggregators.facts import RunFacts, TableFacts
from recspark.checks.base import Evidence, Found, Reach, check, counted, explained, refusal
from recspark.checks.counts import Counts, counter
from recspark.checks.lists import has_own_order
from recspark.checks.refusals import ambiguity, part_of, role
from recspark.core.ragged import Array, Ragged
from recspark.rankers.evaluated import ModelValues

_REVERSED = 0.75
"""Ranks contradict the scores if the score rises in over this share of the steps down the lists.
Business rules reverse a few steps, and a shuffle reverses half."""


def _has_ranks(run: RunFacts, name: str) -> bool:
    lists = run.models[name].lists
    return lists is not None and "rank" in lists.read_as


@counter(_has_ranks)
def count_odd_ranks(values: ModelValues) -> Counts:
    """The lists whose ranks are all equal, and those in which the scores do not follow them."""
    context, name = values.given, values.given.input_name or ""
    if name not in context.batch.rows:
        return {}
    rows, items = context.usable(name), context.items(name)
    # A row's value is minus its rank. Most tables come in that order, and need no sort.
    shape, places, scores = items.shape, rows.columns["value"], rows.columns.get("score")
    same_list = has_previous(shape)
    if len(places) > len(items.keys) or (same_list & (places[1:] > places[:-1])).any():
        order = items.origin[shape.argsort(-items.values)]
        places, scores = places[order], None if scores is None else scores[order]
    tied = same_list & (places[1:] == places[:-1])
    flat = (shape.count(np.flatnonzero(tied)) == shape.lengths - 1) & (shape.lengths > 1)
    counts = {"ranked_lists": shape.lengths > 0, "rank_orders_nothing": flat}
    if scores is None:
        return counts

    known = np.flatnonzero(~np.isnan(scores))
    scored, places, scores = Ragged(shape.count(known)), places[known], scores[known]
    same_list, same_rank = has_previous(scored), places[1:] == places[:-1]
    rises = same_list & (scores[1:] > scores[:-1])
    falls = same_list & (scores[1:] < scores[:-1])
    contradicts = scored.count(np.flatnonzero(rises | (falls & same_rank))) > 0
    return counts | {
        "rank_contradicts_score": contradicts & ~flat,
        "flat_ranks_over_scores": contradicts & flat,
        "score_rises": rises & ~same_rank,
        "score_falls": falls & ~same_rank,
    }


def has_previous(shape: Ragged) -> Array:
    """For each value but the first, whether the one before it is of the same list."""
    return np.asarray(shape.owner[1:] == shape.owner[:-1])


def _how_to_use_scores(lists: TableFacts) -> str:
    score = lists.columns.score or "rating"
    return f"The rank decides. To order by {score!r}, set columns.rank to null."


@check("warning", reach=Reach.LISTS)
def rank_orders_nothing(evidence: Evidence) -> Found | None:
    """Lists whose ranks are all equal."""
    if (lists := evidence.lists) is None or not has_own_order(evidence):
        return None
    has_scores = "score" in lists.read_as
    advice = _how_to_use_scores(lists) if has_scores else "Give ranks that count up, or a score."
    return explained(
        counted(evidence, "rank_orders_nothing", among="ranked_lists"),
        f"Lists in which the rank {lists.columns.rank!r} is the same in every row, so that all "
        f"items tie. {advice}",
    )


@check("warning", reach=Reach.LISTS)
def rank_contradicts_score(evidence: Evidence) -> Found | None:
    """Lists whose ranks and scores give different orders."""
    if (lists := evidence.lists) is None or not has_own_order(evidence):
        return None
    rank, score = lists.columns.rank, lists.columns.score or "rating"
    return explained(
        counted(evidence, "rank_contradicts_score", among="ranked_lists"),
        f"Lists in which the rank {rank!r} contradicts the score {score!r}, as when they come from "
        f"different models. {_how_to_use_scores(lists)} If the rank is the order that you mean, "
        "set columns.score to null.",
    )


def reads_order(evidence: Evidence) -> bool:
    """Whether any of the run's metrics depends on the order of the lists."""
    return bool(evidence.spec.of_lists or evidence.spec.of_order or evidence.spec.off_policy)


@refusal
def rank_against_score(evidence: Evidence) -> Iterator[str]:
    """A table whose rank and score say opposite things has two orders."""
    lists, counts = evidence.lists, evidence.counts
    if lists is None or not reads_order(evidence):
        return
    rank, score = lists.columns.rank, lists.columns.score or "rating"
    rises, steps = counts["score_rises"], counts["score_rises"] + counts["score_falls"]
    flat, ranked = counts["flat_ranks_over_scores"], counts["ranked_lists"]
    if rises > _REVERSED * steps:
        found = f"the score {score!r} rises in {part_of(rises, steps, 'steps')} down the ranks"
    elif 2 * flat > ranked:
        found = f"the score {score!r} varies in {part_of(flat, ranked, 'lists')} of equal ranks"
    else:
        return
    yield ambiguity(
        f"{lists.label} has two orders: {found} in {rank!r}.",
        role("If the highest score is best", "rank", None),
        role("If the lowest rank is best", "score", None),
    )
