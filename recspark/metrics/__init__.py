"""The metrics. Each module of this package registers its own when it is imported."""

from recspark.metrics.registry import Metric, parse_metrics
from recspark.spec.discovery import import_modules

__all__ = ["Metric", "parse_metrics"]

import_modules(__name__)
