"""Account for every row of a model's table: those that are ranked, and those that leave."""

from collections.abc import Iterator

from recspark.checks.base import Evidence, Reach, refusal
from recspark.checks.counts import CountChecks, Counts, counter
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.checks.truth import is_restricted, rows_without_ids
from recspark.checks.users import evaluated_lists
from recspark.rankers.evaluated import ModelValues
from recspark.spec.conventions import FEW_ROWS


@counter()
def count_rows(values: ModelValues) -> Counts:
    """The rows that the ranker read, and why some of them were not ranked."""
    context, ranked, ranks = values.context, values.ranked, values.relevant_ranks
    evaluated, largest_k = evaluated_lists(values), max(context.spec.cuts, default=0)
    counts = {
        "list_rows": ranked.rows.read,
        "null_ids": ranked.rows.without_ids,
        "invalid_scores": ranked.rows.invalid,
        "duplicates": ranked.rows.duplicates,
        "repeated_lists": ranked.rows.arrays > 1,
        "seen_items_removed": ranked.rows.seen,
        "outside_candidates": ranked.rows.barred,
        "rows_ranked": ranks.scored,
        "short_lists": evaluated & ranked.served & (ranks.scored < largest_k),
        "ties_across_k": evaluated & (ranked.tied_across_k > 0),
    }
    name = context.input_name or ""
    if name not in context.batch.rows:
        return counts
    given = values.given.rows(name)
    if "channels" in given.columns:
        counts["in_other_channels"] = ranked.rows.other_channels
    if values.labelled_only:
        counts["rows_without_label"] = given.read - context.rows(name).read
        counts["list_rows"] = ranked.rows.read + counts["rows_without_label"]
    if context.spec.conventions.padding is not None:
        counts["padding_removed"] = (context.batch.rows[name].read - given.read) * context.own
    return counts


def has_own_order(evidence: Evidence) -> bool:
    """False for a funnel's retrieval whose candidates tie by design.

    Places in different channels tie, and so do all candidates that come without an order.
    """
    has_channels = evidence.model.is_retrieval and "in_other_channels" in evidence.counts
    return not (has_channels or evidence.model.is_unordered)


_totals = CountChecks(reach=Reach.LISTS)
_totals.info("list_rows", "Recommendations read.", "Number of recommendations")
_totals.info("padding_removed", "Entries of the lists that are conventions.padding.")
_totals.info(
    "history_capped", "Users with more than max_history items, of which the baseline took a sample."
)
_totals.info(
    "raters_capped", "Items with more than max_raters raters, of whom the baseline took a sample."
)
CountChecks("list_rows", Reach.LISTS).warning(
    "null_ids",
    "Recommendations that lack an id. They are dropped.",
    "Recommendations without an id",
)
_rows = CountChecks("list_rows", Reach.WITHOUT_TRUTH)
_rows.warning(
    "invalid_scores",
    "Recommendations whose score or rank is null or NaN. They are dropped.",
    "Recommendations without a score",
)
_rows.info(
    "seen_items_removed",
    "Recommendations of the user's training items. They leave before the cut at k.",
)
_rows.only_if(lambda evidence: is_restricted(evidence) or evidence.run.split.get("anchored")).info(
    "outside_candidates",
    "Recommendations that are blocked or no candidates. They leave before the cut at k.",
)
_rows.info("rows_ranked", "Recommendations that were ranked.")
CountChecks("list_rows").info(
    "in_other_channels",
    "Candidates that another channel has too. Each counts once, at its best place.",
)
CountChecks("list_rows").info(
    "rows_without_label",
    "Rows that have no label, or none for this objective. They leave its lists.",
)
_cut = CountChecks("lists_evaluated", Reach.WITHOUT_TRUTH, lambda evidence: evidence.spec.cuts)
_cut.warning(
    "short_lists",
    "Lists with fewer items than the largest k, once seen and repeated items have left.",
    "Lists shorter than k",
)
_cut.only_if(lambda evidence: evidence.spec.cuts and has_own_order(evidence)).warning(
    "ties_across_k",
    "Lists with equal scores on both sides of the cut at k. conventions.ties says how they count.",
    "Equal scores at the end of the list",
)


@refusal
def many_rows_dropped(evidence: Evidence) -> Iterator[str]:
    """A few rows without a score or an id are ordinary. Dropping many takes the user's word."""
    if (lists := evidence.lists) is None:
        return
    rows, invalid = evidence.counts["list_rows"], evidence.counts["invalid_scores"]
    if not rows:
        yield f"{lists.label} has no recommendations."
    if evidence.conventions.invalid_scores is None and invalid > FEW_ROWS * rows:
        yield ambiguity(
            f"{lists.label} has a null or NaN score or rank in {part_of(invalid, rows, 'rows')}. "
            "Dropping them moves its other items up, which can make a broken model look better "
            "than a sound one.",
            convention("If production never shows such rows", "invalid_scores", "drop"),
            "If it shows them last: give them the score -inf. Otherwise, repair the model.",
        )
    if not evidence.run.is_labelled:  # A log's rows are those of the truth.
        lacking = evidence.counts["null_ids"]
        yield from rows_without_ids(lists.label, lacking, rows, evidence.conventions)
