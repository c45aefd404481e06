"""Turn stored runs into `RunSnapshot`s, and warn where a series of them could mislead."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

from pyspark.sql import Row

from recspark.monitoring import references
from recspark.monitoring.snapshots import SETUP_CHECKS, RunSnapshot, differences, redefined
from recspark.spark.sql import text
from recspark.spec.tables import CheckRow, MetricRow, Outcome
from recspark.store.reader import RunReader

HELD_BACK = "HeldBack"
"""In `failed_runs`, the error of an attempt that failed against the run that it would replace."""


def permit_to_replace(run: Row) -> str:
    """The id in `accepted_runs` that lets a rerun replace this run without being compared to it."""
    return f"after {run.run_id}"


def snapshot_of(run: Row, metrics: Sequence[MetricRow], checks: Sequence[CheckRow]) -> RunSnapshot:
    """The snapshot of a row of `runs`, which need not be stored yet."""
    return RunSnapshot(
        date=run.run_date,
        config=json.loads(run.config),
        conventions=json.loads(run.conventions),
        metrics=metrics,
        checks=checks,
        inputs=json.loads(run.inputs),
        run_id=run.asDict().get("run_id"),
        gates=outcomes_of(run),
        version=run.recspark_version,
    )


def outcomes_of(run: Row) -> list[Outcome]:
    """The outcomes of a stored run's gates. Fields that earlier releases lacked are filled in."""
    settings = iter(json.loads(run.config).get("gates", ()))
    outcomes = []
    for stored in json.loads(run.gates):
        gate: dict[str, Any] = next(settings, {})
        named = {key: gate.get(key) for key in ("kind", "model", "metric")}
        outcome = Outcome(**(named | stored))
        if outcome.evidence == "There is no earlier run.":
            outcome = outcome._replace(verdict="inconclusive", only_warns=True, compared=False)
        outcomes.append(outcome)
    return outcomes


def full_snapshots(stored: RunReader, runs: Sequence[Row]) -> list[RunSnapshot]:
    """Snapshots of runs with all their metric and check rows."""
    metrics, checks = stored.values(runs), stored.checks(runs)
    return [snapshot_of(run, metrics[run.run_date], checks[run.run_date]) for run in runs]


def slim_snapshots(
    stored: RunReader, runs: Sequence[Row], metrics: Mapping[date, Sequence[MetricRow]]
) -> list[RunSnapshot]:
    """Snapshots with the given metric rows, and only the checks that tell a run's setup."""
    names = ", ".join(map(text, SETUP_CHECKS))
    checks = stored.checks(runs, f"substring_index(`check`, '[', 1) IN ({names})")
    return [snapshot_of(run, metrics.get(run.run_date, ()), checks[run.run_date]) for run in runs]


def comparability_warnings(
    snapshots: Sequence[RunSnapshot], metrics: Sequence[str]
) -> Iterator[str]:
    """A warning for each run that is not comparable with the one before it in these metrics."""
    for old, new in pairwise(snapshots):
        if found := differences(old, new, metrics):
            yield _do_not_compare(old, new, found)


def upgrade_warnings(runs: Sequence[Row]) -> dict[date, str]:
    """By date, a warning for each run whose metrics changed their meaning with an upgrade."""
    warnings = {}
    for old_run, new_run in pairwise(runs):
        if old_run.recspark_version != new_run.recspark_version:
            old = snapshot_of(old_run, metrics=(), checks=())
            new = snapshot_of(new_run, metrics=(), checks=())
            if changes := redefined(old, new, new.config.get("metrics", ())):
                warnings[new.date] = _do_not_compare(old, new, changes)
    return warnings


def _do_not_compare(old: RunSnapshot, new: RunSnapshot, reasons: Sequence[str]) -> str:
    return f"The runs of {old.date} and {new.date} do not compare, since {'; '.join(reasons)}."


def stale_verdict_warnings(runs: Sequence[Row]) -> dict[date, str]:
    """By date, a warning for each run whose gates read an earlier run that was replaced later."""
    return {
        new.run_date: stale_verdict_warning(old.run_date, new)
        for old, new in pairwise(runs)
        if "started_at" in new and old.finished_at > new.started_at and reads_earlier(new)
    }


def reads_earlier(run: Row) -> bool:
    """Whether a run had a gate that reads the runs before it."""
    return any(
        gate["kind"] in references.HISTORY_GATES for gate in json.loads(run.config).get("gates", ())
    )


def stale_verdict_warning(day: date, later: Row) -> str:
    """The warning that the verdict of `later` is stale, because the run of `day` was replaced."""
    return (
        f"The verdict of {later.run_date}, {later.verdict}, rests on a replaced run: that of {day} "
        f"was stored after it. Run {later.run_date} again."
    )
