"""The batch job: read what a config names, evaluate it, and store the result."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import Row, SparkSession

from recspark.api.repeats import Repeats
from recspark.api.result import Result, evaluated, judged
from recspark.io.opening.parquet import NANOS_AS_LONG
from recspark.io.opening.tables import TableOpener
from recspark.job.config import Config
from recspark.job.earlier_runs import monitored, runs_to_read
from recspark.job.failures import errors_of, mark_reports, message_of, on_failure
from recspark.job.past_nights import refuse_moved_inputs
from recspark.job.tracking import log_run, require_mlflow
from recspark.planner.plan import plan_runs
from recspark.report import Report
from recspark.report.history import TREND_RUNS, stored_report
from recspark.report.items import reported_items
from recspark.spark.errors import explaining_lost_files
from recspark.spark.settings import restoring_setting
from recspark.spec.errors import SetupError
from recspark.spec.tables import Outcome, Verdict, verdict_of
from recspark.splits.info import times_read
from recspark.store.location import Location
from recspark.store.logs import (
    NO_RESULT,
    create_failures,
    record_failure,
    record_problems,
    record_start,
)
from recspark.store.reader import RunReader
from recspark.store.retention import expire_per_user
from recspark.store.snapshots import HELD_BACK, reads_earlier, stale_verdict_warning
from recspark.store.tables import RunKey, unwritten_row
from recspark.store.writer import ReplacedWarning, check_output


@dataclass(frozen=True)
class Finished:
    """A run, its gates' outcomes, and the paths of its reports."""

    outcome: Result | Repeats
    gates: list[Outcome]
    reports: list[str]
    replaced: str | None
    """What to say if another writer's run has taken its place."""
    outdates: str | None = None
    """What to say of the stored run of this date: that it stays, or that later runs rest on it."""
    problems: Sequence[str] = ()
    """What went wrong after the run was stored."""

    @property
    def verdict(self) -> Verdict | None:
        """That of the gates."""
        return verdict_of(self.gates)


def run_job(spark: SparkSession, config: Config, announce: Callable[[str], None]) -> Finished:
    """Run a config, announcing each stage. An attempt that stores no run leaves its error."""
    location = Location.of(spark, config.output.path, config.output.schema_name)
    key = RunKey.parse(config.name, config.run_date)
    mark_failed = partial(mark_reports, config.report, key.name, key.run_date)
    with on_failure(mark_failed):
        location.refuse_unshared()  # Apart, since a failure's record is also a table there.
    with (
        restoring_setting(spark, NANOS_AS_LONG),
        on_failure(
            mark_failed,
            lambda error: record_failure(location, key, type(error).__name__, message_of(error)),
        ),
        explaining_lost_files(),
    ):
        earlier = max(
            runs_to_read(config.gates), TREND_RUNS if config.report or config.mlflow else 0
        )
        stored = RunReader(location, config.name).near(key.run_date, earlier)
        finished, report = _store(stored, key, config, announce)
    reports: list[str] = []
    steps: list[Callable[[], object]] = []
    if report and isinstance(finished.outcome, Result) and not finished.replaced:
        announce("Writing the report")
        steps += [partial(lambda path: reports.append(report.save(path)), p) for p in config.report]
        if config.mlflow and report.run_id:
            steps.append(partial(log_run, config.mlflow, report, finished.outcome.verdicts))
    if isinstance(finished.outcome, Result) and finished.outcome._tables.causes:
        steps.append(partial(create_failures, location))
    if (days := config.output.per_user_days) is not None:
        steps.append(partial(expire_per_user, location, key, days))
    if problems := list(errors_of(steps)):
        problems += list(errors_of([partial(record_problems, location, key, problems)]))
    return replace(finished, reports=reports, problems=problems)


def _store(
    stored: RunReader, key: RunKey, config: Config, announce: Callable[[str], None]
) -> tuple[Finished, Report | None]:
    """No table of results is written to unless all inputs are sound."""
    if config.mlflow:
        require_mlflow()
    announce("Reading the inputs")
    output, location = config.output, stored.location
    check_output(location)
    location.refuse_long_name(config.name)
    # If the driver is killed from here on, neither a report nor `status` shows an earlier pass.
    record_start(location, key, config.attempt)
    mark_reports(config.report, key.name, key.run_date, SetupError(NO_RESULT))
    spec, opener = config.spec, TableOpener(config.column_names, location.spark)
    plans = plan_runs(spec, opener)
    for label in plans if spec.is_repeated else ():
        location.refuse_long_name(f"{config.name}[{label}]")
    if span := times_read(next(iter(plans.values())).passes.data.inputs.split):
        announce(span.rstrip("."))

    with ExitStack() as held:
        results, is_held_back = {}, False
        for label, plan in plans.items():
            repeat = f" (repeat {label})" if spec.is_repeated else ""
            announce(f"Evaluating {', '.join(plan.passes.plans)}{repeat}")
            evaluation = evaluated(plan, opener, hold_rows=output.per_user)
            result = _with_config(held.enter_context(evaluation), config)
            if spec.is_repeated:
                results[label] = judged(result, spec)
            else:
                row = unwritten_row(key, result._run)
                results[label], is_held_back = monitored(result, row, spec, stored)

        refuse_moved_inputs(config, stored, list(results.values()))
        outcome = Repeats.of(results) if spec.is_repeated else next(iter(results.values()))
        report = None
        if isinstance(outcome, Result) and (config.report or config.mlflow):
            # Before the write, after which Delta would have to read its logs anew.
            row = unwritten_row(key, outcome._run)
            report = stored.read_consistently(
                partial(stored_report, run=row, tables=outcome._tables)
            )
        if isinstance(outcome, Result) and is_held_back:
            return _hold_back(outcome, location, key), report
        announce(f"Writing Delta tables to {output.path or output.schema_name}")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReplacedWarning)
            run_id = outcome.write(
                output.path,
                schema=output.schema_name,
                name=key.name,
                run_date=key.run_date,
                per_user=output.per_user,
            )
    replaced = next((str(w.message) for w in caught if w.category is ReplacedWarning), None)
    if isinstance(outcome, Repeats):
        return Finished(outcome, outcome._gates, [], replaced), None
    later = next((run for run in stored.runs if run.run_date > key.run_date), None)
    outdates = (
        stale_verdict_warning(key.run_date, later) if later and reads_earlier(later) else None
    )
    finished = Finished(outcome, outcome.gates, [], replaced, outdates)
    items = reported_items(stored.per_item(run_id)) if report and config.per_item else []
    return finished, report and replace(report, run_id=run_id, items=items)


def _hold_back(result: Result, location: Location, key: RunKey) -> Finished:
    """Leave the stored run in place, and record the attempt so that `status` does not pass."""
    message = (
        f"This run is not stored, since it is worse than the good run of {key.run_date} that it "
        "would replace. To replace that all the same, accept the date and then run it again: "
        f"recspark accept your-config.yaml --date {key.run_date}"
    )
    record_failure(location, key, HELD_BACK, message)
    return Finished(result, result.gates, [], None, message)


def stored_run(spark: SparkSession, config: Config) -> Row | None:
    """The run that the config would replace, unless it has an error that a rerun may mend."""
    location = Location.of(spark, config.output.path, config.output.schema_name)
    check_output(location)
    stored = RunReader(location, config.name)
    run = stored.of_day(config.run_date)
    has_error = run and stored.checks([run], "severity = 'error'")[run.run_date]
    return None if has_error else run


def _with_config(result: Result, config: Config) -> Result:
    """The result with the config in its row of `runs`, beside what only the run could find out."""
    resolved = ("baseline_models", "split_used", "validation_seen", "sample", "examination_used")
    found = {key: value for key, value in result._run.config.items() if key in resolved}
    settings = config.for_storage() | found
    return replace(result, _run=replace(result._run, config=settings))
