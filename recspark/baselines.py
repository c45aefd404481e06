"""Models that recspark builds itself, from `train` alone. See docs/baselines.md."""

from recspark.rankers.baselines.kinds import (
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
