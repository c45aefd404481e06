"""Evaluate recommender systems on Apache Spark.

The public names load on first use, so that an executor which imports only the kernels needs
NumPy, pandas and pyarrow and nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recspark import baselines
    from recspark.columns import Columns
    from recspark.conventions import Conventions
    from recspark.custom import Ranks, register_metric
    from recspark.errors import ConfigError, InputError, RecsparkError, SetupError
    from recspark.evaluation import evaluate
    from recspark.factors import Factors
    from recspark.funnel import Funnel
    from recspark.history import History
    from recspark.repeats import Repeats, evaluate_repeats
    from recspark.result import Result
    from recspark.splits import (
        Split,
        leave_out_split,
        random_split,
        rolling_splits,
        temporal_split,
        user_folds,
    )

__version__ = "0.1.0"

__all__ = [
    "Columns",
    "ConfigError",
    "Conventions",
    "Factors",
    "Funnel",
    "History",
    "InputError",
    "Ranks",
    "RecsparkError",
    "Repeats",
    "Result",
    "SetupError",
    "Split",
    "baselines",
    "evaluate",
    "evaluate_repeats",
    "leave_out_split",
    "random_split",
    "register_metric",
    "rolling_splits",
    "temporal_split",
    "user_folds",
]

_MODULES = (
    "errors",
    "columns",
    "conventions",
    "custom",
    "factors",
    "splits",
    "funnel",
    "history",
    "result",
    "evaluation",
    "repeats",
)


def __getattr__(name: str) -> object:
    if name == "baselines":
        return import_module("recspark.baselines")
    if name in __all__:
        modules = (import_module(f"recspark.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module 'recspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
