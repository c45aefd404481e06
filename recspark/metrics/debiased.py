"""Metrics that allow for what a log shows more often. See docs/off-policy.md."""

from functools import partial

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.ranking import discounts
from recspark.metrics.registry import Fraction, define, metric

_TAKES = ("by", "power", "clip")

# `recspark.off_policy` works these out, for whole groups of users.
_estimator = partial(define, cut="none", views="rows", normalised=False, needs="log")
_estimator(
    "ips",
    "The reward for each logged row, weighted by how much likelier the policy shows it.",
    takes=("clip",),
)
_estimator(
    "snips", "ips over the mean weight, which trades a small bias for less noise.", takes=("clip",)
)
_estimator("dm", "The predicted reward of what the policy would show, for each logged row.")
_estimator(
    "dr",
    "dm, corrected by the weighted error of the predictions on the logged rows.",
    takes=("clip",),
)
_estimator(
    "pbm",
    "The reward that a list's top k would earn, forecast from the logged rewards and the chance "
    "that users look at each position.",
    cut="required",
    needs="positions",
    takes=("clip",),
)


@metric("debiased_recall", views="summed", takes=_TAKES)
def debiased_recall(ranks: RelevantRanks, k: int, **options: str | float) -> Fraction:
    """Recall, with each relevant item weighted by 1 over its chance of being observed.

    It is sum(1 / propensity) over the hits in the top k, divided by that sum over all relevant
    items. Both sums run over all lists.
    """
    return _inverse_propensity_share(ranks, ranks.hits.slots(k), options)


@metric("debiased_dcg", views="summed", normalised=False, takes=_TAKES)
def debiased_dcg(ranks: RelevantRanks, k: int, **options: str | float) -> Fraction:
    """DCG, with each relevant item weighted by 1 over its chance of being observed.

    It is sum(gain / log2(rank + 1) / propensity) over the hits in the top k, divided by sum(1 /
    propensity) over all relevant items. Both sums run over all lists, since dividing list by list
    would cancel the weight of a list's only relevant item.
    """
    return _inverse_propensity_share(ranks, ranks.hits.gain * discounts(ranks, k), options)


def _inverse_propensity_share(
    ranks: RelevantRanks, worth: Array, options: dict[str, str | float]
) -> Fraction:
    """The weighted `(hits,)` worth of each list, over the weights of all its relevant items."""
    by = str(options.get("by", "propensity"))
    if by == "popularity":
        events = np.maximum(ranks.facts.events[ranks.relevant_items], 1)
        weights = (ranks.facts.events.max() / events) ** float(options.get("power", 0.5))
    else:
        weights = 1 / ranks.observed[by]
    weights = np.minimum(weights, float(options.get("clip", np.inf)))
    found = ranks.hits.total(weights[ranks.hits.source] * worth / ranks.hits.tied)
    return found, np.bincount(ranks.shape.owner, weights, len(ranks.relevant))
