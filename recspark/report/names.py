"""Plain names for metrics and checks, which the result tables know by their identifiers."""

import re
from dataclasses import dataclass
from functools import cached_property

from recspark.core.past import HISTORY, NEW, REPEAT
from recspark.metrics.registry import definition_of
from recspark.spec.keys import MetricKey, split_objective
from recspark.spec.tables import Tables, label_of

_ESTIMATORS = {
    "pbm": "forecast reward",
    "ips": "reward by inverse propensity",
    "snips": "reward by self-normalised propensity",
    "dr": "doubly robust reward",
    "dm": "predicted reward",
}
"""Their plain names are far from those in a config, so a report gives both."""
_METRICS = {
    "list_auc": "auc within lists",
    "pr_auc": "precision-recall auc",
    "r_precision": "R-precision",
    "ece": "calibration error",
    "funnel_ceiling": "best possible recall",
    "funnel_loss": "lost recall",
    "funnel_gain": "gain over retrieval in recall",
    "funnel_over_random": "gain over a random order in recall",
    "funnel_depth": "lower half's recall",
    "funnel_dropped": "share of users dropped",
    "channel_recall": "recall",
    "channel_alone": "exclusive recall",
}
_ITEM_GROUPS = {(HISTORY, REPEAT): "items that users had before", (HISTORY, NEW): "new items"}
_CHECKS = {
    "auc_hides_poor_top": "A high AUC hides a poor top",
    "catalogue_from_other_models": "The catalogue is borrowed from other models",
    "catalogues_differ": "The models have different catalogues",
    "duplicates": "Items that are twice in a list",
    "events_in_future": "Events in the future",
    "events_without_time": "Events without a readable time",
    "incomplete_test_window": "Part of the test window has no events",
    "invalid_scores": "Recommendations without a score",
    "k_caps_precision": "Precision cannot get high",
    "k_large_share": "The lists hold much of the catalogue",
    "lead_from_repeats": "Better only on items that users had before",
    "list_rows": "Number of recommendations",
    "lists_after_cutoff": "Lists that were made after their test events",
    "lists_lost": "Fewer lists than in earlier runs",
    "low_effective_sample": "The log is too small for its uneven weights",
    "low_effective_segments": "Segments with too small a log",
    "mean_weight": "The mean weight is not 1",
    "miscalibrated": "Predicted rates are too high or too low",
    "never_candidates": "Ranked items that were never retrieved",
    "no_attribute_overlap": "No evaluated user has attributes",
    "no_better_than_chance": "No better than a random order",
    "no_better_than_next_item": "No better than the most common next items",
    "no_better_than_popular": "No better than the most popular items",
    "no_better_than_recent": "No better than the user's latest items",
    "no_better_than_repeat": "No better than the user's most frequent items",
    "no_candidate_overlap": "No relevant item is a candidate",
    "no_catalogue_overlap": "The catalogue and the truth share no item",
    "no_item_overlap": "The lists and the truth share no item",
    "no_request_overlap": "The lists and the truth share no request",
    "no_train_overlap": "The training data shares no ids with the rest",
    "no_user_overlap": "The lists and the truth share no user",
    "null_ids": "Recommendations without an id",
    "only_relevant_items": "The lists hold only relevant items",
    "order_looks_reversed": "The order looks reversed",
    "order_unchecked": "Training events may be later than test events",
    "other_null_ids": "Rows of other inputs without an id",
    "pairs_without_prediction": "Labelled rows without a prediction",
    "relevant_outside_candidates": "Relevant items that may not be shown",
    "relevant_outside_catalogue": "Relevant items outside the catalogue",
    "relevant_without_factors": "Relevant items without a vector",
    "requests_without_list": "Requests without a list",
    "rows_without_policy": "Logged rows where the model shows nothing",
    "seen_items_fill_lists": "The lists are full of items that users had before",
    "segment_loss": "Worse for some users",
    "segments_lost": "Groups of users have gone",
    "short_lists": "Lists shorter than k",
    "stops_at_first_click": "Users stop at their first click",
    "stored_split_differs": "The events have changed since the split was stored",
    "stray_values": "A few values were repaired",
    "suspect_ids": "Ids that look respelled",
    "ties_across_k": "Equal scores at the end of the list",
    "too_few_users": "Too few users to tell the models apart",
    "train_after_test": "Training events later than test events",
    "train_test_overlap": "Test events that are also in the training data",
    "transitions_capped": "A baseline left out rare pairs of items",
    "truth_invalid_relevance": "Truth rows without a grade",
    "truth_lost": "Fewer relevant items than in earlier runs",
    "truth_null_ids": "Truth rows without an id",
    "truth_rows": "Number of truth rows",
    "truths_differ": "The models' logs have different labels",
    "unsupported_mass": "The model shows items that the log lacks",
    "unsupported_mass_pbm": "The forecast misses items that the log lacks",
    "unsupported_segments": "Segments whose log lacks the model's items",
    "users": "Number of users",
    "users_lost": "Fewer users than in earlier runs",
    "users_without_list": "Users without a list",
    "validation_items_fill_lists": "The lists are full of validation items",
}


def metric_name(label: str) -> str:
    """Such as `ndcg@5 for click`, from `ndcg[objective=click]@5`."""
    key = MetricKey.parse(label)
    definition = definition_of(key.name)
    name = key.name
    if definition and not definition.custom:
        name = _METRICS.get(name) or name.replace("_", " ")
    parts = [f"{name}@{key.k}" if key.k else name]
    if name in _ESTIMATORS:
        parts = [f"{_ESTIMATORS[name]} ({parts[0]})"]
    if key.item_group:
        column, value = key.item_group
        parts.append("of " + _ITEM_GROUPS.get(key.item_group, f"items with {column} = {value}"))
    if key.channel is not None:
        parts.append(f"of the channel {key.channel}")
    if key.options:
        parts.append(f"({', '.join(' = '.join(option) for option in key.options)})")
    if key.objective:
        parts.append(f"for {key.objective}")
    return " ".join(parts)


def check_title(check: str) -> str:
    """What a check has found, with any objective. Without a title, its name must do."""
    name, objective = split_objective(check)
    text = _CHECKS.get(name) or name.replace("_", " ").capitalize()
    return f"{text} for {objective}" if objective else text


@dataclass(frozen=True)
class PlainNames:
    """Puts plain names in a run's stored sentences."""

    tables: Tables

    def __call__(self, text: str) -> str:
        """The text with the run's metrics and checks by their plain names."""
        if not self._phrases:
            return text
        return self._pattern.sub(lambda found: self._phrases[found[0]], text)

    @cached_property
    def _phrases(self) -> dict[str, str]:
        """A check's name may also be a setting's, so it is replaced only in known phrases."""
        phrases = {}
        for row in self.tables.checks:
            title = f"“{check_title(row.check)}”"
            phrases[f"{row.check} for {row.model}"] = f"{title} for {row.model}"
            phrases[f"{row.model} has {row.name} at"] = f"{row.model} has {title} at"
            phrases[f"({row.check})."] = f"({title})."
        keys = {MetricKey.parse(label) for label in set(map(label_of, self.tables.metrics))}
        models = {row.model for row in self.tables.metrics}
        for label in {str(each) for key in keys for each in (key, key.for_objective(None))}:
            if label not in models and (name := metric_name(label)) != label:
                phrases[label] = name
        return phrases

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._phrases, key=len, reverse=True)
        return re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, longest_first))})(?![\w\[@])")
