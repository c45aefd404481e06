"""Metrics that allow for what a log shows more often. See docs/off-policy.md."""

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.ranking import discounts
from recspark.metrics.registry import Definition, Fraction, define, metric

_TAKES = ("by", "power", "clip")

for _name, _summary in {
    "ips": "The reward for each logged row, weighted by how much likelier the policy shows it.",
    "snips": "ips over the mean weight, which trades a small bias for less noise.",
    "dm": "The predicted reward of what the policy would show, for each logged row.",
    "dr": "dm, corrected by the weighted error of the predictions on the logged rows.",
}.items():
    _takes = () if _name == "dm" else ("clip",)
    define(Definition(_name, None, "none", "rows", False, "log", summary=_summary, takes=_takes))


@metric("debiased_recall", views="summed", takes=_TAKES)
def debiased_recall(p: RelevantRanks, k: int, **options: str | float) -> Fraction:
    """Recall, with each relevant item weighted by 1 over its chance of being observed."""
    return _share(p, p.hits.slots(k), options)


@metric("debiased_dcg", views="summed", normalised=False, takes=_TAKES)
def debiased_dcg(p: RelevantRanks, k: int, **options: str | float) -> Fraction:
    """DCG, with each relevant item weighted by 1 over its chance of being observed.

    Both are divided by the sum of the weights over all lists. Dividing list by list would cancel
    the weight of a list's only relevant item.
    """
    return _share(p, p.hits.gain * discounts(p, k), options)


def _share(p: RelevantRanks, worth: Array, options: dict[str, str | float]) -> Fraction:
    if (by := str(options.get("by", "propensity"))) == "popularity":
        events = np.maximum(p.facts.events[p.relevant_items], 1)
        weights = (p.facts.events.max() / events) ** float(options.get("power", 0.5))
    else:
        weights = 1 / p.observed[by]
    weights = np.minimum(weights, float(options.get("clip", np.inf)))
    found = p.hits.total(weights[p.hits.source] * worth / p.hits.tied)
    return found, np.bincount(p.shape.owner, weights, len(p.relevant))
