"""Whether a model was handed the truth's items to order, where its rival had to find them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from recspark.checks.base import (
    Evidence,
    check,
    refusal,
)
from recspark.checks.counts import Counts, counter
from recspark.checks.ranks import has_previous
from recspark.checks.refusals import ambiguity, argument, convention, part_of
from recspark.rankers.evaluated import ModelValues
from recspark.stats.intervals import ENOUGH_USERS

ModelCounts = Mapping[str, int]

_ALL, _NEARLY_ALL, _MOST = 0.99, 0.9, 0.8
_LOW_HITS = 10


@counter(lambda run, name: run.passes.data.inputs.models[name].lists)
def count_truth_in_lists(values: ModelValues) -> Counts:
    """How much of a model's lists is the truth's."""
    context, ranks = values.context, values.ranked.relevant_ranks
    truth = context.items("truth")
    in_truth = ranks.tied > 0
    if truth is not context.relevant:
        in_truth = context.shown(truth).within(context.items(context.input_name or ""))
    grades = context.relevant.values
    differs = (grades[1:] != grades[:-1]) & has_previous(ranks.shape)
    return {
        "rows_in_truth": in_truth,
        "list_rows_squared": values.ranked.rows.read**2,
        "lists_with_several_grades": ranks.shape.count(np.flatnonzero(differs)) > 0,
    }


def is_log(model: ModelCounts, share: float = _NEARLY_ALL) -> bool:
    """Whether nearly every item that the model ranked has a row in the truth."""
    return model["rows_in_truth"] >= share * model["rows_ranked"] > 0


@refusal
def lists_made_from_truth(evidence: Evidence) -> Iterator[str]:
    """A model that was handed the truth's items would beat any rival that had to find them."""
    if evidence.lists is None or not evidence.spec.of_order or evidence.conventions.unlisted:
        return
    rivals = {
        name: evidence.all_counts[name]
        for name, model in evidence.models.items()
        if name != evidence.name and not model.is_policy and model.control != "ceiling"
        if not (name in evidence.stages and evidence.name in evidence.stages)
    }
    from_logs = bool(evidence.data.inputs.labelled)
    yield from _unfair_comparison(
        evidence.lists.label, evidence.counts, rivals, from_logs=from_logs
    )


def _unfair_comparison(
    label: str, model: ModelCounts, rivals: Mapping[str, ModelCounts], *, from_logs: bool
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


@check("error")
def only_relevant_items(evidence: Evidence) -> bool | None:
    """The lists hold the truth's relevant items and no others, so any order of them is perfect. Let
    the model rank the whole catalogue, or all that was shown. If it did, set conventions.unlisted
    to rejected.
    """
    reads_order = evidence.spec.of_order or evidence.spec.position_based
    if evidence.lists is None or not reads_order or evidence.conventions.unlisted:
        return None
    if evidence.data.inputs.truth.columns.relevance is None:
        return None  # The user has said that every row is relevant.
    counts, served = evidence.counts, evidence.counts["lists_served"]
    return (
        served >= ENOUGH_USERS
        and _scored_the_truth(counts)
        and counts["hits"] >= _ALL * counts["rows_ranked"] > served
        and counts["lists_with_several_grades"] <= (1 - _ALL) * served
    )


def _ranks_more(rival: ModelCounts, model: ModelCounts) -> bool:
    """Whether the rival ranks many items beyond the truth's pairs, which are all the model has."""
    if "rows_in_truth" in rival:
        return not is_log(rival, 0.5)
    # Baselines and factors rank all that may be shown, so the length tells.
    return _length(rival) > 1.1 * _length(model)


def _scored_the_truth(model: ModelCounts) -> bool:
    """As `als.transform(test)` does, which leaves out the items that training lacked."""
    return is_log(model, _ALL) and model["hits"] >= _MOST * _within_reach(model) > 0


def _scored_the_truth_among_others(model: ModelCounts) -> bool:
    """A list that was cut from a longer one has about as many hits beyond its end as near it."""
    missed = _within_reach(model) - model["hits"]
    has_low_hits = model["hits_in_lower_half"] >= max(_LOW_HITS, 3 * missed)
    return has_low_hits and model["hits"] >= _NEARLY_ALL * _within_reach(model)


def _within_reach(model: ModelCounts) -> int:
    """The relevant items of the served lists."""
    return model["hits"] + model["relevant_without_factors"]


def _length(model: ModelCounts) -> float:
    return model["rows_ranked"] / max(model["lists_served"], 1)


def _are_cut_alike(one: ModelCounts, other: ModelCounts) -> bool:
    """Whether both are tables with a top n for every list, and the same n."""

    def cut(model: ModelCounts) -> float:
        rows, lists = model["list_rows"], model["lists_served"]
        is_even = model.get("list_rows_squared", math.inf) * lists <= 1.02 * rows**2
        return rows / lists if is_even else math.nan

    return math.isclose(cut(one), cut(other), rel_tol=0.02)
