"""Small tables beside the results, to which rows are only added: attempts and accepted runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timezone
from typing import NamedTuple

import recspark
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spark.frames import small_frame
from recspark.spark.redaction import hide_secrets
from recspark.spark.sql import text
from recspark.spec.tables import UNFINISHED
from recspark.store.location import Cells, Location, cells_of, commit
from recspark.store.tables import RunKey

NO_RESULT = "The attempt has started and has no result: it is still running, or was killed."
INCOMPLETE = "Incomplete"
"""In place of an error's class, for an attempt that failed after it had stored its run."""
HELD_BACK = "HeldBack"
"""In place of an error's class, for an attempt that failed against the run it would replace."""


@dataclass(frozen=True)
class Log:
    """An append-only table. Each row has a run's key, a time, some texts and recspark's version.

    Attributes:
        table: Its name.
        time: The name of the column with the time at which a row was added.
        texts: The names of the text columns.
    """

    table: str
    time: str
    texts: tuple[str, ...]

    @property
    def schema(self) -> str:
        """The columns in DDL."""
        texts = ", ".join(f"{name} string" for name in (*self.texts, "recspark_version"))
        return f"name string, run_date date, {self.time} timestamp, {texts}"

    def read(self, location: Location, name: str | None, where: str = "true") -> list[Cells]:
        """The rows of a name, or of all names, in the order in which they were added.

        There are none if the table is missing, or if recspark did not make it.
        """
        rows = location.read(self.table)
        if rows is None or not self._is_ours(rows.columns):
            return []
        chosen = where if name is None else f"name = {text(name)} AND {where}"
        return sorted(cells_of(rows.where(chosen)), key=lambda row: row[self.time])

    def add(self, location: Location, key: RunKey, *texts: str | None) -> None:
        """Append a row. A table of this name that recspark did not make is refused."""
        found = location.read(self.table)
        if found is None:
            commit(location, location.prepare)
        elif not self._is_ours(found.columns):
            raise location.foreign_table(self.table)
        now = datetime.now(timezone.utc).isoformat()
        self._append(location, [(key.name, str(key.run_date), now, *texts, recspark.__version__)])

    def create(self, location: Location) -> None:
        """Create the table empty if it is missing, so that a dashboard can query it."""
        if location.read(self.table) is None:
            self._append(location, [])

    def _append(self, location: Location, rows: list[tuple[str | None, ...]]) -> None:
        frame = small_frame(location.spark, rows, self.schema)
        commit(location, location.write, self.table, frame, ())

    def _is_ours(self, columns: Iterable[str]) -> bool:
        return {"name", "run_date", self.time, "recspark_version"} <= set(columns)


ATTEMPTS = Log("attempts", "started_at", ("attempt",))
FAILED = Log("failed_runs", "failed_at", ("error", "message"))
ACCEPTED = Log("accepted_runs", "accepted_at", ("run_id",))


def accepted_ids(location: Location, name: str) -> set[str]:
    """The ids in a name's rows of `accepted_runs`."""
    return {row["run_id"] for row in ACCEPTED.read(location, name)}


def permit_to_replace(run: RunSnapshot) -> str:
    """The id in `accepted_runs` that lets a rerun replace this run without being compared to it."""
    return f"after {run.run_id}"


class FailedAttempt(NamedTuple):
    """A row of `failed_runs`. An unfinished attempt has its start as `failed_at`."""

    name: str
    run_date: date
    failed_at: datetime
    error: str
    message: str
    recspark_version: str


def failures(
    location: Location, name: str | None, runs: Iterable[RunSnapshot], where: str = "true"
) -> list[FailedAttempt]:
    """The failed attempts, and those that no later run or error of their date has ended.

    Args:
        location: The output.
        name: The runs' name, or None for all names.
        runs: That name's stored runs, at least those that meet `where`.
        where: A condition on `run_date`, in SQL.

    Returns:
        The attempts by date, and then by time.
    """

    def attempt(row: Cells, at: datetime, error: str, message: str) -> FailedAttempt:
        # The first release stored messages with their secrets.
        message, version = hide_secrets(message), row["recspark_version"]
        return FailedAttempt(row["name"], row["run_date"], at, error, message, version)

    found = [
        attempt(row, row["failed_at"], row["error"], row["message"])
        for row in FAILED.read(location, name, where)
    ]
    ends = [(run.finished_at, name, run.date) for run in runs]
    ends += [(each.failed_at, each.name, each.run_date) for each in found]
    last_end = {(ended_name, day): at for at, ended_name, day in sorted(ends)}
    for row in ATTEMPTS.read(location, name, where):
        ended_at = last_end.get((row["name"], row["run_date"]))
        if ended_at is None or ended_at < row["started_at"]:
            found.append(attempt(row, row["started_at"], UNFINISHED, NO_RESULT))
    return sorted(found, key=lambda each: (each.run_date, each.failed_at))
