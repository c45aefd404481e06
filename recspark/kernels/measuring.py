"""From placements to the columns that every kind of model returns."""

from dataclasses import replace

import numpy as np

from recspark.core.placements import Placements, Top
from recspark.core.ragged import Array, Ragged
from recspark.kernels.batches import nest
from recspark.kernels.scope import IN_POOL, Scope


def measure_placements(
    placements: Placements, scope: Scope, shared_pool: int, scored_outside_pool: Array
) -> dict[str, Array]:
    """Every per-user metric's numerator and denominator, and the counts about the truth.

    A user's candidates are their part of the pool, and whatever else the model scored.
    """
    request, relevant, scored = scope.request, scope.relevant, placements.tied > 0
    allowed = scope.allowed("truth", relevant)
    in_pool = allowed & (scope.status("truth", relevant) == IN_POOL)
    unscored = scope.pool_size(shared_pool) + scored_outside_pool - placements.scored
    unscored_relevant = relevant.shape.count(in_pool & ~scored)
    placements = replace(
        placements,
        unscored_relevant=unscored_relevant,
        unscored_other=unscored - unscored_relevant,
        relevant_ids=scope.ids("truth", relevant),
        item_facts=request.facts,
    )
    result = scope.truth_counts() | {
        "ranked": placements.scored,
        "relevant": placements.relevant,
        "hits": placements.hits.shape.lengths,
        "relevant_barred": relevant.shape.count(~allowed),
        "unscored_relevant": unscored_relevant,
        "unscored_other": unscored - unscored_relevant,
    }
    for index, metric in enumerate(request.per_user):
        numerator, denominator = metric.measure(placements)
        denominators = np.zeros(len(numerator)) + denominator
        if metric.definition.normalised:
            # Rounding can put a perfect list a hair above 1.
            numerator = np.minimum(numerator, denominators)
        result[f"numerator_{index}"] = numerator.astype(np.float64)
        result[f"denominator_{index}"] = denominators
    if request.catalogue:
        top = placements.top or Top(Ragged(0 * unscored), placements.relevant_ids[:0])
        result["top_items"] = nest(top.shape, top.ids)
    return result
