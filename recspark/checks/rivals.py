"""Whether a model was handed the truth's items to order, where its rival had to find them."""

import math
from collections.abc import Iterator, Mapping

from recspark.checks.refusals import ambiguity, argument, convention, part_of
from recspark.stats.intervals import ENOUGH_USERS

Counts = Mapping[str, int]

_ALL, _NEARLY_ALL, _MOST = 0.99, 0.9, 0.8
_LOW_HITS = 10


def is_log(model: Counts, share: float = _NEARLY_ALL) -> bool:
    """Whether nearly every item that the model ranked has a row in the truth."""
    return model["rows_in_truth"] >= share * model["rows_ranked"] > 0


def unfair_comparison(
    label: str, model: Counts, rivals: Mapping[str, Counts], *, from_logs: bool
) -> Iterator[str]:
    """The problem of a model whose lists were made from the truth, if a rival's were not."""
    if model["lists_served"] < ENOUGH_USERS:
        return
    if _scored_the_truth(model):
        others = [name for name, rival in rivals.items() if _ranks_more(rival, model)]
        evidence = "only pairs of the truth"
    elif _scored_the_truth_among_others(model):
        others = [name for name, rival in rivals.items() if _length(rival) >= 2 * _length(model)]
        evidence = "the relevant items even in their lower halves, as with sampled negatives"
    else:
        return
    others = [name for name in others if rivals[name]["rows_ranked"]]
    if not (others := [name for name in others if not _are_cut_alike(model, rivals[name])]):
        return
    held = part_of(model["hits"], _within_reach(model), "relevant items")
    yield ambiguity(
        f"{label} has lists of {_length(model):.3g} items on average, which hold {evidence}: "
        f"{held}. {others[0]!r} ranks other items, {_length(rivals[others[0]]):,.0f} a list, so "
        "even random scores would beat it.",
        argument(
            "If the model was given these pairs to score, let all models rank the same ones",
            python="candidates=log" if from_logs else "candidates=lists",
            yaml="candidates: {table: THE_MODELS_TABLE}",
        ),
        convention("If it chose its items from the whole catalogue", "unlisted", "rejected"),
    )


def has_only_relevant_items(model: Counts) -> bool:
    """Whether the lists are the truth's relevant items, so that any order of them is perfect."""
    served = model["lists_served"]
    return (
        served >= ENOUGH_USERS
        and _scored_the_truth(model)
        and model["hits"] >= _ALL * model["rows_ranked"] > served
        and model["lists_with_several_grades"] <= (1 - _ALL) * served
    )


def _ranks_more(rival: Counts, model: Counts) -> bool:
    """Whether the rival ranks many items beyond the truth's pairs, which are all the model has."""
    if "rows_in_truth" in rival:
        return not is_log(rival, 0.5)
    # Baselines and factors rank all that may be shown, so the length tells.
    return _length(rival) > 1.1 * _length(model)


def _scored_the_truth(model: Counts) -> bool:
    """As `als.transform(test)` does, which leaves out the items that training lacked."""
    return is_log(model, _ALL) and model["hits"] >= _MOST * _within_reach(model) > 0


def _scored_the_truth_among_others(model: Counts) -> bool:
    """A list that was cut from a longer one has about as many hits beyond its end as near it."""
    missed = _within_reach(model) - model["hits"]
    has_low_hits = model["hits_in_lower_half"] >= max(_LOW_HITS, 3 * missed)
    return has_low_hits and model["hits"] >= _NEARLY_ALL * _within_reach(model)


def _within_reach(model: Counts) -> int:
    """The relevant items of the served lists."""
    return model["hits"] + model["relevant_without_factors"]


def _length(model: Counts) -> float:
    return model["rows_ranked"] / max(model["lists_served"], 1)


def _are_cut_alike(one: Counts, other: Counts) -> bool:
    """Whether both are tables with a top n for every list, and the same n."""

    def cut(model: Counts) -> float:
        rows, lists = model["list_rows"], model["lists_served"]
        is_even = model.get("list_rows_squared", math.inf) * lists <= 1.02 * rows**2
        return rows / lists if is_even else math.nan

    return math.isclose(cut(one), cut(other), rel_tol=0.02)
