"""Look up how many users the segment values had that a report names from earlier runs."""

from dataclasses import replace

from pyspark.sql import functions as F

from recspark.report.anonymity import sentences_of
from recspark.report.report import Report
from recspark.store.reader import RunReader


def with_earlier_sizes(report: Report, stored: RunReader) -> Report:
    """The report with the size of each value that it names, from the last run that had the value.

    Without this, a report must hide a country that has lost all its users, since it cannot tell
    the country from one user's address.
    """
    if " = " not in (sentences := sentences_of(report)):
        return report
    ids = [run.run_id for run in stored.runs if run.run_date <= report.run_date]
    if not ids or (rows := stored.named("metrics")) is None:
        return report
    is_named = F.lit(sentences).contains(F.concat_ws(" = ", "segment", "segment_value"))
    named = rows.where(F.col("run_id").isin(ids) & is_named).coalesce(1)
    latest = named.groupBy("segment", "segment_value").agg(F.max(F.struct("run_date", "users")))
    sizes = {(segment, value): last.users for segment, value, last in latest.collect()}
    return replace(report, earlier_sizes=sizes)
