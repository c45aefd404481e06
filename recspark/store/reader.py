"""Read the complete runs of one name. A row counts only if its run has its marker in `runs`."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TypeVar

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from recspark.spark.redaction import hide_secrets, is_secret_setting, without_secrets
from recspark.spark.settings import plain_keywords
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

_LEAKY_VERSION = "0.1.0"
"""It stored secrets, which are hidden as its rows are read."""

Found = TypeVar("Found")
Kind = TypeVar("Kind", MetricRow, CheckRow, ComparisonRow, FunnelRow, ReliabilityRow, CauseRow)


@dataclass(frozen=True)
class Stored:
    """The runs of a name, as they were when first asked for."""

    location: Location
    name: str
    since: date | None = None
    earlier: int = 0

    def near(self, day: str | date | None, earlier: int) -> "Stored":
        """Only the runs from a date on, by default the latest, and at least so many before it.

        Each run is a file, so this keeps the cost from growing with the years.
        """
        if day is not None:
            return replace(self, since=RunKey.parse(self.name, day).run_date, earlier=earlier)
        if (rows := self.location.read("runs")) is None:
            return self
        # Of any name, since only then Delta answers from its log.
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
            days = self.earlier + self.earlier // 4 + 7  # Some nights have no run.
            recent = F.expr(f"run_date >= date_sub(DATE '{self.since}', {min(days, 36_500)})")
            found = rows.where(recent).collect()
            if sum(run.run_date < self.since for run in found) < self.earlier:
                found += rows.where(~recent).collect()
        return sorted(map(_redacted_run, found), key=lambda run: run.run_date)

    def of_day(self, day: date) -> Row | None:
        """The row of `runs` for a date, as it is now."""
        rows = self.named("runs")
        run = None if rows is None else rows.where(f"run_date = DATE '{day}'").first()
        return None if run is None else _redacted_run(run)

    def whole(self, read: Callable[["Stored"], Found]) -> Found:
        """What `read` gives, read again for as long as a rerun replaces a run meanwhile.

        A run's rows go only after its marker. So they were whole if the marker is still there.
        """
        stored = self
        while True:
            before = {run.run_id for run in stored.runs}
            now = replace(self)
            try:
                found = read(stored)
            except RecsparkError:
                if before <= {run.run_id for run in now.runs}:
                    raise
            else:
                if not before or before <= {run.run_id for run in now.runs}:
                    return found
            stored = now

    def named(self, table: str) -> DataFrame | None:
        """A table's rows of this name, complete or not."""
        rows = self.location.read(table)
        return None if rows is None else rows.where(F.col("name") == F.lit(self.name))

    def run(self, day: str | date | None) -> Row:
        """The run of a date, or the latest."""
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
        """Each run's overall values, in the macro view."""
        return self.values(runs, f"segment = '{ALL}' AND view = 'macro'")

    def per_item(self, run_id: str) -> DataFrame | None:
        """A run's rows of that table, if there is one."""
        rows = self.named("per_item")
        return None if rows is None else rows.where(F.col("run_id") == F.lit(run_id))

    def values(self, runs: Sequence[Row], where: str = "true") -> dict[date, list[MetricRow]]:
        """Each run's rows of `metrics` that meet a condition in SQL."""
        return self._rows("metrics", runs, MetricRow, where)

    def checks(self, runs: Sequence[Row], where: str = "true") -> dict[date, list[CheckRow]]:
        """The same of `checks`."""
        return self._rows("checks", runs, CheckRow, where)

    def metrics(self, run: Row) -> list[MetricRow]:
        """A run's rows of `metrics`."""
        rows = self._rows("metrics", [run], MetricRow)[run.run_date]
        if not rows:
            raise self.without_metrics(run)
        return rows

    def without_metrics(self, run: Row) -> MissingInputError:
        """The error for a run that has no such rows."""
        return MissingInputError(
            f"The run {self.name!r} of {run.run_date} has no metrics. If it sums up repeats, "
            f"name one of them, as in '{self.name}[0]'."
        )

    def tables(self, run: Row) -> Tables:
        """A run's small tables."""
        return Tables(
            self.metrics(run),
            self._rows("checks", [run], CheckRow)[run.run_date],
            self._rows("comparisons", [run], ComparisonRow)[run.run_date],
            self._rows("funnel", [run], FunnelRow)[run.run_date],
            self._rows("reliability", [run], ReliabilityRow)[run.run_date],
            self._rows("causes", [run], CauseRow)[run.run_date],
        )

    def _rows(
        self, table: str, runs: Sequence[Row], kind: type[Kind], where: str = "true"
    ) -> dict[date, list[Kind]]:
        found: dict[date, list[Kind]] = defaultdict(list)
        if runs and (rows := self.named(table)) is not None:
            chosen = rows.where(F.col("run_id").isin([run.run_id for run in runs]) & F.expr(where))
            with plain_keywords(self.location.spark):
                collected = chosen.collect()
            for row in collected:
                cells = row.asDict()  # An earlier release's tables lack some columns.
                if cells.get("message"):
                    cells["message"] = _redacted_message(cells["message"], cells.get("subject"))
                values = (cells.get("count" if name == "total" else name) for name in kind._fields)
                found[row.run_date].append(kind._make(values))
        return found


def _redacted_run(run: Row) -> Row:
    cells = run.asDict()
    if cells.get("recspark_version") != _LEAKY_VERSION:
        return run
    for column in ("config", "inputs", "gates"):
        cells[column] = json.dumps(without_secrets(json.loads(cells[column])))
    return Row(**cells)


def _redacted_message(message: str, subject: str | None) -> str:
    """A cause whose subject is a setting quotes its values."""
    if subject and is_secret_setting(subject):
        return f"{subject} changed."
    return hide_secrets(message)
