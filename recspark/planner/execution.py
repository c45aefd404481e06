"""Carry out a plan: one pass over the inputs, and then the small tables on the driver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.aggregators.base import Totals
from recspark.aggregators.checksum import Checksum, verify
from recspark.aggregators.comparisons import adjusted
from recspark.aggregators.id_text import LacksText
from recspark.aggregators.per_user import per_user_rows
from recspark.checks.base import CHECKS
from recspark.checks.refusals import refuse
from recspark.checks.registry import check_rows, problems_in
from recspark.core.sums import Accumulator, Sums
from recspark.engine.measure import Listing
from recspark.funnel.diagnosis import Diagnosis
from recspark.funnel.verdict import FunnelEvidence
from recspark.ground.doubts import grounds_of, without_unfair_baselines
from recspark.io.ids import canonical_spelling
from recspark.io.shapes.normalize import id_columns
from recspark.models.passes import Passes
from recspark.planner.plan import Plan
from recspark.rankers.evaluated import EvaluatedBatch, ForObjective
from recspark.spec.keys import with_objective
from recspark.spec.tables import CheckRow, MetricRow, Tables, counted, is_empty_unknown, label_of


@dataclass(frozen=True)
class Evaluation:
    """What a plan has given.

    Attributes:
        passes: Makes any further pass, as for another comparison.
        tables: The small result tables.
        per_user: Makes the query for each list's values, for a writer that can run it again.
        verify: Raises if those rows, in their stored form, are not the ones that the pass saw.
    """

    passes: Passes
    tables: Tables
    per_user: Callable[[], DataFrame]
    verify: Callable[[DataFrame], None]


@dataclass(frozen=True)
class _MainPass:
    by_objective: Sequence[Totals]
    funnel: Sums | None
    checksum: Sums
    lacks_text: bool
    held_rows: DataFrame | None


@contextmanager
def execute(plan: Plan, *, hold_rows: bool, step: Callable[[str], None]) -> Iterator[Evaluation]:
    """Evaluate. With `hold_rows`, `per_user` is cheap to read until the block ends."""
    if plan.swapped_log:
        step("Estimating examination from the log's swaps")
        plan = plan.with_estimated_examination()
    with ExitStack() as cache:
        step(f"Measuring {counted(len(plan.passes.plans), 'model')}")
        found = _run_pass(plan, cache if hold_rows else None)
        if found.lacks_text:
            cache.close()
            plan = plan.with_id_text()
            found = _run_pass(plan, cache if hold_rows else None)

        step("Working out intervals and checks")
        refuse(problem for totals in found.by_objective for problem in problems_in(totals))
        tables = _join_objectives({t.run.objective: _finish(t) for t in found.by_objective})
        if found.funnel is not None:
            tables = _with_funnel(plan, found.funnel, tables)
        verify_rows = partial(_verify_stored, plan.passes, found.checksum)
        per_user = partial(_rows_to_store, plan.passes, found.held_rows)
        yield Evaluation(plan.passes, tables, per_user, verify_rows)


def _run_pass(plan: Plan, cache: ExitStack | None) -> _MainPass:
    """With a `cache`, the rows of `per_user` come from the same pass, and last until it closes."""
    passes, checksum, lacks_text = plan.passes, Checksum(_labels(plan.passes)), LacksText()
    of_objectives = [
        ForObjective(accumulator, run.number)
        for run, aggregators in plan.aggregators
        for aggregator in aggregators
        for accumulator in aggregator.accumulators
    ]
    of_run = [checksum, plan.funnel, lacks_text]
    wanted: list[Accumulator[EvaluatedBatch]] = [*of_objectives, *filter(None, of_run)]
    if cache:
        merged, rows = cache.enter_context(passes.whole.totals_and_rows(wanted, _listing(passes)))
    else:
        merged, rows = passes.whole.totals(wanted), None
    sums = dict(zip(wanted, merged, strict=True))
    own_sums = {each.accumulator: sums[each] for each in of_objectives}
    return _MainPass(
        by_objective=[Totals(run, aggregators, own_sums) for run, aggregators in plan.aggregators],
        funnel=sums[plan.funnel] if plan.funnel else None,
        checksum=sums[checksum],
        lacks_text=len(sums[lacks_text]) > 0,
        held_rows=rows,
    )


def _finish(totals: Totals) -> Tables:
    """One objective's tables: the aggregators' rows, and then the checks on them."""
    parts = [aggregator.finish(totals) for aggregator in totals.aggregators]
    metrics = [row for part in parts for row in part.metrics if not is_empty_unknown(row)]
    comparisons = [row for part in parts for row in part.comparisons if not is_empty_unknown(row)]
    tables = Tables(
        metrics=sorted(metrics, key=_place_in_table(totals)),
        checks=[],
        comparisons=without_unfair_baselines(comparisons, totals),
        reliability=[row for part in parts for row in part.reliability],
    )
    checks = list(check_rows(totals, tables))
    return replace(tables, checks=checks, grounds=list(grounds_of(totals, checks)))


def _place_in_table(totals: Totals) -> Callable[[MetricRow], tuple[int, int, str]]:
    """The order of `metrics`: by group, then by metric as they were asked for, then by view."""
    segments = totals.run.passes.segments
    groups = {
        (model, segments.name(segment), value): place
        for place, (model, segment, value) in enumerate(totals.groups)
    }
    metrics = {metric.label: place for place, metric in enumerate(totals.run.spec.metrics)}
    return lambda row: (
        groups[row.model, row.segment, row.segment_value],
        metrics[label_of(row)],
        row.view,
    )


def _join_objectives(by_objective: Mapping[str | None, Tables]) -> Tables:
    """One set of tables, with the objective in the names of the metrics and checks."""
    metrics, comparisons, reliability = [], [], []
    grounds = [ground for tables in by_objective.values() for ground in tables.grounds]
    checks: dict[tuple[str, str], CheckRow] = {}
    for objective, tables in by_objective.items():
        metrics += [r._replace(metric=with_objective(r.metric, objective)) for r in tables.metrics]
        comparisons += [
            row._replace(metric=with_objective(row.metric, objective)) for row in tables.comparisons
        ]
        reliability += [row._replace(objective=objective) for row in tables.reliability]
        for row in tables.checks:
            if not CHECKS[row.check].across_objectives:
                row = row._replace(check=with_objective(row.check, objective))
            checks.setdefault((row.model, row.check), row)
    return Tables(
        metrics,
        list(checks.values()),
        adjusted(comparisons),
        reliability=reliability,
        grounds=grounds,
    )


def _with_funnel(plan: Plan, total: Sums, tables: Tables) -> Tables:
    """A funnel's verdict reads the finished tables, so it comes last."""
    assert plan.funnel is not None
    assert plan.spec.funnel is not None
    models = plan.passes.data.inputs.models
    baselines = [name for name, model in models.items() if model.is_baseline]
    evidence = FunnelEvidence(
        plan.spec.funnel, plan.funnel.result(total), plan.funnel.others, baselines
    )
    return Diagnosis(evidence, plan.funnel, tables).added(plan.passes.segments)


def _rows_to_store(passes: Passes, held: DataFrame | None) -> DataFrame:
    return _named(passes, passes.whole.rows(_listing(passes)) if held is None else held)


def per_user_query(passes: Passes) -> DataFrame:
    """The query for each list's values that users get."""
    return _named(passes, passes.whole.repeatable_rows(_listing(passes)))


def _labels(passes: Passes) -> list[str]:
    """The names of the metrics' columns in `per_user`."""
    return [
        str(metric.key.for_objective(objective))
        for objective in passes.objectives
        for metric in passes.spec.per_user
    ]


def _listing(passes: Passes) -> Listing[EvaluatedBatch]:
    """The rows of `per_user`, with numbered columns, since the users' names may be any text."""
    ids = passes.data.ids
    columns = {"model": "string", "user": "string" if ids.text_users else "long"}
    if passes.data.has_requests:
        columns["request"] = "string" if ids.text_requests else "long"
    columns |= {f"segment_{i}": "string" for i in range(len(passes.segments.crosses))}
    columns |= {f"value_{i}": "double" for i in range(len(_labels(passes)))}
    return Listing(columns, per_user_rows)


def _named(passes: Passes, listed: DataFrame) -> DataFrame:
    """The rows of `_listing` with the column names that users know."""
    keys = ["model", "user_id", "request_id"] if passes.data.has_requests else ["model", "user_id"]
    labels = _labels(passes)
    segments = [
        f"{name}_segment" if name.casefold() in (*keys, *labels) else name
        for name in passes.segments.names
    ]
    return _with_ids_as_given(passes, listed).toDF(*keys, *segments, *labels)


def _respells_users(passes: Passes) -> bool:
    return passes.data.ids.normalized and passes.data.ids.text_users


def _with_ids_as_given(passes: Passes, listed: DataFrame) -> DataFrame:
    """Under `ids: normalized`, spell each user as `users` does, or else the truth, so they join."""
    if not _respells_users(passes):
        return listed
    inputs = passes.data.inputs
    table = inputs.users or [*inputs.labelled, inputs.truth][0]
    ids = table.frame.select(id_columns(table, "user")[0].cast("string").alias("given")).distinct()
    spellings = ids.groupBy(canonical_spelling(F.col("given")).alias("user")).agg(
        F.min("given").alias("given")
    )
    joined = listed.join(spellings, "user", "left").withColumn("user", F.coalesce("given", "user"))
    return joined.select(*listed.columns)


def _verify_stored(passes: Passes, checksum: Sums, stored: DataFrame) -> None:
    if _respells_users(passes):
        stored = stored.withColumn("user_id", canonical_spelling(F.col("user_id")))
    verify(_labels(passes), checksum, stored)
