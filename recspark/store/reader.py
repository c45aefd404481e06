"""Read the finished runs of one name. A table's row counts only if its run is in `runs`."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TypeVar

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from recspark.spark.redaction import hide_secrets, is_secret_setting, without_secrets
from recspark.spark.settings import plain_keywords
from recspark.spark.sql import text
from recspark.spec.errors import MissingInputError, RecsparkError
from recspark.spec.funnel import FunnelRow
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CauseRow,
    CheckRow,
    ComparisonRow,
    MetricRow,
    ReliabilityRow,
    Tables,
)
from recspark.store.location import Location
from recspark.store.tables import RunKey

LISTED_RUNS = 10
"""How many dates the error for a missing run offers."""

_VERSION_WITH_SECRETS = "0.1.0"
"""This release stored secrets, which are hidden as its rows are read."""

Value = TypeVar("Value")
TableRow = TypeVar(
    "TableRow", MetricRow, CheckRow, ComparisonRow, FunnelRow, ReliabilityRow, CauseRow
)


@dataclass(frozen=True)
class RunReader:
    """Reads the runs of one name. Their list is read once, so later writes do not change it.

    `since` and `earlier` limit that list: see `near`.
    """

    location: Location
    name: str
    since: date | None = None
    earlier: int = 0

    def near(self, day: str | date | None, earlier: int) -> "RunReader":
        """A reader for the runs from `day` on, by default the latest, and `earlier` runs before it.

        It may list more. Each run is a file, so this keeps the cost from growing with the years.
        """
        if day is not None:
            return replace(self, since=RunKey.parse(self.name, day).run_date, earlier=earlier)
        if (rows := self.location.read("runs")) is None:
            return self
        # Without a filter on the name, Delta answers from its log and opens no file.
        (latest,) = rows.agg(F.max("run_date")).collect()[0]
        return replace(self, since=latest, earlier=earlier + 1)

    @cached_property
    def runs(self) -> list[Row]:
        """The rows of `runs`, oldest first."""
        if (rows := self.named("runs")) is None:
            return []
        if self.since is None:
            found = rows.collect()
        else:
            days = self.earlier * 3 // 2 + 7  # Some days have no run, such as weekends.
            recent = F.expr(f"run_date >= date_sub(DATE '{self.since}', {min(days, 36_500)})")
            found = rows.where(recent).collect()
            if sum(run.run_date < self.since for run in found) < self.earlier:
                found += rows.where(~recent).collect()
        return sorted(map(_redacted_run, found), key=lambda run: run.run_date)

    def of_day(self, day: date) -> Row | None:
        """The row of `runs` for a date, read afresh, or None."""
        rows = self.named("runs")
        run = None if rows is None else rows.where(f"run_date = DATE '{day}'").first()
        return None if run is None else _redacted_run(run)

    def some(self, days: Collection[date], run_id: str | None) -> list[Row]:
        """The rows of `runs` for some dates and for one id, however old, with the latest first."""
        if (rows := self.named("runs")) is None:
            return []
        listed = ", ".join(f"DATE '{day}'" for day in sorted(days))
        chosen = [f"run_date IN ({listed})"] if days else []
        chosen += [f"run_id = {text(run_id)}"] if run_id else []
        found = rows.where(" OR ".join(chosen) or "false").collect()
        return sorted(map(_redacted_run, found), key=lambda run: run.run_date, reverse=True)

    def read_consistently(self, read: Callable[["RunReader"], Value]) -> Value:
        """Call `read` for a consistent result: again, if a rerun replaced a run while it read.

        A run's rows are deleted only after its row in `runs`. So if that is still there
        afterwards, `read` saw all of them.
        """
        stored = self
        while True:
            ids_before = stored._run_ids()
            fresh = replace(self)  # A copy has no cached `runs`.
            try:
                value = read(stored)
            except RecsparkError:
                if ids_before <= fresh._run_ids():
                    raise
            else:
                if not ids_before or ids_before <= fresh._run_ids():
                    return value
            stored = fresh

    def _run_ids(self) -> set[str]:
        return {run.run_id for run in self.runs}

    def named(self, table: str) -> DataFrame | None:
        """A table's rows with this name, even those of unfinished runs. None without the table."""
        rows = self.location.read(table)
        return None if rows is None else rows.where(F.col("name") == F.lit(self.name))

    def run(self, day: str | date | None) -> Row:
        """The row of `runs` for a date, or the latest one. A date without a run is an error."""
        wanted = self.runs[-1].run_date if day is None else RunKey.parse(self.name, day).run_date
        for run in self.runs:
            if run.run_date == wanted:
                return run
        dates = ", ".join(str(run.run_date) for run in self.runs[-LISTED_RUNS:])
        raise MissingInputError(f"{self.name!r} has no finished run of {day}. Its latest: {dates}.")

    def before(self, day: date) -> Row | None:
        """The latest run of an earlier date."""
        return next((run for run in reversed(self.runs) if run.run_date < day), None)

    def overall(self, runs: Sequence[Row]) -> dict[date, list[MetricRow]]:
        """By date, each run's macro values over all users."""
        return self.values(runs, f"segment = '{ALL}' AND view = 'macro'")

    def per_item(self, run_id: str) -> DataFrame | None:
        """A run's rows of `per_item`, or None if that table does not exist."""
        rows = self.named("per_item")
        return None if rows is None else rows.where(F.col("run_id") == F.lit(run_id))

    def values(self, runs: Sequence[Row], where: str = "true") -> dict[date, list[MetricRow]]:
        """By date, each run's rows of `metrics` that meet a condition in SQL."""
        return self._rows("metrics", runs, MetricRow, where)

    def checks(self, runs: Sequence[Row], where: str = "true") -> dict[date, list[CheckRow]]:
        """By date, each run's rows of `checks` that meet a condition in SQL."""
        return self._rows("checks", runs, CheckRow, where)

    def comparisons(self, runs: Sequence[Row], where: str) -> dict[date, list[ComparisonRow]]:
        """By date, each run's rows of `comparisons` that meet a condition in SQL."""
        return self._rows("comparisons", runs, ComparisonRow, where)

    def metrics(self, run: Row) -> list[MetricRow]:
        """A run's rows of `metrics`."""
        rows = self._rows("metrics", [run], MetricRow)[run.run_date]
        if not rows:
            raise self.without_metrics(run)
        return rows

    def without_metrics(self, run: Row) -> MissingInputError:
        """The error for a run that has no rows in `metrics`."""
        return MissingInputError(
            f"The run {self.name!r} of {run.run_date} has no metrics. If it sums up repeats, "
            f"name one of them, as in '{self.name}[0]'."
        )

    def tables(self, run: Row) -> Tables:
        """A run's rows of all the small result tables."""

        def rows(table: str, row_type: type[TableRow]) -> list[TableRow]:
            return self._rows(table, [run], row_type)[run.run_date]

        return Tables(
            metrics=self.metrics(run),
            checks=rows("checks", CheckRow),
            comparisons=rows("comparisons", ComparisonRow),
            funnel=rows("funnel", FunnelRow),
            reliability=rows("reliability", ReliabilityRow),
            causes=rows("causes", CauseRow),
        )

    def _rows(
        self, table: str, runs: Sequence[Row], row_type: type[TableRow], where: str = "true"
    ) -> dict[date, list[TableRow]]:
        found: dict[date, list[TableRow]] = defaultdict(list)
        if runs and (rows := self.named(table)) is not None:
            chosen = rows.where(F.col("run_id").isin([run.run_id for run in runs]) & F.expr(where))
            with plain_keywords(self.location.spark):
                collected = chosen.collect()
            columns = ["count" if name == "total" else name for name in row_type._fields]
            for row in collected:
                cells = row.asDict()  # An earlier release's tables lack some columns.
                if cells.get("message"):
                    cells["message"] = _redacted_message(cells["message"], cells.get("subject"))
                found[row.run_date].append(row_type._make(map(cells.get, columns)))
        return found


def _redacted_run(run: Row) -> Row:
    cells = run.asDict()
    if cells.get("recspark_version") != _VERSION_WITH_SECRETS:
        return run
    for column in ("config", "inputs", "gates"):
        cells[column] = json.dumps(without_secrets(json.loads(cells[column])))
    return Row(**cells)


def _redacted_message(message: str, subject: str | None) -> str:
    """A message without secrets. One that quotes a secret setting's values is replaced."""
    if subject and is_secret_setting(subject):
        return f"{subject} changed."
    return hide_secrets(message)
