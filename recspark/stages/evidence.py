"""Count what the findings need and the per-user rows do not hold."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import reduce
from zoneinfo import ZoneInfo

from pyspark.sql import functions as F

from recspark.baselines import Baseline
from recspark.inputs.sources import Source
from recspark.inputs.times import micros_of, read_times
from recspark.spec.errors import InputError
from recspark.splits.notes import split_note
from recspark.stages.plan import Plan


def gather(plan: Plan) -> dict[str, dict[str, int]]:
    """More counts for each model that is no baseline."""
    own = {n: m for n, m in plan.inputs.models.items() if not isinstance(m, Baseline)}
    if not own:
        return {}
    shared = _kept_overlap(plan)
    found = {name: shared | counts for name, counts in _items(plan, list(own)).items()}
    for name, model in own.items():
        if isinstance(model, Source):
            found[name] |= _made_late(model, split_note(plan.inputs.truth.frame))
    return found


def _items(plan: Plan, models: list[str]) -> dict[str, dict[str, int]]:
    """The catalogue's size, and each model's items that have test events and no training events.

    One pass over the item columns, in which each table sets its own flag.
    """
    tables = {name: plan.shared[name] for name in ("train", "items") if name in plan.shared}
    kind = split_note(plan.inputs.truth.frame).get("kind", "temporal")
    dated = "train" in tables and kind == "temporal"
    if dated:
        tables["truth"] = plan.shared["truth"]
        tables |= {f"model_{i}": plan.offered[name] for i, name in enumerate(models)}
    sizes = {name: m.item_count for name, m in plan.factors.items() if "items" not in tables}
    counts: dict[str, int] = {}
    if tables:
        # Each table shrinks to its distinct items first, which halves the time.
        distinct = (rows.select("item").distinct() for rows in tables.values())
        parts = (rows.selectExpr("item", f"{i} AS t") for i, rows in enumerate(distinct))
        flags = (F.max(F.col("t") == i).alias(name) for i, name in enumerate(tables))
        items = reduce(lambda a, b: a.union(b), parts).dropna().groupBy("item").agg(*flags)
        sums = [f"count_if({name}) AS {name}" for name in tables]
        for i in range(len(models) if dated else 0):
            sums.append(f"count_if(model_{i} AND truth AND NOT train) AS new_{i}")
        counts = items.selectExpr(*sums).collect()[0].asDict()
    found: dict[str, dict[str, int]] = {}
    for i, name in enumerate(models):
        found[name] = {"catalogue": sizes.get(name) or counts.get("items", counts.get("train", 0))}
        if dated and counts["train"]:
            found[name] |= {"new_items": counts[f"new_{i}"], "items": counts[f"model_{i}"]}
    return found


def _kept_overlap(plan: Plan) -> dict[str, int]:
    """The truth's pairs that are in `train`, where neither the kernels nor a split can tell."""
    if "train" not in plan.shared or plan.request.conventions.seen == "exclude":
        return {}
    if split_note(plan.inputs.truth.frame):
        return {}
    truth = plan.shared["truth"].select("user", "item").dropna().distinct()
    both = truth.join(plan.shared["train"], ["user", "item"], "semi")
    return {"pairs_in_train": both.count(), "pairs": truth.count()}


def _made_late(model: Source, note: Mapping[str, str]) -> dict[str, int]:
    """The model's rows that were made after the test window began."""
    field = model.find(model.columns.created)
    if field is None or "start" not in note:
        return {}
    timed = Source(model.frame, model.label, replace(model.columns, time=field.name))
    try:
        micros = read_times(timed, ZoneInfo(note["timezone"]), None, None).micros
    except InputError as error:
        raise InputError(f"{error} Or set columns.created to null.") from error
    late = micros > micros_of(datetime.fromisoformat(note["start"]))
    count, rows = model.frame.agg(F.count_if(late), F.count("*")).collect()[0]
    return {"rows_made_late": count, "rows_dated": rows}
