"""Account for every row of the truth and of the other inputs, and for every relevant item."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recspark.checks.base import (
    Evidence,
    Found,
    check,
    counted,
    refusal,
)
from recspark.checks.counts import CountAggregator, Counts, count_check, counter, truth_counter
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
    others = {name: context.rows(name) for name in OTHER_INPUTS}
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
    return "candidates" in evidence.has or "blocked" in evidence.has


count_check("truth_rows", "info", "Truth rows read.", for_policies=True, across_objectives=True)
count_check(
    "truth_null_ids",
    "warning",
    "Truth rows that lack an id. They are dropped.",
    among="truth_rows",
    for_policies=True,
    across_objectives=True,
)
count_check(
    "truth_duplicates",
    "info",
    "Repeats of an item in one user's truth. Ranking metrics keep the highest grade.",
    among="truth_rows",
)
count_check(
    "truth_not_relevant",
    "info",
    "Truth items whose grade is 0 or less, or below min_relevance.",
    among="truth_rows",
)
count_check(
    "truth_seen_removed",
    "info",
    "Relevant items that the user had before, as conventions.seen has it. They leave the truth.",
    among="truth_rows",
)
count_check(
    "truth_outside_removed",
    "info",
    "Relevant items that are blocked or no candidates, and leave the truth.",
    among="truth_rows",
    applies=is_restricted,
)
count_check("truth_relevant", "info", "Relevant items.", among="truth_rows")
count_check(
    "relevant_outside_candidates",
    "warning",
    "Relevant items that are blocked or no candidates. They count as misses.",
    among="truth_relevant",
    applies=is_restricted,
)
count_check(
    "relevant_without_factors",
    "warning",
    "Served users' relevant items that have no vector. They count as misses.",
    among="truth_relevant",
    applies=lambda evidence: evidence.model.own_items is not None,
)
count_check(
    "relevant_outside_catalogue",
    "warning",
    "Relevant items that are neither in the catalogue nor scored. auc and accuracy leave them out.",
    among="truth_relevant",
    applies=lambda evidence: evidence.spec.needs_pool,
)
count_check(
    "other_null_ids",
    "warning",
    "Rows of train, users or another such input that lack an id. They are dropped.",
    without_truth=True,
    for_policies=True,
    across_objectives=True,
)


@check("warning")
def truth_invalid_relevance(evidence: Evidence) -> Found | None:
    """Truth rows whose relevance is null, NaN, infinite or skipped. They are dropped."""
    if evidence.objective is not None:
        return None
    return counted(evidence, "truth_missing_labels", among="truth_rows")


@check("info")
def truth_without_label(evidence: Evidence) -> Found | None:
    """Truth rows that have no label for this objective. They are left out of it alone."""
    if evidence.objective is None:
        return None
    return counted(evidence, "truth_missing_labels", among="truth_rows")


@check("warning")
def truths_differ(evidence: Evidence) -> Found | None:
    """Relevant items that one of the run's logs lacks. Each is measured by its own labels, and
    baselines by those of all. Give truth, to measure all models by one.
    """
    if not evidence.data.inputs.logs:
        return None
    aggregator, sums = evidence.totals.of(CountAggregator)
    in_any_log = aggregator.result(sums, None)["truth_relevant"]
    lacking = in_any_log - min(own["truth_relevant"] for own in evidence.all_counts.values())
    return Found(lacking, lacking / in_any_log if in_any_log else None)


@refusal
def nothing_relevant(evidence: Evidence) -> Iterator[str]:
    """No metric has a value without a relevant item."""
    inputs, counts = evidence.data.inputs, evidence.counts
    if not inputs.has_truth or counts["truth_relevant"]:
        return
    truth = (evidence.lists if evidence.name in inputs.logs else None) or inputs.truth
    if evidence.objective:
        truth = replace(truth, label=f"For the objective {evidence.objective!r}, {truth.label}")
    if sample := evidence.data.ids.sample:
        truth = replace(truth, label=f"{truth.label}, in {sample_text(sample)},")
    if not counts["truth_rows"]:
        yield empty_truth(truth).marked
        return
    yield (
        f"{truth.label} has {counts['truth_rows']:,} rows but no relevant item: "
        f"{counts['truth_not_relevant']:,} have a grade of 0 or below min_relevance, "
        f"{counts['truth_seen_removed']:,} were seen before (conventions.seen), "
        f"{counts['truth_outside_removed']:,} are outside the candidates, and "
        f"{counts['truth_null_ids'] + counts['truth_missing_labels']:,} lack an id or grade."
    )


@refusal
def many_values_missing(evidence: Evidence) -> Iterator[str]:
    """A few rows without an id or a label are ordinary. Dropping many takes the user's word."""
    counts, conventions = evidence.counts, evidence.conventions
    label, rows = evidence.data.inputs.truth.label, counts["truth_rows"]
    yield from rows_without_ids(label, counts["truth_null_ids"], rows, conventions)
    is_expected = evidence.objective is not None or conventions.negative_labels == "skip"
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
            label = evidence.data.source("validation" if name == "seen" else name).label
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
