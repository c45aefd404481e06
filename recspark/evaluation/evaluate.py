"""`evaluate`: from the user's DataFrames to a result."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, date, datetime

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from recspark.baselines import Baseline
from recspark.evaluation.conclusions import conclude
from recspark.evaluation.result import Result
from recspark.funnel.stages import Funnel, stage_pairs, with_funnel
from recspark.inputs.sources import Source
from recspark.metrics import parse_metrics
from recspark.metrics.request import DEFAULT_HEAD_SHARE, Request
from recspark.rankers.factors.given import Factors
from recspark.spark.frames import small_frame
from recspark.spec.columns import Columns
from recspark.spec.conventions import Conventions
from recspark.spec.errors import ConfigError
from recspark.spec.segments import DEFAULT_ACTIVITY_BOUNDS, Segments
from recspark.spec.tables import CHECKS_SCHEMA, COMPARISONS_SCHEMA, FUNNEL_SCHEMA, METRICS_SCHEMA
from recspark.splits.notes import split_note
from recspark.stages.aggregate import user_value
from recspark.stages.factor_tables import FactorSources
from recspark.stages.limits import naming_giants
from recspark.stages.models import Model, as_truth, models_in
from recspark.stages.paired import Comparer, Pair, default_pairs
from recspark.stages.plan import Plan, build_plan
from recspark.stages.prepare import Inputs, prepare
from recspark.stages.summary import summarise
from recspark.stats.differences import Method
from recspark.store.tables import RunInfo

log = logging.getLogger(__name__)

Given = DataFrame | Factors | Baseline


def evaluate(
    models: Given | Mapping[str, Given],
    truth: DataFrame | None = None,
    metrics: str | Iterable[str] = (),
    *,
    train: DataFrame | None = None,
    users: DataFrame | None = None,
    items: DataFrame | None = None,
    candidates: DataFrame | None = None,
    blocked: DataFrame | None = None,
    segments: str | Iterable[str | Sequence[str]] = (),
    activity_bounds: Sequence[int] = DEFAULT_ACTIVITY_BOUNDS,
    item_groups: str | Iterable[str] = (),
    head_share: float = DEFAULT_HEAD_SHARE,
    funnel: Funnel | None = None,
    columns: Columns | None = None,
    conventions: Conventions | str | None = None,
) -> Result:
    """Evaluate models against one truth. The work is done, and any error raised, in this call.

    Args:
        models: Each model's recommendations by name, or one DataFrame, whose `model` column names
            its models if it has one. Rows with a score or a rank, one array a user, `Factors`, or
            one of `recspark.baselines`.
        truth: The user, the item and, optionally, a relevance grade. Without it, the models are
            logs whose rows carry their own relevance.
        metrics: Names such as `ndcg@10`.
        train: Earlier events. They give seen items, `activity` and a default catalogue.
        users: One row a user, with the columns that `segments` names.
        items: The catalogue.
        candidates: The only items that may be shown: to each user, or without a user column to all.
        blocked: Items that may not be shown, in the same form.
        segments: Columns of `users`, `activity`, or lists of those to cross.
        activity_bounds: The numbers of training events at which `medium` and `heavy` start.
        item_groups: Columns of `items`, or `popularity`, by whose values recall is split.
        head_share: The share of the training items, most popular first, that make up the head.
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
    request = Request(parse_metrics(metrics), rules, tuple(dict.fromkeys(groupings)), head_share)
    groups = Segments.parse(segments, activity_bounds)
    sources = model_sources(models, names)
    optional = {"train": train, "users": users, "items": items}
    optional |= {"candidates": candidates, "blocked": blocked}
    inputs = Inputs(
        sources,
        as_truth(sources) if truth is None else Source(truth, "truth", names),
        **{key: Source(frame, key, names) for key, frame in optional.items() if frame is not None},
    )
    with evaluation(inputs, request, groups, funnel, hold_rows=False) as result:
        return result


def model_sources(models: Given | Mapping[str, Given], names: Columns) -> Mapping[str, Model]:
    """The models by name, with their tables labelled for errors."""

    def source(label: str, model: Given) -> Model:
        if isinstance(model, type) and issubclass(model, Baseline):
            raise ConfigError(f"{label} is a class. Write {model.__name__}() for the baseline.")
        if isinstance(model, Baseline | Source | FactorSources):
            return model
        if not isinstance(model, Factors):
            return Source(model, label, names)
        users = Source(model.user_factors, f"user_factors of {label}", names)
        items = Source(model.item_factors, f"item_factors of {label}", names)
        return FactorSources(label, users, items, cosine=model.scoring == "cosine")

    if isinstance(models, Factors | Baseline):
        models = {"model": models}
    if not isinstance(models, Mapping):
        return models_in(Source(models, "models", names))
    return {name: source(f"model {name!r}", model) for name, model in models.items()}


@contextmanager
def evaluation(
    inputs: Inputs,
    request: Request,
    segments: Segments,
    funnel: Funnel | None = None,
    *,
    pairs: Sequence[Pair] = (),
    method: Method | None = None,
    hold_rows: bool,
) -> Iterator[Result]:
    """The result of a run. With `hold_rows`, `per_user` is cheap to read until the block ends."""
    started = datetime.now(UTC)
    lists = [name for name, model in inputs.models.items() if isinstance(model, Source)]
    pairs = list(dict.fromkeys([*pairs, *stage_pairs(funnel), *default_pairs(inputs.models)]))
    read_again = hold_rows or pairs or request.pooled or request.catalogue
    request = with_funnel(request, funnel, lists)
    data = prepare(inputs, request, segments)
    with ExitStack() as stack:
        stack.enter_context(naming_giants(data.packed))
        plan = build_plan(data, request, segments)
        if read_again:
            stack.enter_context(_held(plan.rows))
        summary = summarise(plan)
        groups = len({(row.segment, row.segment_value) for row in summary.metrics})
        comparer = Comparer(plan.rows, list(inputs.models), plan.request.per_user, segments, groups)
        tables = conclude(plan, summary, comparer.compare(pairs, method or Method()), funnel)
        for check in tables.checks:
            if check.severity == "error":
                log.warning("model %r: %s", check.model, check.message)
        spark = plan.rows.sparkSession
        yield Result(
            small_frame(spark, tables.metrics, METRICS_SCHEMA),
            _per_user(plan),
            small_frame(spark, tables.checks, CHECKS_SCHEMA),
            small_frame(spark, tables.comparisons, COMPARISONS_SCHEMA),
            small_frame(spark, tables.funnel, FUNNEL_SCHEMA),
            tables,
            comparer,
            _run_info(plan, started),
        )


@contextmanager
def _held(rows: DataFrame) -> Iterator[None]:
    """Cache the rows where the platform allows. Elsewhere each reader computes them again."""
    try:
        rows.persist()
    except PySparkException:
        log.debug("This Spark session refuses caching.", exc_info=True)
        held = False
    else:
        held = True
    try:
        yield
    finally:
        if held:
            rows.unpersist()


def _per_user(plan: Plan) -> DataFrame:
    values = [user_value(i, metric) for i, metric in enumerate(plan.request.per_user)]
    segments = [f"segment_{i}" for i in range(len(plan.segments.names))]
    rows = plan.rows.where("evaluated").selectExpr("model", "user", *segments, *values)
    labels = (metric.label for metric in plan.request.per_user)
    return rows.toDF("model", "user_id", *plan.segments.names, *labels)


def _run_info(plan: Plan, started: datetime) -> RunInfo:
    cutoff = split_note(plan.inputs.truth.frame).get("cutoff")
    return RunInfo(
        started_at=started,
        default_date=date.fromisoformat(cutoff) if cutoff else started.date(),
        segments=plan.segments.names,
        conventions=asdict(plan.request.conventions),
        config={
            "models": list(plan.inputs.models),
            "baseline_models": {
                name: repr(model)
                for name, model in plan.inputs.models.items()
                if isinstance(model, Baseline)
            },
            "head_share": plan.request.head_share,
            "metrics": [metric.label for metric in plan.request.metrics],
            "segments": plan.segments.crosses,
            "activity_bounds": plan.segments.activity_bounds,
            "columns": asdict(plan.inputs.truth.columns),
            "split": split_note(plan.inputs.truth.frame) or None,
        },
    )
