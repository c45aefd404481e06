"""A run's report, from its small tables alone."""

from recspark.report.content import Report, form_of

__all__ = ["Report", "form_of"]
