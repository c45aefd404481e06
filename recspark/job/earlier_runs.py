"""Set the job's run beside the stored ones: losses, causes, and the gates that read them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import Row

from recspark.api.result import Result, judged
from recspark.gates import history_gates
from recspark.gates.history_gates import Earlier
from recspark.gates.settings import Gate, NoDrop, OverNights, UsualRange
from recspark.job.config import Config
from recspark.monitoring import volume_checks
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.snapshots import SETUP_CHECKS, RunSnapshot
from recspark.spark.frames import small_frame
from recspark.spark.sql import text
from recspark.spec.segments import ALL
from recspark.spec.tables import CHECKS_SCHEMA, label_of
from recspark.store.acceptances import accepted_ids
from recspark.store.reader import Stored
from recspark.store.snapshots import snapshot_of

_SPARE_NIGHTS = 4
"""Read beyond those that the gates want, since a few may not have passed."""


def monitored(result: Result, run: Row, config: Config, stored: Stored) -> Result:
    """The result, judged. `run` is the row that it will have in `runs`."""
    tables, now = result._tables, snapshot_of(run, result._tables.metrics, result._tables.checks)
    nights = _earlier(stored, config, now.own_models)
    if nights:
        now = replace(now, checks=[*now.checks, *volume_checks.loss_rows(now, nights)])
        gated = [gate.metric for gate in config.gates if isinstance(gate, OverNights)]
        metrics = list(dict.fromkeys([*map(label_of, tables.metrics[:1]), *gated]))
        tables = replace(tables, checks=now.checks, causes=cause_rows(metrics, nights[0], now))
        checks = small_frame(result.checks.sparkSession, now.checks, CHECKS_SCHEMA)
        result = replace(result, checks=checks, _tables=tables)

    def earlier(gate: Gate) -> Sequence[Earlier]:
        if not isinstance(gate, OverNights):
            return ()
        references = history_gates.references(gate, nights)
        return [Earlier.for_gate(gate, night, now) for night in references]

    return judged(result, config.gates, config.fail_on, earlier, now.date)


def nights_read(config: Config) -> int:
    """How many earlier runs the checks and gates look at, unless too few of them passed."""
    wanted = (history_gates.runs_wanted(g) for g in config.gates if isinstance(g, OverNights))
    return max([volume_checks.NIGHTS, *wanted]) + _SPARE_NIGHTS


def _earlier(stored: Stored, config: Config, models: Sequence[str]) -> list[RunSnapshot]:
    """The latest runs first, as far back as it takes to find the references."""
    count = nights_read(config)

    def read(stored: Stored) -> list[RunSnapshot] | None:
        runs = [run for run in reversed(stored.runs) if run.run_date < config.run_date][:count]
        nights = _with_outcomes(stored, runs)
        if len(runs) == count and not _are_enough(nights, config, models):
            return None
        return _with_values(stored, runs, nights, config, models)

    while (nights := stored.whole(read)) is None:
        count *= 4
        stored = stored.near(config.run_date, count)
    return nights


def _with_outcomes(stored: Stored, runs: Sequence[Row]) -> list[RunSnapshot]:
    """With what tells whether a run is a reference. The latest has all its checks, for `causes`."""
    if not runs:
        return []
    names = _listed([*SETUP_CHECKS, *volume_checks.NAMES, *volume_checks.COUNTS])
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


def _are_enough(nights: Sequence[RunSnapshot], config: Config, models: Sequence[str]) -> bool:
    """Whether older runs than these would add no reference."""
    for gate in config.gates:
        if isinstance(gate, OverNights):
            found = history_gates.references(gate, nights)
            is_closed = isinstance(gate, NoDrop) and any(night.accepted for night in found)
            if len(found) < history_gates.runs_wanted(gate) and not is_closed:
                return False
    for_losses = (volume_checks.references(nights, model) for model in models)
    return all(
        len(found) == volume_checks.NIGHTS or any(night.accepted for night in found)
        for found in for_losses
    )


def _with_values(
    stored: Stored,
    runs: Sequence[Row],
    nights: Sequence[RunSnapshot],
    config: Config,
    models: Sequence[str],
) -> list[RunSnapshot]:
    """With the references' values. Those that only `usual_range` reads have only its rows."""
    whole = [*nights[:1], *(n for model in models for n in volume_checks.references(nights, model))]
    in_part: list[RunSnapshot] = []
    conditions = []
    for gate in config.gates:
        if isinstance(gate, NoDrop):
            whole += history_gates.references(gate, nights)
        elif isinstance(gate, UsualRange):
            in_part += history_gates.references(gate, nights)
            conditions.append(
                f"model = {text(gate.model)} AND segment IN ({_listed([ALL, *gate.segments])}) "
                f"AND concat_ws('@', metric, k) = {text(gate.metric)}"
            )
    conditions.append(f"run_id IN ({_listed(str(night.run_id) for night in whole)})")
    days = {night.date for night in (*whole, *in_part)}
    values = stored.values([run for run in runs if run.run_date in days], " OR ".join(conditions))
    return [replace(night, metrics=values[night.date]) for night in nights]


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(text, dict.fromkeys(values)))
