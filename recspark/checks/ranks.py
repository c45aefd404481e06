"""Whether a model's lists are in the order that was meant."""

import re
from collections.abc import Iterator, Mapping

from pyspark.sql import functions as F

from recspark.checks.refusals import ambiguity, part_of, role
from recspark.io.sources import Source, column, folded

_REVERSED, _UNSORTED = 0.75, 0.25
"""Shares of the steps down the lists. Business rules turn a few, and a shuffle turns half."""
_SCORES, _RANKS = re.compile("score|rating|prob|predict|logit"), re.compile("rank|distance")


def rank_problems(lists: Source, counts: Mapping[str, int]) -> Iterator[str]:
    """The problem of a table whose rank and score say opposite things."""
    rank, score = lists.columns.rank, lists.columns.score or "rating"
    rises, steps = counts["score_rises"], counts["score_rises"] + counts["score_falls"]
    flat, ranked = counts["flat_ranks_over_scores"], counts["ranked_lists"]
    if rises > _REVERSED * steps:
        evidence = f"the score {score!r} rises in {part_of(rises, steps, 'steps')} down the ranks"
    elif 2 * flat > ranked:
        evidence = f"the score {score!r} varies in {part_of(flat, ranked, 'lists')} of equal ranks"
    else:
        return
    yield ambiguity(
        f"{lists.label} has two orders: {evidence} in {rank!r}.",
        role("If the highest score is best", "rank", None),
        role("If the lowest rank is best", "score", None),
    )


def unsorted_arrays(lists: Source, names: list[str]) -> Iterator[str]:
    """The problem of arrays of items that an array of scores beside them would order otherwise."""
    for name in names:
        is_score = bool(_SCORES.search(folded(name)))
        if not (is_score or _RANKS.search(folded(name))):
            continue
        field = lists.named(name, "beside its items")
        if field.dataType.simpleString().startswith(("array<struct", "array<array", "array<str")):
            continue
        rows = lists.frame.select(column(field).alias("numbers"))
        signs = "transform(numbers, (x, i) -> sign(double(get(numbers, i + 1)) - double(x)))"
        steps = rows.select(F.explode(F.expr(signs)).alias("sign"))
        rises, falls = steps.selectExpr("count_if(sign > 0)", "count_if(sign < 0)").collect()[0]
        if (wrong := rises if is_score else falls) > _UNSORTED * (rises + falls):
            yield ambiguity(
                f"{lists.label} has two orders: the array {name!r} goes against that of its items "
                f"in {part_of(wrong, rises + falls, 'steps')}.",
                role("If that array orders the items", "score" if is_score else "rank", name),
                role("If the items stand in their order, best first", "score", None),
            )


def rank_messages(lists: Source, *, has_score: bool) -> dict[str, str]:
    """The messages of those checks, with the columns' names."""
    rank, score = lists.columns.rank, lists.columns.score or "rating"
    fix = f"The rank decides. To order by {score!r}, set columns.rank to null."
    return {
        "rank_orders_nothing": f"Lists in which the rank {rank!r} is the same in every row, so "
        "that all items tie. " + (fix if has_score else "Give ranks that count up, or a score."),
        "rank_contradicts_score": f"Lists in which the rank {rank!r} contradicts the score "
        f"{score!r}, as when they come from different models. {fix} If the rank is the order "
        "that you mean, set columns.score to null.",
    }
