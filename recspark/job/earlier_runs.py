"""Set the job's run beside the stored ones: volume checks, causes, and the gates on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import Row

from recspark.api.result import Result, judged
from recspark.checks.position_based import SUPPORT_CHECKS
from recspark.gates.base import FinishedRun, Gate
from recspark.gates.history import HistoryGate
from recspark.monitoring import volume_checks
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.snapshots import SETUP_CHECKS, RunSnapshot
from recspark.planner.spec import EvalSpec
from recspark.spark.sql import text
from recspark.spec.segments import ALL
from recspark.spec.tables import label_of
from recspark.store.logs import accepted_ids
from recspark.store.reader import RunReader
from recspark.store.snapshots import snapshot_of

_SPARE_RUNS = 4
"""Read beyond those that the gates want, since a few may not have passed."""


def monitored(result: Result, run: Row, spec: EvalSpec, stored: RunReader) -> Result:
    """The result with its volume checks, causes and gates. `run` is its row of `runs` to be."""
    tables = result._tables
    now = snapshot_of(run, tables.metrics, tables.checks)
    gates = [gate for gate in spec.gates if isinstance(gate, HistoryGate)]
    earlier = _read_earlier(stored, now, gates)
    if earlier:
        now = replace(now, checks=[*now.checks, *volume_checks.volume_rows(now, earlier)])
        metrics = [*map(label_of, tables.metrics[:1]), *(gate.metric for gate in gates)]
        causes = cause_rows(list(dict.fromkeys(metrics)), earlier[0], now)
        tables = replace(tables, checks=now.checks, causes=causes)
        result = replace(result, _tables=tables)
    return judged(result, spec, FinishedRun(tables, now, earlier))


def runs_to_read(gates: Iterable[Gate]) -> int:
    """How many earlier runs the checks and gates look at, unless too few of them passed."""
    wanted = (gate.runs_wanted for gate in gates if isinstance(gate, HistoryGate))
    return max([volume_checks.REFERENCE_RUNS, *wanted]) + _SPARE_RUNS


def _read_earlier(
    stored: RunReader, now: RunSnapshot, gates: Sequence[HistoryGate]
) -> list[RunSnapshot]:
    """The latest runs first, as far back as it takes to find the references."""
    count = runs_to_read(gates)

    def read(stored: RunReader) -> list[RunSnapshot] | None:
        runs = [run for run in reversed(stored.runs) if run.run_date < now.date][:count]
        earlier = _with_outcomes(stored, runs)
        if len(runs) == count and not _has_all_references(earlier, gates, now.own_models):
            return None
        return _with_values(stored, runs, earlier, gates, now.own_models)

    while (earlier := stored.read_consistently(read)) is None:
        count *= 4
        stored = stored.near(now.date, count)
    return earlier


def _with_outcomes(stored: RunReader, runs: Sequence[Row]) -> list[RunSnapshot]:
    """Load what tells whether each run is a reference, and all checks of the latest one."""
    if not runs:
        return []
    names = _listed([*SETUP_CHECKS, *volume_checks.NAMES, *volume_checks.COUNTS, *SUPPORT_CHECKS])
    checks = stored.checks(
        runs,
        f"substring_index(`check`, '[', 1) IN ({names}) OR severity = 'error' "
        f"OR run_id = {text(runs[0].run_id)}",
    )
    accepted = accepted_ids(stored.location, stored.name)
    return [
        replace(snapshot_of(run, (), checks[run.run_date]), accepted=run.run_id in accepted)
        for run in runs
    ]


def _has_all_references(
    earlier: Sequence[RunSnapshot], gates: Sequence[HistoryGate], models: Sequence[str]
) -> bool:
    """Whether runs older than these would add no reference, for a gate or a volume check."""
    for_volumes = (volume_checks.references(earlier, model) for model in models)
    return all(gate.has_all_references(earlier) for gate in gates) and all(
        len(found) == volume_checks.REFERENCE_RUNS or any(run.accepted for run in found)
        for found in for_volumes
    )


def _with_values(
    stored: RunReader,
    runs: Sequence[Row],
    earlier: Sequence[RunSnapshot],
    gates: Sequence[HistoryGate],
    models: Sequence[str],
) -> list[RunSnapshot]:
    """Load the references' values: all of them, or only the rows that a gate reads."""
    if not earlier:
        return []
    whole = [earlier[0]]
    for model in models:
        whole += volume_checks.references(earlier, model)
    in_part: list[RunSnapshot] = []
    conditions = []
    for gate in gates:
        if gate.reads_whole_runs:
            whole += gate.references(earlier)
        else:
            in_part += gate.references(earlier)
            conditions.append(
                f"model = {text(gate.model)} AND segment IN ({_listed([ALL, *gate.segments])}) "
                f"AND concat_ws('@', metric, k) = {text(gate.metric)}"
            )
    conditions.append(f"run_id IN ({_listed(str(run.run_id) for run in whole)})")
    days = {run.date for run in (*whole, *in_part)}
    values = stored.values([run for run in runs if run.run_date in days], " OR ".join(conditions))
    return [replace(run, metrics=values[run.date]) for run in earlier]


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(text, dict.fromkeys(values)))
