"""`evaluate`: from the user's DataFrames to a result."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import date, datetime, timezone
from typing import Any, Literal

from pyspark.sql import DataFrame

from recspark.aggregators.checksum import Checksum
from recspark.aggregators.comparisons import Pair, default_pairs
from recspark.api.examination import read_examination
from recspark.api.objectives import Objectives
from recspark.api.progress import progress_lines
from recspark.api.result import Result, judged
from recspark.api.why.items import per_item_rows
from recspark.checks.refusals import ambiguity
from recspark.funnel.diagnosis import Diagnosis
from recspark.funnel.planning import request_for, traced
from recspark.funnel.stages import Funnel, stage_pairs
from recspark.funnel.verdict import Evidence
from recspark.gates.fitting import gate_problems, read_gates
from recspark.gates.settings import Paired
from recspark.io.sources import Source
from recspark.io.tables import Table, as_source
from recspark.metrics import parse_metrics
from recspark.metrics.spec import DEFAULT_HEAD_SHARE, MetricSpec
from recspark.models.inputs import Inputs, normalize_inputs
from recspark.models.lists.ranker import UnknownOrderError
from recspark.models.passes import Passes, Totals
from recspark.models.policies.model import with_logged
from recspark.planner.assembly import assemble
from recspark.planner.models import Given, check_models, named_models
from recspark.spark.frames import small_frame
from recspark.spec.columns import Columns
from recspark.spec.conventions import Conventions
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.spec.funnel import FUNNEL_SCHEMA
from recspark.spec.segments import DEFAULT_ACTIVITY_BOUNDS, Segments
from recspark.spec.tables import (
    CHECKS_SCHEMA,
    COMPARISONS_SCHEMA,
    METRICS_SCHEMA,
    RELIABILITY_SCHEMA,
    counted,
)
from recspark.splits.notes import split_note
from recspark.splits.parts import validation_beside
from recspark.stats.differences import Method
from recspark.store.tables import RunInfo

log = logging.getLogger(__name__)


def evaluate(
    models: Given | Mapping[str, Given],
    truth: Table | None = None,
    metrics: str | Iterable[str] = (),
    *,
    train: Table | None = None,
    users: Table | None = None,
    items: Table | None = None,
    candidates: Table | None = None,
    blocked: Table | None = None,
    validation: Table | None = None,
    validation_seen: bool | None = None,
    predicted_rewards: Table | None = None,
    examination: Table | Mapping[int, float] | None = None,
    segments: str | Iterable[str | Sequence[str]] = (),
    activity_bounds: Sequence[int] = DEFAULT_ACTIVITY_BOUNDS,
    item_groups: str | Iterable[str] = (),
    head_share: float = DEFAULT_HEAD_SHARE,
    objectives: Mapping[str, str] | None = None,
    reference: str | None = None,
    per_item: int | None = None,
    gates: Iterable[Mapping[str, Any]] = (),
    fail_on: Literal["error", "warning"] | None = None,
    progress: bool = True,
    funnel: Funnel | None = None,
    columns: Columns | None = None,
    conventions: Conventions | str | None = None,
) -> Result:
    """Evaluate models against one truth. The work is done, and any error raised, in this call.

    Args:
        models: Each model's recommendations by name, or one DataFrame, whose `model` column names
            its models if it has one. Rows with a score or a rank, one array a user, `Scores`,
            `Factors`, a fitted ALS model, `Policy`, or one of `recspark.baselines`. A funnel's
            retrieval may be a dict of tables by channel. Any DataFrame may be Spark's or
            pandas'.
        truth: The user, the item and, optionally, a relevance grade. Without it, the models are
            logs whose rows carry their own relevance, or no metric needs any.
        metrics: Names such as `ndcg@10`.
        train: Earlier events. They give seen items, `activity` and a default catalogue.
        users: One row a user, with the columns that `segments` names.
        items: The catalogue.
        candidates: The only items that may be shown: to each user, or without a user column to all.
        blocked: Items that may not be shown, in the same form.
        validation: Events between `train` and the truth, whose items count as seen too. By default,
            the validation part of the split that the truth is the test part of.
        validation_seen: `False` lets lists hold those items, which are then misses.
        predicted_rewards: For `dm` and `dr`, a `reward` for each item that a model may show.
        examination: For metrics debiased by position, the chance that each one is looked at.
        segments: Columns of `users` or of a log, `activity`, or lists of those to cross.
        activity_bounds: The numbers of training events at which `medium` and `heavy` start.
        item_groups: Columns of `items`, or `popularity`, by whose values recall is split.
        head_share: The share of the training items, most popular first, that make up the head.
        objectives: In place of one relevance column, a column of grades for each name. Every
            metric is taken for each, as in `ndcg[objective=click]@10`.
        reference: The model whose lists `overlap` and `rbo` set the others beside.
        per_item: The k at which to count each item's exposure and hits, for `Result.per_item`.
        gates: Dicts with the keys of a config's gates. They give `Result.verdict`.
        fail_on: Adds a gate that fails on any check of that severity.
        progress: Whether a run of over 15 seconds says on standard error what it is doing.
        funnel: The models that are stages of one recommender, to find the stage to work on.
        columns: The inputs' column names.
        conventions: How ties, repeats, seen items and denominators are treated, or a preset.

    Raises:
        ConfigError: An argument is wrong.
        InputError: An input lacks a column, is empty, or holds what cannot be evaluated.
    """
    names, rules = columns or Columns(), conventions or Conventions()
    rules = Conventions.preset(rules) if isinstance(rules, str) else rules
    for value, kind in ((names, Columns), (rules, Conventions), (funnel, Funnel)):
        if value is not None and not isinstance(value, kind):
            raise ConfigError(
                f"{kind.__name__.lower()} must be a recspark.{kind.__name__}, not {value!r}."
            )
    groupings = [item_groups] if isinstance(item_groups, str) else item_groups
    asked = parse_metrics(metrics), rules, tuple(dict.fromkeys(groupings)), head_share
    spec = MetricSpec(*asked, reference=reference, per_item=per_item)
    if examination is not None:
        looks = (
            examination
            if isinstance(examination, Mapping)
            else as_source(examination, "examination", names)
        )
        spec = replace(spec, examination=read_examination(looks))
    groups = Segments.parse(segments, activity_bounds)
    sources = named_models(models, names)
    optional = {"train": train, "users": users, "items": items}
    optional |= {"candidates": candidates, "blocked": blocked}
    optional |= {"truth": truth, "validation": validation, "predicted_rewards": predicted_rewards}
    given: dict[str, Any] = {
        k: as_source(v, k, names) for k, v in optional.items() if v is not None
    }
    is_test_part = "truth" in given and split_note(given["truth"].frame).get("after_validation")
    held = validation_beside(truth, train) if is_test_part else None
    if validation is None and held is not None:
        given["validation"] = Source(held, "validation", names)
    if validation_seen is not False and rules.seen == "exclude":
        _require_validation(given)
    stages = funnel.stages if funnel else ()
    if fail_on not in (None, "error", "warning"):
        raise ConfigError(f"fail_on must be error or warning, not {fail_on!r}.")
    bars = read_gates(gates)
    whole = request_for(spec, funnel, sources)
    names_in_run = with_logged(sources, whole), groups.names, objectives or {}
    if problems := gate_problems(bars, whole, *names_in_run):
        raise ConfigError("\n  ".join(problems))
    pairs = [(gate.model, gate.against) for gate in bars if isinstance(gate, Paired)]
    inputs = assemble(
        sources,
        given,
        objectives or {},
        stages,
        validation_seen=validation_seen,
        needs_truth=whole.needs_truth,
    )
    with (
        progress_lines(shown=progress) as step,
        evaluation(inputs, spec, groups, funnel, pairs=pairs, hold_rows=False, step=step) as result,
    ):
        return judged(result, bars, fail_on)


def _require_validation(tables: Mapping[str, Source]) -> None:
    """Refuse a split's test part whose validation part is not at hand, as after a filter."""
    if "truth" not in tables or "validation" in tables:
        return
    note = split_note(tables["truth"].frame)
    if note.get("after_validation") and not note.get("anchored"):
        raise InputError(
            ambiguity(
                "The truth is the test part of a split that has a validation part, which the run "
                "was not given. Items that users had in it would fill the lists as misses.",
                "If they count as seen: validation=split.validation",
                "If train holds them already, or they may be shown again: validation_seen=False",
            )
        )


@contextmanager
def evaluation(
    inputs: Inputs,
    spec: MetricSpec,
    segments: Segments,
    funnel: Funnel | None = None,
    *,
    pairs: Sequence[Pair] = (),
    method: Method | None = None,
    hold_rows: bool,
    step: Callable[[str], None] = log.debug,
) -> Iterator[Result]:
    """The result of a run. With `hold_rows`, `per_user` is cheap to read until the block ends."""
    started = datetime.now(timezone.utc)
    spec, tracing = request_for(spec, funnel, inputs.models), None
    if funnel:
        inputs, tracing = traced(inputs, funnel, spec)
    check_models(inputs.models)
    inputs = replace(inputs, models=with_logged(inputs.models, spec))
    if (name := spec.reference) is not None:
        known = [own for own, model in inputs.models.items() if model.names_items]
        if name not in known:
            raise ConfigError(
                f"The reference {name!r} is no model with lists. {suggest(name, known)}"
            )
    if not inputs.has_truth:
        spec = replace(spec, conventions=replace(spec.conventions, population="all"))
    data = normalize_inputs(inputs, spec, segments)
    pairs = list(dict.fromkeys([*pairs, *stage_pairs(funnel), *default_pairs(inputs.models)]))

    def measure(run: Passes) -> tuple[Passes, Objectives, Totals, DataFrame]:
        summary = Objectives(run, pairs, method or Method())
        step(f"Measuring {counted(len(run.plans), 'model')}")
        accumulators = [
            *summary.accumulators,
            Checksum(run.labels),
            *([tracing] if tracing else []),
        ]
        if hold_rows:
            sums, rows = stack.enter_context(run.whole.totals_and_rows(accumulators, run.listing))
        else:
            sums, rows = run.whole.totals(accumulators), run.whole.rows(run.listing)
        return run, summary, dict(zip(accumulators, sums, strict=True)), rows

    stages = funnel.stages if funnel else ()
    with ExitStack() as stack:
        step("Building baselines and tables of items")
        try:
            run, summary, totals, rows = measure(Passes.of(data, segments, stages))
        except UnknownOrderError:
            # Shuffling every item's text nearly doubles a run, and few runs have such ties.
            with_text = replace(data, lists_with_text=True)
            run, summary, totals, rows = measure(Passes.of(with_text, segments, stages))
        step("Working out intervals and checks")
        tables = summary.tables(totals)
        if funnel and tracing:
            baselines = [name for name, model in inputs.models.items() if model.is_baseline]
            evidence = Evidence(funnel, tracing.result(totals[tracing]), tracing.others, baselines)
            tables = Diagnosis(evidence, tracing, tables).added(segments)
        for check in tables.checks:
            if check.severity == "error":
                log.warning("model %r: %s", check.model, check.message)
        spark = rows.sparkSession
        checksum = next(sums for each, sums in totals.items() if isinstance(each, Checksum))
        yield Result(
            small_frame(spark, tables.metrics, METRICS_SCHEMA),
            run.per_user(rows),
            small_frame(spark, tables.checks, CHECKS_SCHEMA),
            small_frame(spark, tables.comparisons, COMPARISONS_SCHEMA),
            small_frame(spark, tables.funnel, FUNNEL_SCHEMA),
            small_frame(spark, tables.reliability, RELIABILITY_SCHEMA),
            tables,
            run,
            _run_info(run, started),
            checksum,
            per_item_rows(run) if spec.per_item else None,
        )


def _run_info(run: Passes, started: datetime) -> RunInfo:
    inputs = run.data.inputs
    cutoff = split_note(inputs.truth.frame).get("cutoff")
    return RunInfo(
        started_at=started,
        default_date=date.fromisoformat(cutoff) if cutoff else started.date(),
        segments=run.segments.names,
        requests=run.data.has_requests,
        conventions=run.spec.conventions.applied(),
        config={
            "models": list(inputs.models),
            "baseline_models": {
                name: repr(model) for name, model in inputs.models.items() if model.is_baseline
            },
            "head_share": run.spec.head_share,
            "metrics": [metric.label for metric in run.spec.metrics],
            "segments": run.segments.crosses,
            "activity_bounds": run.segments.activity_bounds,
            "columns": asdict([*inputs.labelled, inputs.truth][0].columns),
            "objectives": dict(inputs.objectives),
            "validation_seen": inputs.validation_seen,
            "split": split_note(inputs.truth.frame) or None,
            "split_used": split_note(inputs.truth.frame) or None,
        },
    )
