"""Set the job's run beside the stored ones: volume checks, causes, and the gates on them.

The job reads its latest runs, and the few older ones that its references rest on. Each run
notes those in its stored config, so the read does not grow with the years, and a slow decline
cannot take the reference with it.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from pyspark.sql import Row

from recspark.api.result import Result, judged
from recspark.gates.base import FinishedRun, Gate
from recspark.gates.history import HistoryGate
from recspark.gates.thresholds import OVERALL
from recspark.gates.verdict import judge
from recspark.monitoring import volume_checks
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.references import RECENT_RUNS, is_good, split_off_replaced, stops
from recspark.monitoring.snapshots import SETUP_CHECKS, RunSnapshot, differences
from recspark.monitoring.variation import WEEK
from recspark.off_policy.position_checks import SUPPORT_CHECKS
from recspark.planner.spec import EvalSpec
from recspark.spark.sql import text
from recspark.spec.segments import ALL
from recspark.spec.tables import MetricRow, Tables, label_of
from recspark.store.logs import accepted_ids
from recspark.store.reader import RunReader
from recspark.store.snapshots import permit_to_replace, snapshot_of

REFERENCE_DATES = "reference_dates"
"""The key, in a stored config, of the earlier runs that later runs must still read."""
BEST_REPLACED = "best_replaced"
"""The key of the best gated values among the runs of its date that a run has replaced."""

_RUNS_WITHOUT_NOTES = 180
"""How many runs are read, once, of a history in which no run has noted its reference dates."""


class Monitored(NamedTuple):
    """A judged run, and whether it must leave the stored run of its date in place."""

    result: Result
    is_held_back: bool


def monitored(result: Result, run: Row, spec: EvalSpec, stored: RunReader) -> Monitored:
    """The result with its volume checks, causes and gates. `run` is its row of `runs` to be."""
    now = snapshot_of(run, result._tables.metrics, result._tables.checks)
    earlier = _read_earlier(stored, now, spec.gates)
    finished = beside_earlier(result._tables, now, earlier)
    tables = finished.tables
    before, replaced = split_off_replaced(earlier, now.date)
    if before:
        gated = (gate.metric for gate in spec.gates if isinstance(gate, HistoryGate))
        metrics = list(dict.fromkeys([*map(label_of, tables.metrics[:1]), *gated]))
        causes = cause_rows(metrics, before[0], replace(now, checks=tables.checks))
        tables = replace(tables, causes=causes)
    config = {**result._run.config, **notes_for_later(now, earlier, spec.gates)}
    result = replace(result, _tables=tables, _run=replace(result._run, config=config))
    is_held_back = bool(replaced) and must_keep_stored_run(now, earlier, spec.gates)
    return Monitored(judged(result, spec, finished), is_held_back)


def beside_earlier(tables: Tables, now: RunSnapshot, earlier: Sequence[RunSnapshot]) -> FinishedRun:
    """What the gates judge: the run with its volume checks, and the earlier runs."""
    checks = [*now.checks, *volume_checks.volume_rows(now, earlier)]
    return FinishedRun(replace(tables, checks=checks), replace(now, checks=checks), earlier)


def notes_for_later(
    now: RunSnapshot, earlier: Sequence[RunSnapshot], gates: Iterable[Gate]
) -> dict[str, Any]:
    """What a run adds to its stored config, so that later runs find the same reference."""
    on_metrics = [gate for gate in gates if isinstance(gate, HistoryGate)]
    before, replaced = split_off_replaced(earlier, now.date)
    dates = volume_checks.dates_to_keep(now, before)
    dates = dates.union(*(gate.dates_to_keep(before) for gate in on_metrics))
    best = [
        list(old)
        for run in replaced
        for gate in on_metrics
        if is_good(run, gate.model) and not differences(run, now, [gate.metric], gate.view_read)
        if (old := gate.rows_in(run.metrics).get(OVERALL)) and old.value is not None
        if (new := gate.rows_in(now.metrics).get(OVERALL)) and new.value is not None
        if gate.direction * (old.value - new.value) > 0
    ]
    notes: dict[str, Any] = {REFERENCE_DATES: sorted(map(str, dates))} if dates else {}
    return notes | ({BEST_REPLACED: best} if best else {})


def must_keep_stored_run(
    now: RunSnapshot, earlier: Sequence[RunSnapshot], gates: Sequence[Gate]
) -> bool:
    """Whether a rerun fails against the run that it would replace, or would leave no good run."""
    before, replaced = split_off_replaced(earlier, now.date)
    tables = Tables(now.metrics, now.checks)
    against_stored = beside_earlier(tables, now, replaced)
    # Paired gates do not decide which runs are good, and so need no comparisons.
    alone = [gate for gate in gates if len(gate.models) == 1]
    outcomes = [judge(gate, against_stored) for gate in alone]
    for gate, found in zip(alone, outcomes, strict=True):
        if not gate.reads_earlier_runs or not is_good(replaced[0], gate.model):
            continue
        if stops(found) and found.value is not None:
            return True
        is_last_good = not any(is_good(run, gate.model) for run in before)
        if is_last_good and not is_good(replace(now, gates=outcomes), gate.model):
            return True
    return False


def runs_to_read(gates: Iterable[Gate]) -> int:
    """How many of the latest runs the checks and gates look at."""
    return max([RECENT_RUNS, *(gate.stretch for gate in gates if isinstance(gate, HistoryGate))])


def noted_dates(configs: Sequence[Any]) -> set[date]:
    """The older runs to read, from the stored configs of the recent ones, with the latest first.

    A week's notes are taken together, so that a night with a gate switched off loses nothing.
    """
    notes = [config[REFERENCE_DATES] for config in configs if REFERENCE_DATES in config]
    return {date.fromisoformat(day) for note in notes[:WEEK] for day in note}


def _read_earlier(stored: RunReader, now: RunSnapshot, gates: Sequence[Gate]) -> list[RunSnapshot]:
    """The latest first, starting with the run of the same date if this one would replace it."""
    if not any(run.run_date <= now.date for run in stored.runs):
        return []
    accepted = accepted_ids(stored.location, stored.name)

    def read(stored: RunReader) -> list[RunSnapshot]:
        return _snapshots(stored, _chosen_runs(stored, now.date, gates, accepted), now, gates)

    earlier = read(stored)
    # A run's rows are deleted only once it is replaced. If all have theirs, none was meanwhile.
    if not all(run.metrics and run.checks for run in earlier):
        earlier = replace(stored).read_consistently(read)
    return [
        replace(run, accepted=True) if run.run_id in accepted else _at_its_best(run, now.date)
        for run in earlier
    ]


def _chosen_runs(
    stored: RunReader, day: date, gates: Sequence[Gate], accepted: set[str]
) -> list[Row]:
    def latest(stored: RunReader) -> list[Row]:
        return [run for run in reversed(stored.runs) if run.run_date < day]

    runs, count = latest(stored), runs_to_read(gates)
    noted = noted_dates([json.loads(run.config) for run in runs[:count]])
    if len(runs) >= count and not noted:
        count = max(count, _RUNS_WITHOUT_NOTES)
        runs = latest(stored.near(day, count))
    # Run ids start with their time. An old run may have been accepted only today.
    last_accepted = max((each for each in accepted if each[:1].isdigit()), default=None)
    older = noted - {run.run_date for run in runs}
    is_listed = last_accepted is None or any(run.run_id == last_accepted for run in stored.runs)
    if len(runs) >= count and (older or not is_listed):
        oldest = runs[-1].run_date
        runs += [run for run in stored.some(older, last_accepted) if run.run_date < oldest]
    chosen = [
        run
        for place, run in enumerate(runs)
        if place < count or run.run_date in noted or run.run_id == last_accepted
    ]
    replaced = [run for run in stored.runs if run.run_date == day]
    is_compared = any(gate.reads_earlier_runs for gate in gates)
    return [r for r in replaced if is_compared and permit_to_replace(r) not in accepted] + chosen


def _snapshots(
    stored: RunReader, runs: Sequence[Row], now: RunSnapshot, gates: Sequence[Gate]
) -> list[RunSnapshot]:
    """The runs with the rows that gates and volume checks read, and the last one with all."""
    last = [run.run_id for run in runs if run.run_date < now.date][:1]
    is_whole = f"run_id = {text(last[0])}" if last else "false"
    names = _listed([*SETUP_CHECKS, *volume_checks.COUNTS, *SUPPORT_CHECKS])
    checks = stored.checks(
        runs, f"substring_index(`check`, '[', 1) IN ({names}) OR severity = 'error' OR {is_whole}"
    )
    # The volume checks count each segment value's users in any one metric.
    counted = [groups[OVERALL] for groups in now.largest_rows.values() if OVERALL in groups]
    wanted = [f"segment = {text(ALL)}", is_whole]
    if counted:
        wanted.append(
            f"model IN ({_listed(now.own_models)}) AND view = 'macro' "
            f"AND concat_ws('@', metric, k) IN ({_listed(map(label_of, counted))})"
        )
    wanted += [
        f"model = {text(gate.model)} AND segment IN ({_listed(gate.segments)}) "
        f"AND concat_ws('@', metric, k) = {text(gate.metric)}"
        for gate in gates
        if isinstance(gate, HistoryGate) and gate.segments
    ]
    values = stored.values(runs, " OR ".join(wanted))
    return [snapshot_of(run, values[run.run_date], checks[run.run_date]) for run in runs]


def _at_its_best(run: RunSnapshot, day: date) -> RunSnapshot:
    """The run to be replaced, with the best values of its date, so that reruns' drops add up."""
    if run.date != day:
        return run
    best = [MetricRow(*cells) for cells in run.config.get(BEST_REPLACED, ())]

    def named(row: MetricRow) -> tuple[str, ...]:
        return row.model, row.segment, row.segment_value, label_of(row), row.view

    rows = {named(row): row for row in (*run.metrics, *best)}
    return replace(run, metrics=list(rows.values()))


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(text, dict.fromkeys(values)))
