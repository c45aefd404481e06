"""Split events into training data and truth. See docs/splits.md."""

from recspark.splits.hashed import leave_out_split, random_split, user_folds
from recspark.splits.parts import Split
from recspark.splits.temporal import rolling_splits, temporal_split

__all__ = [
    "Split",
    "leave_out_split",
    "random_split",
    "rolling_splits",
    "temporal_split",
    "user_folds",
]
