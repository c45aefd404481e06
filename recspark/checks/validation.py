"""How many of a model's top slots go to items that the user had in the validation part."""

from dataclasses import replace

import numpy as np

from recspark.core.ragged import Array
from recspark.metrics import parse_metrics
from recspark.metrics.ranking import hits_in_top
from recspark.metrics.spec import MetricSpec
from recspark.rankers.evaluated import ModelValues

SLOT_PARTS = 1000
"""Counts are whole numbers, and a tie across k gives an item a part of a slot."""


def validation_counts(values: ModelValues) -> dict[str, Array]:
    """For each evaluated list, at the run's smallest k. The validation items are placed as hits."""
    context, evaluated = values.context, values.evaluated
    k, rows = min(context.spec.cuts, default=10), context.rows("validation")
    items, missed = context.items("validation"), np.zeros(len(rows.columns["item"]), bool)
    missed[items.without(context.relevant).origin] = True
    rules = replace(context.spec.conventions, min_relevance=None, population="with_truth")
    spec = MetricSpec(parse_metrics(f"recall@{k}"), rules)
    placed = values.ranker.rank(
        context.having({"truth": rows.where(missed)}, spec=spec)
    ).relevant_ranks
    return {
        "validation_in_top": np.ceil(hits_in_top(placed, k) * SLOT_PARTS - 1e-6)[evaluated],
        "top_slots": np.minimum(placed.scored, k)[evaluated],
    }
