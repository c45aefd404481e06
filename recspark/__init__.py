"""Evaluate recommender systems on Apache Spark.

The public names load on first use, so that an executor which imports only the kernels needs
NumPy, pandas and pyarrow and nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recspark.columns import Columns
    from recspark.conventions import Conventions
    from recspark.errors import ConfigError, InputError, RecsparkError, SetupError
    from recspark.evaluation import evaluate
    from recspark.factors import Factors
    from recspark.result import Result
    from recspark.splits import Split, temporal_split

__version__ = "0.1.0"

__all__ = [
    "Columns",
    "ConfigError",
    "Conventions",
    "Factors",
    "InputError",
    "RecsparkError",
    "Result",
    "SetupError",
    "Split",
    "evaluate",
    "temporal_split",
]

_MODULE_OF = {
    "Columns": "columns",
    "ConfigError": "errors",
    "Conventions": "conventions",
    "Factors": "factors",
    "InputError": "errors",
    "RecsparkError": "errors",
    "Result": "result",
    "SetupError": "errors",
    "Split": "splits",
    "evaluate": "evaluation",
    "temporal_split": "splits",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'recspark' has no attribute {name!r}")
    return getattr(import_module(f"recspark.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
