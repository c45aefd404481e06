"""The checks: what each one counts, what it is a share of, and how much it matters."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from recspark.checks import weights
from recspark.spec.conventions import FEW_ROWS
from recspark.spec.tables import CheckRow, Severity


@dataclass(frozen=True)
class Check:
    """A count, what it is a share of, and how much it matters when it is not 0."""

    name: str
    among: str | None
    severity: Severity
    message: str
    needs: str | None = None
    """The feature without which the check does not apply."""
    error_above: float | None = None
    """The share above which it is an error."""


# fmt: off
CHECKS = (
    Check("users", None, "info", "Users with a row in the lists or the truth."),
    Check("users_evaluated", "users", "info", "Users that the metrics are over."),
    Check("users_with_truth", "users", "info", "Users with a relevant item."),
    Check("users_with_list_and_truth", "users_with_truth", "info",
          "Users with a list and a relevant item."),
    Check("users_without_list", "users_with_truth", "warning",
          "Users with a relevant item and no list. They score 0, or are left out if "
          "conventions.population is served."),
    Check("users_without_truth", "users", "info",
          "Users with a list and nothing relevant. They are left out, unless "
          "conventions.population is all."),
    Check("users_without_either", "users", "info",
          "Users with neither a usable list nor a relevant item. They are left out."),
    Check("lists", None, "info", "Requests with a row in the lists or the truth.", "requests"),
    Check("lists_evaluated", "lists", "info", "Requests that the metrics are over.", "requests"),
    Check("lists_with_truth", "lists", "info", "Requests with a relevant item.", "requests"),
    Check("requests_without_list", "lists_with_truth", "warning",
          "Requests with a relevant item and no list. They score 0, or are left out if "
          "conventions.population is served.",
          "requests"),
    Check("cold_users", "users_evaluated", "info",
          "Evaluated users with no training events.", "train"),
    Check("users_without_attributes", "users_evaluated", "warning",
          "Evaluated users whom the input users lacks. Their segment value is (unknown).", "users"),
    Check("short_lists", "lists_evaluated", "warning",
          "Lists with fewer items than the largest k, once seen and repeated items have left.",
          "cuts"),
    Check("ties_across_k", "lists_evaluated", "warning",
          "Lists with equal scores on both sides of the cut at k. conventions.ties says how "
          "they count.",
          "cuts"),

    Check("list_rows", None, "info", "Recommendations read."),
    Check("null_ids", "list_rows", "warning",
          "Recommendations that lack an id. They are dropped."),
    Check("invalid_scores", "list_rows", "warning",
          "Recommendations whose score or rank is null or NaN. They are dropped."),
    Check("duplicates", "list_rows", "warning",
          "Repeats of an item in one user's list. The best place is kept and the list closes up."),
    Check("in_other_channels", "list_rows", "info",
          "Candidates that another channel has too. Each counts once, at its best place."),
    Check("seen_items_removed", "list_rows", "info",
          "Recommendations of the user's training items. They leave before the cut at k."),
    Check("outside_candidates", "list_rows", "info",
          "Recommendations that are blocked or no candidates. They leave before the cut at k.",
          "restricted"),
    Check("rows_without_label", "list_rows", "info",
          "Rows that have no label, or none for this objective. They leave its lists."),
    Check("rows_ranked", "list_rows", "info", "Recommendations that were ranked."),
    Check("repeated_lists", "lists", "warning",
          "Users with more than one array of recommendations. Their arrays are merged."),
    Check("padding_removed", None, "info", "Entries of the lists that are conventions.padding."),
    Check("padded_lists", "lists", "warning", "Lists that are filled up with one unknown id."),
    Check("rank_orders_nothing", "ranked_lists", "warning", "Lists whose ranks are all equal."),
    Check("rank_contradicts_score", "ranked_lists", "warning",
          "Lists whose ranks and scores give different orders."),
    Check("unused_scores", None, "warning", "Arrays of numbers that do not order the lists."),

    Check("truth_rows", None, "info", "Truth rows read."),
    Check("truth_null_ids", "truth_rows", "warning",
          "Truth rows that lack an id. They are dropped."),
    Check("truth_invalid_relevance", "truth_rows", "warning",
          "Truth rows whose relevance is null, NaN or infinite. They are dropped."),
    Check("truth_without_label", "truth_rows", "info",
          "Truth rows that have no label for this objective. They are left out of it alone."),
    Check("truth_duplicates", "truth_rows", "info",
          "Repeats of an item in one user's truth. Ranking metrics keep the highest grade."),
    Check("truth_not_relevant", "truth_rows", "info",
          "Truth items whose grade is 0 or less, or below min_relevance."),
    Check("truth_seen_removed", "truth_rows", "info",
          "Relevant items that are among the user's training items. They leave the truth."),
    Check("truth_outside_removed", "truth_rows", "info",
          "Relevant items that are blocked or no candidates, and leave the truth.", "restricted"),
    Check("truth_relevant", "truth_rows", "info", "Relevant items."),
    Check("relevant_outside_candidates", "truth_relevant", "warning",
          "Relevant items that are blocked or no candidates. They count as misses.", "restricted"),
    Check("users_without_factors", "users_with_truth", "info",
          "Users with a relevant item and no vector. They count as users without a list.",
          "factors"),
    Check("relevant_without_factors", "truth_relevant", "warning",
          "Served users' relevant items that have no vector. They count as misses.", "factors"),
    Check("rows_not_evaluated", "list_rows", "info",
          "Scored rows that the log has no label for. logloss and the like leave them out.",
          "pointwise"),
    Check("pairs_without_prediction", "true_pairs", "warning",
          "Pairs of a user and an item in the truth that the model has no score for. Metrics of "
          "rows leave them out, so a model that skips the hard ones looks better than it is. Score "
          "every pair, or give a truth of only those that count, as a split does with "
          "cold_users and cold_items set to drop.",
          error_above=FEW_ROWS),
    Check("other_null_ids", None, "warning",
          "Rows of train, users or another such input that lack an id. They are dropped."),

    Check("no_user_overlap", None, "error",
          "No user is in both the lists and the truth. Check that they use the same user ids: the "
          "values say nothing about the model."),
    Check("no_request_overlap", None, "error",
          "No request is in both the lists and the truth. Check that they use the same request "
          "ids: the values say nothing about the model.", "requests"),
    Check("no_item_overlap", None, "error",
          "No item is in both the lists and the truth. Check that they use the same item ids, and "
          "that no cell holds several without being named under lists: the values say nothing "
          "about the model."),
    Check("no_attribute_overlap", None, "error",
          "The input users has none of the evaluated users, so the segments say nothing. Check "
          "that it uses the same user ids.", "users"),
    Check("only_relevant_items", None, "error",
          "The lists hold the truth's relevant items and no others, so any order of them is "
          "perfect. Let the model rank the whole catalogue, or all that was shown. If it did, set "
          "conventions.unlisted to rejected."),
    Check("no_train_overlap", None, "warning",
          "train shares no user, or no item, with the lists and the truth, so nothing counts as "
          "seen. Check its ids, and that the training window holds events.", "train"),
    Check("unmatched_inputs", None, "warning", "Other inputs that share no id with the rest."),
    Check("suspect_ids", None, "warning", "Ids that look as if a tool had respelled them."),
    Check("no_candidate_overlap", None, "error",
          "No relevant item is among the candidates and unblocked. Check the ids of those inputs: "
          "the values say nothing about the model."),
    Check("no_catalogue_overlap", None, "error",
          "No item is in both the catalogue and the truth. Check its ids: auc, accuracy and "
          "coverage say nothing about the model."),
    Check("relevant_outside_catalogue", "truth_relevant", "warning",
          "Relevant items that are neither in the catalogue nor scored. auc and accuracy leave "
          "them out.", "pool"),
    Check("catalogue_from_other_models", None, "warning",
          "Items of the run's factor models, which stand in as this model's catalogue. Its values "
          "then change with those models. Give items or train to fix the catalogue."),
    Check("catalogues_differ", "catalogue_items", "warning",
          "Items that are in only one of this model's catalogue and another model's, so that "
          "their auc, accuracy and coverage do not compare. Give items, to have one catalogue."),
    Check("truths_differ", "all_relevant", "warning",
          "Relevant items that one of the run's logs lacks. Each is measured by its own labels, "
          "and baselines by those of all. Give truth, to measure all models by one."),
    Check("small_samples", None, "info",
          "Values on fewer than 30 users, or with no interval since all users have the same. Such "
          "a sample is too small for a 95% interval to hold."),
    Check("items_outside_catalogue", "top_items", "warning",
          "Distinct top-k items that the catalogue lacks. They keep their slots and do not count "
          "as covered.", "coverage"),

    Check("train_after_test", "train_events", "warning",
          "Training events that are later than the first test event, as under any split that is "
          "not at a cutoff. Models have learnt from the future, and may do worse in production."),
    Check("event_times", None, "info", "The span of the events' times, as they were read."),
    Check("events_in_future", None, "warning",
          "Events more than a day in the future. Check time_format and time_unit, or filter them."),
    Check("order_unchecked", None, "warning",
          "Training events may be later than test events: the split is not temporal, and there are "
          "no readable times to tell."),
    Check("cold_users_dropped", None, "info",
          "Users without training events, whom the split took out of the truth."),
    Check("cold_items_dropped", None, "info",
          "Items without training events, which the split took out of the truth."),
    Check("cold_events_dropped", None, "info",
          "Test events that the split took out with cold users or items."),
    Check("history_capped", None, "info",
          "Users with more than max_history items, of which the baseline took a sample."),
    Check("raters_capped", None, "info",
          "Items with more than max_raters raters, of whom the baseline took a sample."),
)
# fmt: on

MESSAGES = {check.name: check.message for check in CHECKS}


SAME_FOR_ALL_OBJECTIVES = {
    *("users", "lists", "list_rows", "truth_rows", "null_ids", "truth_null_ids", "other_null_ids"),
    *("duplicates", "repeated_lists", "padding_removed", "padded_lists", "unused_scores"),
    *("rank_orders_nothing", "rank_contradicts_score", "suspect_ids", "unmatched_inputs"),
    *("no_user_overlap", "no_request_overlap", "catalogue_from_other_models", "catalogues_differ"),
    *("train_after_test", "event_times", "events_in_future", "order_unchecked"),
    *("cold_users_dropped", "cold_items_dropped", "cold_events_dropped"),
    *("history_capped", "raters_capped", "k_large_share"),
    *weights.NAMES,
    *("lists_after_cutoff", "incomplete_test_window"),
}
"""The checks and findings that a run with objectives lists once."""


FOR_POLICIES = {
    *("truth_rows", "truth_null_ids", "other_null_ids", "suspect_ids", "small_samples"),
    *("train_after_test", "event_times", "events_in_future", "order_unchecked"),
}
"""The checks that apply to a model without an order."""


WITHOUT_TRUTH = {
    *("users", "users_evaluated", "lists", "lists_evaluated", "cold_users", "short_lists"),
    *("users_without_attributes", "ties_across_k", "list_rows", "null_ids", "invalid_scores"),
    *("duplicates", "seen_items_removed", "outside_candidates", "rows_ranked", "repeated_lists"),
    *("padding_removed", "padded_lists", "rank_orders_nothing", "rank_contradicts_score"),
    *("ranked_lists", "unused_scores", "other_null_ids", "unmatched_inputs", "suspect_ids"),
    *("small_samples", "items_outside_catalogue", "top_items", "no_train_overlap"),
    *("catalogue_from_other_models", "catalogues_differ", "history_capped", "raters_capped"),
}
"""The counts that a run without truth has."""


def check_rows(
    model: str,
    counts: Mapping[str, int],
    features: Collection[str],
    messages: Mapping[str, str],
    errors: Collection[str] = (),
) -> Iterator[CheckRow]:
    """One row for each check that has a count, and applies to a model with those features.

    A check with a count above 0 takes its message from `messages`, if that has one, and is an
    error if `errors` names it.
    """
    for check in CHECKS:
        if check.name in counts and (check.needs is None or check.needs in features):
            count, among = counts[check.name], counts.get(check.among or "", 0)
            share = count / among if among else None
            is_large = check.error_above is not None and (share or 0) > check.error_above
            severity = "error" if is_large or check.name in errors else check.severity
            message = messages.get(check.name, check.message) if count else check.message
            yield CheckRow(model, check.name, count, share, severity if count else "ok", message)
