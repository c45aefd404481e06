"""Stored runs as `RunSnapshot`s, and what a reader must know of a series of them."""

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
from recspark.store.reader import Stored


def snapshot_of(run: Row, metrics: Sequence[MetricRow], checks: Sequence[CheckRow]) -> RunSnapshot:
    """From a row of `runs`, which need not be stored yet."""
    config, conventions, inputs = map(json.loads, (run.config, run.conventions, run.inputs))
    return RunSnapshot(
        run.run_date,
        config,
        conventions,
        metrics,
        checks,
        inputs,
        run_id=run.asDict().get("run_id"),
        gates=outcomes_of(run),
        version=run.recspark_version,
    )


def outcomes_of(run: Row) -> list[Outcome]:
    """A stored run's gates, with what the release that stored them did not yet note."""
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


def full_snapshots(stored: Stored, runs: Sequence[Row]) -> list[RunSnapshot]:
    """With all their values and checks."""
    metrics, checks = stored.values(runs), stored.checks(runs)
    return [snapshot_of(run, metrics[run.run_date], checks[run.run_date]) for run in runs]


def slim_snapshots(
    stored: Stored, runs: Sequence[Row], metrics: Mapping[date, Sequence[MetricRow]]
) -> list[RunSnapshot]:
    """With the given values, and the checks that tell whether two runs compare."""
    names = ", ".join(map(text, SETUP_CHECKS))
    checks = stored.checks(runs, f"substring_index(`check`, '[', 1) IN ({names})")
    return [snapshot_of(run, metrics.get(run.run_date, ()), checks[run.run_date]) for run in runs]


def comparability_warnings(
    snapshots: Sequence[RunSnapshot], metrics: Sequence[str]
) -> Iterator[str]:
    """A sentence for each run that does not compare with the one before it, in some metrics."""
    for old, new in pairwise(snapshots):
        if found := differences(old, new, metrics):
            yield _do_not_compare(old, new, found)


def upgrade_warnings(runs: Sequence[Row]) -> dict[date, str]:
    """By its date, a sentence for each run whose metrics an upgrade has given another meaning."""
    found = {}
    for pair in pairwise(runs):
        if pair[0].recspark_version != pair[1].recspark_version:
            old, new = (snapshot_of(run, (), ()) for run in pair)
            if changes := redefined(old, new, new.config.get("metrics", ())):
                found[new.date] = _do_not_compare(old, new, changes)
    return found


def _do_not_compare(old: RunSnapshot, new: RunSnapshot, reasons: Sequence[str]) -> str:
    return f"The runs of {old.date} and {new.date} do not compare, since {'; '.join(reasons)}."


def stale_verdict_warnings(runs: Sequence[Row]) -> dict[date, str]:
    """By its date, a sentence for each run whose gates read a run that has since changed."""
    return {
        new.run_date: replaced_under(old.run_date, new)
        for old, new in pairwise(runs)
        if "started_at" in new and old.finished_at > new.started_at and reads_earlier(new)
    }


def reads_earlier(run: Row) -> bool:
    """Whether a run had a gate that reads the runs before it."""
    return any(gate["kind"] in references.GATES for gate in json.loads(run.config).get("gates", ()))


def replaced_under(day: date, later: Row) -> str:
    """What to say of a run, once the one before it is another."""
    return (
        f"The verdict of {later.run_date}, {later.verdict}, rests on a replaced run: that of {day} "
        f"was stored after it. Run {later.run_date} again."
    )
