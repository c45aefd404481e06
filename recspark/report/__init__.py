"""Reports of a run as HTML, Markdown or JSON. They need only the run's small result tables."""

from recspark.report.files import form_of
from recspark.report.report import Report

__all__ = ["Report", "form_of"]
