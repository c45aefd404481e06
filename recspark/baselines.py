"""Models that recspark builds itself, from `train` alone. See docs/baselines.md."""

from recspark.models.baselines.spec import (
    Baseline,
    CategoryMean,
    Ceiling,
    Chance,
    ItemKNN,
    Popular,
    Random,
    Repeat,
    UserKNN,
)

__all__ = [
    "Baseline",
    "CategoryMean",
    "Ceiling",
    "Chance",
    "ItemKNN",
    "Popular",
    "Random",
    "Repeat",
    "UserKNN",
]
