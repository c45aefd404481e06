"""The batch job: read what a config names, evaluate it, and store the result."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import Row, SparkSession

from recspark.api.evaluate import evaluation
from recspark.api.examination import read_examination
from recspark.api.repeats import Repeats
from recspark.api.result import Result, judged
from recspark.cli.config.models import BaselineSettings, ChannelInputs, FactorInputs, PolicyInput
from recspark.io.parquet import NANOS_AS_LONG
from recspark.io.reader import Opened, open_input
from recspark.io.sources import Source
from recspark.job.config import Config
from recspark.job.earlier_runs import monitored, nights_read
from recspark.job.failures import errors_of, mark_reports, message_of, on_failure
from recspark.job.tracking import log_run, require_mlflow
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model
from recspark.models.factors.model import FactorModel
from recspark.models.inputs import Inputs
from recspark.models.lists.model import ListModel
from recspark.models.policies.model import PolicyModel
from recspark.planner.assembly import assemble
from recspark.planner.repeats import in_repeat
from recspark.report import Report
from recspark.report.history import TREND_RUNS, stored_report
from recspark.report.items import reported_items
from recspark.spark.redaction import hide_secrets
from recspark.spark.settings import restored
from recspark.spec.errors import SetupError
from recspark.spec.tables import Outcome, Verdict, verdict_of
from recspark.splits.configured import open_splits
from recspark.splits.notes import split_note, times_read
from recspark.store.failures import NO_RESULT, create_failures, record_failure, record_start
from recspark.store.location import Location
from recspark.store.reader import Stored
from recspark.store.retention import expire_per_user
from recspark.store.snapshots import reads_earlier, replaced_under
from recspark.store.tables import RunKey, unwritten_row
from recspark.store.writer import ReplacedWarning, check_output


@dataclass(frozen=True)
class Finished:
    """A stored run, its gates' outcomes, and the paths of its reports."""

    outcome: Result | Repeats
    gates: list[Outcome]
    reports: list[str]
    replaced: str | None
    """What to say if another writer's run has taken its place."""
    outdates: str | None = None
    """What to say if a later run's verdict rests on the run that this one replaces."""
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
    with (
        restored(spark, NANOS_AS_LONG),
        on_failure(
            partial(mark_reports, config.report, key.name, key.run_date),
            lambda error: record_failure(location, key, type(error).__name__, message_of(error)),
        ),
    ):
        earlier = max(nights_read(config), TREND_RUNS if config.report or config.mlflow else 0)
        stored = Stored(location, config.name).near(key.run_date, earlier)
        finished, report = _store(stored, key, config, announce)
    reports: list[str] = []
    steps: list[Callable[[], object]] = []
    if report and not finished.replaced:
        announce("Writing the report")
        steps += [partial(lambda path: reports.append(report.save(path)), p) for p in config.report]
        steps += [partial(log_run, config.mlflow, report)] if config.mlflow else []
    if isinstance(finished.outcome, Result) and finished.outcome._tables.causes:
        steps.append(partial(create_failures, location))
    if (days := config.output.per_user_days) is not None:
        steps.append(partial(expire_per_user, location, key, days))
    problems = list(errors_of(steps))
    return replace(finished, reports=reports, problems=problems)


def _store(
    stored: Stored, key: RunKey, config: Config, announce: Callable[[str], None]
) -> tuple[Finished, Report | None]:
    """No table of results is written to unless all inputs are sound."""
    if config.mlflow:
        require_mlflow()
    announce("Reading the inputs")
    output, location = config.output, stored.location
    check_output(location)
    location.refuse_long_name(config.name)
    # If the driver is killed from here on, neither a report nor `status` shows an earlier pass.
    record_start(location, key)
    mark_reports(config.report, key.name, key.run_date, SetupError(NO_RESULT))
    versions: dict[str, Any] = {}
    each, spec = _read(location.spark, config, versions)
    for label in each if config.repeated else ():
        location.refuse_long_name(f"{config.name}[{label}]")
    if span := times_read(split_note(next(iter(each.values())).truth.frame)):
        announce(span.rstrip("."))
    funnel = config.funnel.built if config.funnel else None

    with ExitStack() as held:
        results = {}
        for label, inputs in each.items():
            repeat = f" (repeat {label})" if config.repeated else ""
            announce(f"Evaluating {', '.join(inputs.models)}{repeat}")
            asked = inputs, spec, config.groups, funnel
            run = evaluation(
                *asked, pairs=config.pairs, method=config.compare.built, hold_rows=output.per_user
            )
            result = _described(held.enter_context(run), config, versions)
            results[label] = (
                judged(result, config.gates, config.fail_on)
                if config.repeated
                else monitored(result, unwritten_row(key, result._run), config, stored)
            )

        announce(f"Writing Delta tables to {output.path or output.schema_name}")
        outcome = Repeats.of(results) if config.repeated else next(iter(results.values()))
        report = None
        if isinstance(outcome, Result) and (config.report or config.mlflow):
            # Before the write, after which Delta would have to read its logs anew.
            row = unwritten_row(key, outcome._run)
            report = stored.whole(partial(stored_report, run=row, tables=outcome._tables))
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
    outdates = replaced_under(key.run_date, later) if later and reads_earlier(later) else None
    finished = Finished(outcome, outcome.gates, [], replaced, outdates)
    items = reported_items(stored.per_item(run_id)) if report and config.per_item else []
    return finished, report and replace(report, run_id=run_id, items=items)


def stored_run(spark: SparkSession, config: Config) -> Row | None:
    """The complete run that the config would replace, if there is one."""
    location = Location.of(spark, config.output.path, config.output.schema_name)
    check_output(location)
    return Stored(location, config.name).of_day(config.run_date)


def _described(result: Result, config: Config, versions: dict[str, Any]) -> Result:
    """The result with what the job adds to its row of `runs`."""
    resolved = ("baseline_models", "split_used", "validation_seen")
    found = {key: result._run.config[key] for key in resolved}
    settings = config.for_storage() | found
    return replace(result, _run=replace(result._run, config=settings, inputs=versions))


def _read(
    spark: SparkSession, config: Config, versions: dict[str, Any]
) -> tuple[dict[str, Inputs], MetricSpec]:
    """The inputs of each repeat, and the request. `versions` gains what each input was."""
    shared: dict[str, Source] = {}
    known: dict[str, Opened] = {}
    parts: dict[str, dict[str, Source]] = {"": {}}
    for key, given_as in config.inputs.items():
        columns, place = given_as.columns_over(config.columns), given_as.table or given_as.path
        if key == "interactions" and (how := config.split):
            opened, splits = open_splits(spark, how, given_as, columns)
            place = (how.store.table or how.store.path) if how.store else place
            events = replace(opened.source, label=hide_secrets(opened.source.label))
            parts = {
                label: {
                    "truth": events.having(getattr(split, how.evaluate_on)),
                    "train": events.having(split.train),
                }
                for label, split in splits.items()
            }
            for label, split in splits.items():
                if how.evaluate_on == "test" and split.validation is not None:
                    parts[label]["validation"] = events.having(split.validation)
        else:
            # Models that differ only in their scores share one table, and so one scan.
            same = (
                given_as.model_dump_json(exclude={"scores"}) if key.startswith("models.") else key
            )
            if same not in known:
                known[same] = open_input(
                    spark, given_as, key, columns, may_be_empty=key == "blocked"
                )
            opened = known[same]
            shared[key] = replace(opened.source, label=hide_secrets(f"{key} ({place})"))
        versions[key] = {"source": place, "version": opened.version}
    if config.repeats:
        parts = dict.fromkeys(config.repeats, *parts.values())

    given, each, spec = _models(config, shared), {}, config.spec
    if "examination" in shared:
        spec = replace(spec, examination=read_examination(shared.pop("examination")))
    for number, (label, part) in enumerate(parts.items()):
        models, tables = dict(given), shared | part
        if config.repeated:
            one_split = bool(config.repeats)
            for name, model in given.items():
                models[name] = in_repeat(model, list(parts), number, one_split=one_split)
        has_train = config.baselines and "train" in tables and not tables["train"].frame.isEmpty()
        for name, added in config.all_models(has_train=has_train).items():
            if name not in models and isinstance(added, BaselineSettings):
                models[name] = added.built
        seen = config.split.validation_seen if config.split else bool(config.validation)
        stages = config.funnel.stages if config.funnel else ()
        each[label] = assemble(
            models,
            tables,
            config.objectives,
            stages,
            validation_seen=seen,
            needs_truth=spec.needs_truth,
        )
    return each, spec


def _models(config: Config, opened: dict[str, Source]) -> dict[str, Model]:
    """The config's models. Their tables leave `opened`."""
    models: dict[str, Model] = {}
    for name, model in config.models.items():
        key = f"models.{name}"
        if isinstance(model, BaselineSettings):
            models[name] = model.built
        elif isinstance(model, FactorInputs):
            users, items = (opened.pop(f"{key}.{side}_factors") for side in ("user", "item"))
            models[name] = FactorModel(key, users, items, cosine=model.scoring == "cosine")
        elif isinstance(model, ChannelInputs):
            tables = {c: opened.pop(f"{key}.channels.{c}") for c in model.channels}
            models[name] = ListModel.of_channels(key, tables)
        elif isinstance(model, PolicyInput):
            models[name] = PolicyModel(opened.pop(f"{key}.policy"))
        elif model.scores is not None:
            models[name] = ListModel.scored_by(opened.pop(key), model.scores)
        else:
            models[name] = ListModel(opened.pop(key))
    return models
