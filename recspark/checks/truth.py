"""Account for every row of the truth and of the other inputs, and for every relevant item."""

from collections.abc import Iterator

import numpy as np

from recspark.checks.base import Evidence, Found, Reach, check, counted, refusal
from recspark.checks.counts import CountAggregator, CountChecks, Counts, counter, truth_counter
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import ModelValues
from recspark.spec.conventions import FEW_ROWS, Conventions
from recspark.spec.tables import sample_text
from recspark.splits.info import empty_truth

OTHER_INPUTS = ("train", "users", "candidates", "blocked", "seen", "histories", "predicted_rewards")
"""The shuffled inputs, beside the truth and the models, whose rows without an id are counted."""


@truth_counter
def count_truth(context: BatchContext) -> Counts:
    """The truth's rows, and how many leave at each step on the way to the relevant items."""
    rows, labelled = context.rows("truth"), context.usable("truth").shape.lengths
    distinct, graded, unseen, relevant = (step.shape.lengths for step in context.truth_steps)
    return {
        "truth_rows": rows.read,
        "truth_null_ids": rows.without_ids,
        "truth_missing_labels": rows.shape.lengths - labelled,
        "truth_duplicates": labelled - distinct,
        "truth_not_relevant": distinct - graded,
        "truth_seen_removed": graded - unseen,
        "truth_outside_removed": unseen - relevant,
        "truth_relevant": relevant,
        "lists_with_truth": relevant > 0,
        "relevant_outside_candidates": relevant - context.reachable.shape.lengths,
    }


@truth_counter
def count_other_inputs(context: BatchContext) -> Counts:
    """The rows of `OTHER_INPUTS`, and those of them without an id."""
    others = {name: context.rows(name) for name in OTHER_INPUTS if name in context.batch.rows}
    return {
        "other_null_ids": np.array([rows.without_ids for rows in others.values()]),
        **{f"null_ids_in_{name}": rows.without_ids for name, rows in others.items()},
        **{f"rows_in_{name}": rows.read for name, rows in others.items()},
    }


@counter()
def count_hits(values: ModelValues) -> Counts:
    """The relevant items that a model ranked anywhere, and why it missed the others."""
    ranks = values.relevant_ranks
    hits = ranks.shape.count(ranks.tied > 0)
    missed = values.context.reachable.shape.lengths - hits
    return {
        "hits": hits,
        "relevant_without_factors": missed[values.ranked.served],
        "relevant_outside_catalogue": missed - ranks.unscored_relevant,
    }


def is_restricted(evidence: Evidence) -> bool:
    """Whether the run limits which items may be shown."""
    return "candidates" in evidence.run.inputs or "blocked" in evidence.run.inputs


CountChecks(reach=Reach.EVENTS).info("truth_rows", "Truth rows read.", "Number of truth rows")
CountChecks("truth_rows", Reach.EVENTS).warning(
    "truth_null_ids", "Truth rows that lack an id. They are dropped.", "Truth rows without an id"
)
_rows = CountChecks("truth_rows")
_rows.info(
    "truth_duplicates",
    "Repeats of an item in one user's truth. Ranking metrics keep the highest grade.",
)
_rows.info("truth_not_relevant", "Truth items whose grade is 0 or less, or below min_relevance.")
_rows.info(
    "truth_seen_removed",
    "Relevant items that the user had before, as conventions.seen has it. They leave the truth.",
)
_rows.only_if(is_restricted).info(
    "truth_outside_removed",
    "Relevant items that are blocked or no candidates, and leave the truth.",
)
_rows.info("truth_relevant", "Relevant items.")
_relevant = CountChecks("truth_relevant")
_relevant.only_if(is_restricted).warning(
    "relevant_outside_candidates",
    "Relevant items that are blocked or no candidates. They count as misses.",
    "Relevant items that may not be shown",
)
_relevant.only_if(lambda evidence: evidence.model.has_vectors).warning(
    "relevant_without_factors",
    "Served users' relevant items that have no vector. They count as misses.",
    "Relevant items without a vector",
)
_relevant.only_if(lambda evidence: evidence.spec.needs_pool).warning(
    "relevant_outside_catalogue",
    "Relevant items that are neither in the catalogue nor scored. auc and accuracy leave them out.",
    "Relevant items outside the catalogue",
)
CountChecks(reach=Reach.ALL_INPUTS).warning(
    "other_null_ids",
    "Rows of train, users or another such input that lack an id. They are dropped.",
    "Rows of other inputs without an id",
)


@check("warning", "Truth rows without a grade")
def truth_invalid_relevance(evidence: Evidence) -> Found | None:
    """Truth rows whose relevance is null, NaN, infinite or skipped. They are dropped."""
    if evidence.run.objective is not None:
        return None
    return counted(evidence, "truth_missing_labels", among="truth_rows")


@check("info")
def truth_without_label(evidence: Evidence) -> Found | None:
    """Truth rows that have no label for this objective. They are left out of it alone."""
    if evidence.run.objective is None:
        return None
    return counted(evidence, "truth_missing_labels", among="truth_rows")


@check("warning", "The models' logs have different labels")
def truths_differ(evidence: Evidence) -> Found | None:
    """Relevant items that one of the run's logs lacks. Each is measured by its own labels, and
    baselines by those of all. Give truth, to measure all models by one.
    """
    if not evidence.run.logs:
        return None
    aggregator, sums = evidence.totals.of(CountAggregator)
    in_any_log = aggregator.result(sums, None)["truth_relevant"]
    lacking = in_any_log - min(own["truth_relevant"] for own in evidence.all_counts.values())
    return Found(lacking, lacking / in_any_log if in_any_log else None)


@refusal
def nothing_relevant(evidence: Evidence) -> Iterator[str]:
    """No metric has a value without a relevant item."""
    run, counts = evidence.run, evidence.counts
    if not run.has_truth or counts["truth_relevant"]:
        return
    label = evidence.model.label if evidence.name in run.logs else run.truth.label
    if run.objective:
        label = f"For the objective {run.objective!r}, {label}"
    if run.sample:
        label += f", in {sample_text(run.sample)},"
    if not counts["truth_rows"]:
        yield empty_truth(label, run.split).marked
        return
    yield (
        f"{label} has {counts['truth_rows']:,} rows but no relevant item: "
        f"{counts['truth_not_relevant']:,} have a grade of 0 or below min_relevance, "
        f"{counts['truth_seen_removed']:,} were seen before (conventions.seen), "
        f"{counts['truth_outside_removed']:,} are outside the candidates, and "
        f"{counts['truth_null_ids'] + counts['truth_missing_labels']:,} lack an id or grade."
    )


@refusal
def many_values_missing(evidence: Evidence) -> Iterator[str]:
    """A few rows without an id or a label are ordinary. Dropping many takes the user's word."""
    counts, conventions = evidence.counts, evidence.conventions
    label, rows = evidence.run.truth.label, counts["truth_rows"]
    yield from rows_without_ids(label, counts["truth_null_ids"], rows, conventions)
    is_expected = evidence.run.objective is not None or conventions.negative_labels == "skip"
    missing = 0 if is_expected else counts["truth_missing_labels"]
    if conventions.missing_values is None and missing > FEW_ROWS * rows:
        yield ambiguity(
            f"{label} has no label in {part_of(missing, rows, 'rows')}: their relevance is null, "
            "NaN or infinite.",
            convention("If their outcome is unknown, leave them out", "missing_values", "drop"),
            "If a missing label means that nothing happened: fill in 0, as fillna(0) does.",
        )
    for name in OTHER_INPUTS:
        if lacking := counts[f"null_ids_in_{name}"]:
            label = evidence.run.inputs[name].label
            yield from rows_without_ids(label, lacking, counts[f"rows_in_{name}"], conventions)


def rows_without_ids(
    label: str, lacking: int, rows: int, conventions: Conventions
) -> Iterator[str]:
    """The problem of an input in which too many rows lack an id."""
    if conventions.missing_values is None and lacking > FEW_ROWS * rows:
        yield ambiguity(
            f"{label} lacks a user, item or request id in {part_of(lacking, rows, 'rows')}.",
            convention("If such rows stand for nothing", "missing_values", "drop"),
            "If ids were lost, as in a failed join, or a slot was wasted: fill them in.",
        )
