"""Judge the summed counts: stop on input that cannot be evaluated, and look for foreign ids."""

from collections.abc import Mapping

from pyspark.sql import functions as F

from recspark.checks import definitions as checks
from recspark.inputs.sources import Source
from recspark.spec.errors import InputError
from recspark.splits.notes import split_note
from recspark.stages.factor_tables import FactorSources
from recspark.stages.ids import share_an_item
from recspark.stages.plan import Plan

_EXTRA = {
    "users_in_both": "user IS NOT NULL AND list_rows > 0 AND truth_rows > 0",
    "users_in_train": "user IS NOT NULL AND train_events > 0",
    "users_with_scores": "evaluated AND ranked > 0",
    "rows_evaluated": "if(evaluated, ranked, 0)",
    "hits": "hits",
    "unscored_relevant": "if(evaluated, unscored_relevant, 0)",
    "unscored_other": "if(evaluated, unscored_other, 0)",
}
_MAX_GAIN = 1e100
"""Larger gains would overflow the sums of squares."""


def counters(plan: Plan) -> dict[str, str]:
    """All the SQL to sum over the per-user rows."""
    request = plan.request
    has = {
        "train": "train" in plan.shared,
        "restricted": bool({"candidates", "blocked"} & plan.shared.keys()),
        "factors": any(isinstance(m, FactorSources) for m in plan.inputs.models.values()),
        "pool": request.needs_pool,
        "pointwise": bool(request.pointwise),
        "users": "attributes" in plan.rows.columns,
        "cuts": bool(request.cuts),
    }
    features = {name for name, present in has.items() if present}
    faults = {name: sql for name, (sql, _) in _faults(plan).items()}
    reachable = {
        f"reachable_{m.k}": f"if(evaluated, least(relevant, {m.k}), 0)"
        for m in request.metrics
        if m.definition.name in ("precision", "f1")
        and request.conventions.precision_denominator == "k"
    }
    return checks.counters(features, max(request.cuts, default=0)) | _EXTRA | reachable | faults


def empty_truth(truth: Source) -> InputError:
    """The error for truth without rows, which names its window if it came from a split."""
    note = split_note(truth.frame)
    if note.get("dropped", {}).get("cold_events_dropped"):
        return InputError(f"{truth.label}: all held-out events are cold, and were dropped.")
    if window := note.get("window"):
        return InputError(f"{truth.label}: the {window} is empty. Check the cutoff and horizon.")
    if note:
        return InputError(f"{truth.label}: the split holds no event out. Check its settings.")
    return InputError(f"{truth.label} is empty.")


def refuse_bad_input(plan: Plan, counts: Mapping[str, Mapping[str, int]]) -> None:
    """Raise for the first thing, in any model's overall counts, that makes the run meaningless."""
    truth = plan.inputs.truth
    shared = next(iter(counts.values()), {})
    if not shared.get("truth_rows"):
        raise empty_truth(truth)
    if not shared["truth_relevant"]:
        raise InputError(
            f"{truth.label} has {shared['truth_rows']:,} rows but no relevant item: "
            f"{shared['truth_not_relevant']:,} have a grade of 0 or below min_relevance, "
            f"{shared['truth_seen_removed']:,} are already in train (conventions.seen), "
            f"{shared.get('truth_outside_removed', 0):,} are outside the candidates, and "
            f"{shared['truth_null_ids'] + shared['truth_invalid_relevance']:,} lack an id or grade."
        )
    for model, source in plan.inputs.models.items():
        if isinstance(source, Source) and not counts[model]["list_rows"]:
            raise InputError(f"{source.label} has no recommendations.")
        for name, (sql, message) in _faults(plan).items():
            if counts[model][name]:
                wrong = plan.rows.where((F.col("model") == model) & F.expr(sql))
                (user,) = wrong.agg(F.min("user")).collect()[0]
                label = getattr(source, "label", f"model {model!r}")
                users = f"{counts[model][name]:,} user(s), such as {user!r}"
                raise InputError(message.format(model=label, users=users))


def overlaps(plan: Plan, counts: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    """Each model's counts for the checks on id overlap.

    One hit, or one seen item, proves an overlap. Only without one are the inputs read again.
    """
    found = {}
    truth, train = plan.shared["truth"], plan.shared.get("train")
    train_shares_truth_item = None
    shared, catalogue = {}, plan.shared.get("catalogue")
    factors = [name for name, m in plan.inputs.models.items() if isinstance(m, FactorSources)]
    if catalogue is not None:
        proven = not plan.inputs.items and any(counts[name]["hits"] for name in factors)
        shared["no_catalogue_overlap"] = int(not (proven or share_an_item(truth, catalogue)))
    several = factors if len(factors) > 1 else []
    for model, lists in plan.offered.items():
        count = counts[model]
        found[model] = shared | {
            "no_user_overlap": int(not count["users_in_both"]),
            "no_item_overlap": int(not (count["hits"] or share_an_item(truth, lists))),
        }
        if "relevant_outside_candidates" in count:
            unreachable = count["relevant_outside_candidates"] == count["truth_relevant"]
            found[model]["no_candidate_overlap"] = int(unreachable)
        if catalogue is not None and not plan.inputs.items and model in several:
            foreign = catalogue.distinct().join(lists, "item", "anti")
            found[model]["catalogue_from_other_models"] = foreign.count()
        if train is None:
            continue
        shares = bool(count["seen_items_removed"] or count["truth_seen_removed"])
        if not shares and count["users_in_train"]:
            if train_shares_truth_item is None:
                train_shares_truth_item = share_an_item(truth, train)
            shares = train_shares_truth_item or share_an_item(lists, train)
        found[model]["no_train_overlap"] = int(not shares)
    return found


def _faults(plan: Plan) -> dict[str, tuple[str, str]]:
    """For each fault that stops this run, the condition on a user's row and the message."""
    conventions, faults = plan.request.conventions, {}
    if conventions.duplicates == "error":
        faults["repeats"] = (
            "duplicates > 0 OR user IS NOT NULL AND list_arrays > 1",
            "{model} has duplicate recommendations for {users}. Remove them, or set "
            "conventions.duplicates to keep_best.",
        )
    if conventions.invalid_scores == "error":
        faults["unscored"] = (
            "list_rows_with_ids > usable_rows",
            "{model} has a null or NaN score or rank for {users}. Fix them, or set "
            "conventions.invalid_scores to drop.",
        )
    if "attributes" in plan.rows.columns:
        faults["conflicts"] = (
            "evaluated AND attributes_differ",
            "users has rows with different segment values for {users}. Keep one row a user.",
        )
    gains = [i for i, m in enumerate(plan.request.per_user) if m.definition.name.endswith("dcg")]
    if gains:
        faults["overflows"] = (
            " OR ".join(
                f"NOT coalesce(numerator_{i} + denominator_{i} < {_MAX_GAIN}, false)" for i in gains
            ),
            "The truth's grades give gains too large to add up for {users}. Scale the relevance "
            "column down, or choose another conventions.gain.",
        )
    for i, metric in enumerate(plan.request.per_user):
        if metric in plan.request.pointwise:
            what = "outside 0 to 1" if metric.label == "logloss" else "that are missing or infinite"
            faults[f"unfit_{i}"] = (
                f"evaluated AND NOT isnan(numerator_{i}) AND numerator_{i} >= {_MAX_GAIN}",
                f"{metric.label} cannot be taken: {{model}} has scores {what} for {{users}}.",
            )
    return faults
