"""Models that recspark builds itself, from `train` alone. See docs/baselines.md."""

from recspark.models.baselines.base import Baseline
from recspark.models.baselines.categories import CategoryMean
from recspark.models.baselines.neighbours import ItemKNN, UserKNN
from recspark.models.baselines.popular import Popular
from recspark.models.baselines.sequences import NextItem, Recent, Repeat
from recspark.models.baselines.simple import Ceiling, Chance, Random

__all__ = [
    "Baseline",
    "CategoryMean",
    "Ceiling",
    "Chance",
    "ItemKNN",
    "NextItem",
    "Popular",
    "Random",
    "Recent",
    "Repeat",
    "UserKNN",
]
