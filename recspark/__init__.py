"""Evaluate recommender systems on Apache Spark.

The public names load on first use, so that an executor needs NumPy, pandas and pyarrow and
nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recspark import baselines
    from recspark.evaluation.evaluate import evaluate
    from recspark.evaluation.examination import estimate_examination
    from recspark.evaluation.repeats import Repeats, evaluate_repeats
    from recspark.evaluation.result import Result
    from recspark.funnel.stages import Funnel
    from recspark.metrics.custom import Ranks, register_metric
    from recspark.rankers.factors.given import Factors
    from recspark.rankers.lists.given import Scores
    from recspark.rankers.policies.given import Policy
    from recspark.report.history import History
    from recspark.spec.columns import Columns
    from recspark.spec.conventions import Conventions
    from recspark.spec.errors import ConfigError, InputError, RecsparkError, SetupError
    from recspark.splits.filtering import filter_events
    from recspark.splits.hashed import leave_out_split, random_split, share_split, user_folds
    from recspark.splits.next_item import next_item_split
    from recspark.splits.parts import Split
    from recspark.splits.related_items import related_items_split
    from recspark.splits.temporal import rolling_splits, temporal_split
    from recspark.tuning.evaluator import Evaluator
    from recspark.tuning.full_ranking import FullRanking

__version__ = "0.2.0"

__all__ = [
    "Columns",
    "ConfigError",
    "Conventions",
    "Evaluator",
    "Factors",
    "FullRanking",
    "Funnel",
    "History",
    "InputError",
    "Policy",
    "Ranks",
    "RecsparkError",
    "Repeats",
    "Result",
    "Scores",
    "SetupError",
    "Split",
    "baselines",
    "estimate_examination",
    "evaluate",
    "evaluate_repeats",
    "filter_events",
    "leave_out_split",
    "next_item_split",
    "random_split",
    "register_metric",
    "related_items_split",
    "rolling_splits",
    "share_split",
    "temporal_split",
    "user_folds",
]

_MODULES = {
    "evaluation.evaluate": ["evaluate"],
    "evaluation.repeats": ["Repeats", "evaluate_repeats"],
    "evaluation.result": ["Result"],
    "funnel.stages": ["Funnel"],
    "metrics.custom": ["Ranks", "register_metric"],
    "rankers.factors.given": ["Factors"],
    "rankers.lists.given": ["Scores"],
    "evaluation.examination": ["estimate_examination"],
    "rankers.policies.given": ["Policy"],
    "report.history": ["History"],
    "spec.columns": ["Columns"],
    "spec.conventions": ["Conventions"],
    "spec.errors": ["ConfigError", "InputError", "RecsparkError", "SetupError"],
    "splits.filtering": ["filter_events"],
    "splits.hashed": ["leave_out_split", "random_split", "share_split", "user_folds"],
    "splits.next_item": ["next_item_split"],
    "splits.parts": ["Split"],
    "splits.related_items": ["related_items_split"],
    "splits.temporal": ["rolling_splits", "temporal_split"],
    "tuning.evaluator": ["Evaluator"],
    "tuning.full_ranking": ["FullRanking"],
}


def __getattr__(name: str) -> object:
    if name == "baselines":
        return import_module("recspark.baselines")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"recspark.{module}"), name)
    raise AttributeError(f"module 'recspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
