"""How a metric moves over stored runs. The command and `History` show the same rows."""

from collections.abc import Sequence
from datetime import date

from recspark.history.cautions import comparability_warnings
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.spec.tables import CauseRow, MetricRow, label_of
from recspark.store.reader import RunReader


def latest(stored: RunReader, count: int | None) -> list[RunSnapshot]:
    """So many of the latest runs, or all, oldest first."""
    return stored.runs[-count:] if count else stored.runs


def trend_of(
    runs: Sequence[RunSnapshot], metric: str, model: str | None
) -> tuple[list[tuple[date, MetricRow]], list[str]]:
    """A metric's overall rows with their dates, and the warnings about them."""
    rows = [(run.date, row) for run in runs for row in run.overall]
    for kind, wanted, known in (
        ("metric", metric, [label_of(row) for _, row in rows]),
        ("model", model, [row.model for _, row in rows]),
    ):
        if wanted is not None and wanted not in known:
            raise ConfigError(
                f"No run from {runs[0].date} on has the {kind} {wanted!r}. {suggest(wanted, known)}"
            )
    rows = [(day, row) for day, row in rows if label_of(row) == metric]
    rows = [(day, row) for day, row in rows if model in (None, row.model)]
    days = {day for day, _ in rows}
    return rows, list(comparability_warnings([run for run in runs if run.date in days], [metric]))


def two_runs(
    stored: RunReader, before: str | date | None, after: str | date | None
) -> list[RunSnapshot]:
    """The runs of two dates. By default they are the latest run and the one before it."""
    last = stored.run(after)
    if not (earlier := [stored.run(before)] if before else stored.before(last.date)):
        raise InputError(f"{stored.name!r} has no run before that of {last.date}.")
    return [earlier[0], last]


def causes_of(metric: str, first: RunSnapshot, last: RunSnapshot) -> list[CauseRow]:
    """Why a metric of the last run has moved since the first."""
    if metric not in (known := [label_of(row) for row in last.metrics]):
        raise InputError(f"The run of {last.date} has no {metric}. {suggest(metric, known)}")
    return cause_rows([metric], first, last)
