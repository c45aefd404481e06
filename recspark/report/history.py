"""Read stored runs back: which there are, how a metric moves, and why."""

import json
import os
import warnings
from collections.abc import Iterable
from datetime import date
from functools import cached_property
from numbers import Integral

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from recspark.monitoring.causes import cause_rows
from recspark.monitoring.changes import CHANGE_SCHEMA, split_change
from recspark.monitoring.snapshots import RunSnapshot
from recspark.report.agreement import (
    AGREEMENT_SCHEMA,
    ENOUGH_EXPERIMENTS,
    Experiments,
    agreement_rows,
    read_experiments,
)
from recspark.report.earlier_sizes import with_earlier_sizes
from recspark.report.items import reported_items
from recspark.report.report import Report
from recspark.spark.errors import hiding_secrets
from recspark.spark.frames import small_frame
from recspark.spec.errors import ConfigError, InputError, MissingInputError, suggest
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CAUSES_SCHEMA,
    METRICS_SCHEMA,
    Tables,
    error_sentences,
    label_of,
    model_errors,
)
from recspark.store.location import Location
from recspark.store.logs import failures, record_acceptance
from recspark.store.reader import LISTED_RUNS, RunReader
from recspark.store.snapshots import (
    HELD_BACK,
    comparability_warnings,
    full_snapshots,
    outcomes_of,
    permit_to_replace,
    slim_snapshots,
    snapshot_of,
    stale_verdict_warnings,
    upgrade_warnings,
)
from recspark.store.tables import RunKey
from recspark.store.writer import check_output

TREND_RUNS = 90
"""The most runs that a report's charts over time show."""


class History:
    """Read the stored runs of one name: their verdicts, trends, changes and reports.

    Only finished runs are seen, and never the rows that a failed one left behind.

    Args:
        path: The folder that holds the result tables.
        schema: In place of `path`, the catalog schema that holds them.
        name: The runs' name. It may be left out if all have the same, and for `agreement`.
        spark: By default, the active session.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        schema: str | None = None,
        name: str | None = None,
        spark: SparkSession | None = None,
    ) -> None:
        with hiding_secrets():
            self._location = Location.of(spark or SparkSession.active(), path, schema)
            if (runs := self._location.read("runs")) is None:
                problem = f"{path or schema} holds no finished run."
                raise MissingInputError(problem + self._last_failure(name))
            check_output(self._location)
        self._names = runs.select("name")
        self._given_name = None if name is None else self._resolve_name(name)

    @cached_property
    def name(self) -> str:
        """The runs' name."""
        return self._given_name or self._resolve_name(None)

    def _resolve_name(self, name: str | None) -> str:
        """The given name if a run has it, or else the only name that the runs have."""
        names = self._names
        matching = names if name is None else names.where(F.col("name") == F.lit(name))
        first = matching.first()
        if first and (name or names.where(F.col("name") != F.lit(first.name)).isEmpty()):
            return str(first.name)
        # Listing all names opens every run's file, so only an error does it.
        known = sorted(row.name for row in names.distinct().collect())
        if name is None:
            raise ConfigError(f"Give the name of the runs. Choose from: {', '.join(known)}.")
        raise MissingInputError(
            f"No finished run is named {name!r}. {suggest(name, known)}{self._last_failure(name)}"
        )

    def runs(self, *, last: int | None = None) -> DataFrame:
        """The rows of `runs`, oldest first.

        With `last`, only so many of the latest, which is faster on years of runs.
        """
        listed, cautions = self._listed(last)
        rows = self._stored().named("runs")
        if rows is None:
            raise MissingInputError("The table runs has gone.")
        _warn(cautions)
        if last and listed:
            rows = rows.where(
                f"run_date BETWEEN '{listed[0].run_date}' AND '{listed[-1].run_date}'"
            )
        # `orderBy` would open every run's file once more, to sample the dates.
        return rows.repartition(1).sortWithinPartitions("run_date")

    def _listed(self, last: int | None) -> tuple[list[Row], list[str]]:
        """The latest runs and the warnings about them, which also take the run before them."""
        runs = self._stored(last).runs
        listed = _latest(runs, last)
        days = {run.run_date for run in listed}
        cautions = [*upgrade_warnings(runs).items(), *stale_verdict_warnings(runs).items()]
        return listed, [caution for day, caution in cautions if day in days]

    def accept(self, run_date: str | date | None = None) -> date:
        """Make a run, by default the latest, the reference for later ones, though it did not pass.

        `no_drop`, `usual_range` and `nothing_lost` then start from its values. Its own verdict
        stays as it is, and a rerun of its date is not accepted with it. Returns its date.

        If the date's last attempt was held back, since it failed against the stored run, it is
        that change which is accepted: run the date again, and the new run takes the place.
        """
        return self._accept(run_date)[0]

    def _accept(self, run_date: str | date | None) -> tuple[date, bool]:
        """The accepted date, and whether it must be run again."""
        stored = self._stored().near(run_date, LISTED_RUNS)
        run = stored.run(run_date)
        attempts = failures(self._location, self.name, f"run_date = DATE '{run.run_date}'")
        if any(a.error == HELD_BACK and a.failed_at > run.finished_at for a in attempts.collect()):
            permit = Row(name=run.name, run_date=run.run_date, run_id=permit_to_replace(run))
            with hiding_secrets():
                record_acceptance(self._location, permit)
            return run.run_date, True
        baselines = json.loads(run.config).get("baseline_models", ())
        if errors := model_errors(stored.checks([run])[run.run_date], baselines):
            raise InputError(
                f"The run {self.name!r} of {run.run_date} cannot be accepted. "
                f"{' '.join(error_sentences(errors))} Fix that, and run the date again."
            )
        with hiding_secrets():
            record_acceptance(self._location, run)
        return run.run_date, False

    def failures(self) -> DataFrame:
        """The job's attempts that stored no run, with `error` and `message`, oldest first.

        One that was killed, or is still running, has the error `Unfinished`.
        """
        return failures(self._location, self.name)

    def trend(self, metric: str, model: str | None = None, *, last: int | None = None) -> DataFrame:
        """A metric's overall macro rows, such as those of `ndcg@10`, oldest first.

        With `last`, only those of so many of the latest runs.
        """

        def read(stored: RunReader) -> list[RunSnapshot]:
            runs = _latest(stored.runs, last)
            return slim_snapshots(stored, runs, stored.overall(runs))

        snapshots = self._stored(last).read_consistently(read)
        among = f" among the latest {last}" if last else ""
        rows = [(str(snapshot.date), row) for snapshot in snapshots for row in snapshot.metrics]
        known = {
            "metric": [label_of(row) for _, row in rows],
            "model": [row.model for _, row in rows],
        }
        for kind, wanted in (("metric", metric), ("model", model)):
            if wanted is not None and wanted not in known[kind]:
                raise ConfigError(
                    f"No run{among} has the {kind} {wanted!r}. {suggest(wanted, known[kind])}"
                )
        rows = [(day, r) for day, r in rows if label_of(r) == metric and model in (None, r.model)]
        days = {day for day, _ in rows}
        with_metric = [snapshot for snapshot in snapshots if str(snapshot.date) in days]
        _warn(comparability_warnings(with_metric, [metric]))
        flat = [(day, *row) for day, row in rows]
        return small_frame(self._location.spark, flat, f"run_date date, {METRICS_SCHEMA}")

    def change(
        self, metric: str, before: str | date | None = None, after: str | date | None = None
    ) -> DataFrame:
        """Split a metric's change into the `mix` of users, those left `unserved`, and `quality`.

        By default, `after` is the latest run and `before` the one before it. Each model and segment
        has a row for each value, after a row with their sums whose `segment_value` is `all`.
        """
        first, last = self._two_runs(before, after)
        rows = split_change(metric, first.metrics, last.metrics)
        _warn(comparability_warnings([first, last], [metric]))
        return small_frame(self._location.spark, rows, CHANGE_SCHEMA)

    def causes(
        self, metric: str, before: str | date | None = None, after: str | date | None = None
    ) -> DataFrame:
        """Why a metric moved, in sentences, with the checks, inputs and settings that changed.

        The arguments are those of `change`.
        """
        first, last = self._two_runs(before, after)
        if metric not in (known := [label_of(row) for row in last.metrics]):
            raise InputError(f"The run of {last.date} has no {metric}. {suggest(metric, known)}")
        return small_frame(self._location.spark, cause_rows([metric], first, last), CAUSES_SCHEMA)

    def agreement(self, experiments: Experiments) -> DataFrame:
        """How well each stored metric has predicted past A/B tests, with the best first.

        Args:
            experiments: A table, or a list of dicts, with a row for each test. `name` and
                `run_date` are those of the stored run that evaluated its `model` and the one that
                it ran `against`. `lift` is the online result, with its `standard_error`. If no
                `name` is that of a stored run, they are labels, and the runs are this history's.

        Returns:
            For each `metric` and `k`: the number of `experiments`; `decided`, those whose online
            interval excludes 0; `same_sign`, those of them that the metric called right; and
            `kendall_tau` between offline and online lifts, from `ci_low` to `ci_high`. `message`
            says if the experiments are too few to choose a metric by.
        """
        tests = read_experiments(experiments, self._location)
        named = {test.name for test in tests}
        stored = self._names.where(F.col("name").isin(list(named))).distinct().collect()
        if not stored:
            tests = [test._replace(name=self.name) for test in tests]
        elif unknown := named - {row.name for row in stored}:
            self._resolve_name(min(unknown))  # Raises, with the names that there are.
        rows = agreement_rows(self._location, tests)
        if len(tests) < ENOUGH_EXPERIMENTS and rows:
            _warn([str(max(rows, key=lambda row: row.experiments).message)])
        return small_frame(self._location.spark, rows, AGREEMENT_SCHEMA)

    def _two_runs(self, before: str | date | None, after: str | date | None) -> list[RunSnapshot]:
        """The runs of two dates. By default they are the latest run and the one before it."""

        def read(stored: RunReader) -> list[RunSnapshot]:
            last = stored.run(after)
            first = stored.run(before) if before else stored.before(last.run_date)
            if first is None:
                raise InputError(f"{self.name!r} has no run before that of {last.run_date}.")
            snapshots = full_snapshots(stored, [first, last])
            for run, snapshot in zip((first, last), snapshots, strict=True):
                if not snapshot.metrics:
                    raise stored.without_metrics(run)
            return snapshots

        days = [RunKey.parse(self.name, day).run_date for day in (before, after) if day]
        return self._stored().near(min(days, default=None), LISTED_RUNS).read_consistently(read)

    def _last_failure(self, name: str | None) -> str:
        """A sentence on the latest failed attempt, if there is one, to append to an error."""
        failed = failures(self._location, name).collect()
        if not failed:
            return ""
        return f" The attempt for {failed[-1].run_date} failed: {failed[-1].message}"

    def report(self, path: str | os.PathLike[str], run_date: str | date | None = None) -> str:
        """Write the report of a run, by default the latest, with the trend up to it.

        The path's ending picks the form: `.html`, `.md` or `.json`. Returns the absolute path.
        """
        stored = self._stored().near(run_date, TREND_RUNS)
        return stored.read_consistently(lambda now: stored_report(now, now.run(run_date))).save(
            path
        )

    def _stored(self, last: int | None = None) -> RunReader:
        stored = RunReader(self._location, self.name)
        if last is None:
            return stored
        if not isinstance(last, Integral) or last < 1:
            raise ConfigError(f"last is a number of runs, 1 or more, and not {last!r}.")
        return stored.near(None, last)


def stored_report(stored: RunReader, run: Row, tables: Tables | None = None) -> Report:
    """The report of a row of `runs`, with the trend of the runs before it.

    Give `tables` for a run that is not stored yet.
    """
    earlier = [each for each in stored.runs if each.run_date < run.run_date][1 - TREND_RUNS :]
    items = [] if tables else reported_items(stored.per_item(run.run_id))
    tables = tables or stored.tables(run)
    overall = [row for row in tables.metrics if (row.segment, row.view) == (ALL, "macro")]
    trend = (stored.overall(earlier) | {run.run_date: overall}) if earlier else {}
    snapshots = slim_snapshots(stored, earlier, metrics={})
    snapshots.append(snapshot_of(run, metrics=(), checks=tables.checks))
    cautions = list(comparability_warnings(snapshots, [label_of(row) for row in overall]))
    cautions += stale_verdict_warnings([*earlier, run]).values()
    report = Report(
        tables,
        baselines=list(json.loads(run.config).get("baseline_models", ())),
        conventions=json.loads(run.conventions),
        name=run.name,
        run_date=run.run_date,
        verdict=run.verdict,
        gates=outcomes_of(run),
        trend=trend,
        items=items,
        cautions=cautions,
        run_id=run.asDict().get("run_id"),
        config=json.loads(run.config),
        inputs=json.loads(run.inputs),
    )
    return with_earlier_sizes(report, stored)


def _latest(runs: list[Row], last: int | None) -> list[Row]:
    return runs[-last:] if last else runs


def _warn(cautions: Iterable[str]) -> None:
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
