"""Metrics, gates, conventions and splits in the words of a reader who has seen no config."""

from collections.abc import Iterator, Mapping
from datetime import datetime, time
from typing import Any

from recspark.checks.weak_spots import LEVEL, advantage
from recspark.core.past import HISTORY, NEW, REPEAT
from recspark.gates.registry import stored_gate
from recspark.metrics.registry import definition_of, direction_of
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.keys import MetricKey, split_objective
from recspark.spec.tables import ComparisonRow

_MEANINGS = {
    "ndcg": "How near the top of the first {k} items the relevant ones stand, from 0 to 1 for the "
    "best possible order.",
    "dcg": "The relevant items among the first {k}, each worth more the higher it stands.",
    "recall": "The share of a user's relevant items that are among the first {k}.",
    "precision": "The share of the first {k} items that are relevant.",
    "hit_rate": "The share of users with a relevant item among the first {k}.",
    "f1": "Precision and recall of the first {k} items in one number, from 0 to 1.",
    "map": "How early all relevant items come among the first {k}, from 0 to 1.",
    "mrr": "How early the first relevant item comes: 1 at the top, 0.5 in second place, and so on.",
    "r_precision": "The share of hits in a list that is as long as the user has relevant items.",
    "auc": "The chance that a relevant item stands above another candidate. 0.5 is guessing.",
    "list_auc": "The chance that a relevant item stands above another in its list.",
    "gauc": "The chance that a relevant item stands above another, with more weight on long lists.",
    "exposure": "The share of the attention on the first {k} items that goes to one group of "
    "items. Higher places get more attention.",
    "repeat_share": "The share of the first {k} items that the user already had before.",
    "coverage": "The share of the catalogue that is among any user's first {k} items.",
}
_BY_PAST = {
    (HISTORY, REPEAT): " Here, those are the items that the user already had before.",
    (HISTORY, NEW): " Here, those are the items that are new to the user.",
}
_CONVENTIONS = {
    "population": {
        "with_truth": "Every user with a relevant item counts. One without a list scores 0.",
        "served": "Only users with both a list and a relevant item count.",
        "all": "Every user with a list or a relevant item counts.",
    },
    "seen": {
        "exclude": "Items that a user already had in the training data count for nothing.",
        "exclude_history": "Items that a user already had, in the training data or in the "
        "request's history, count for nothing.",
        "keep": "Items that a user already had in the training data count like any other.",
    },
    "ties": {
        "average": "Items with equal scores count as the average over all their orders.",
        "pessimistic": "Of items with equal scores, the relevant ones come last.",
        "optimistic": "Of items with equal scores, the relevant ones come first.",
        "item_id": "Items with equal scores are ordered by id.",
        "item_id_descending": "Items with equal scores are ordered by id, highest first.",
        "item_text_descending": "Items with equal scores are ordered by id as text, last first.",
    },
    "gain": {
        "linear": "A relevant item is worth its grade.",
        "binary": "All relevant items are worth the same.",
        "exponential": "A relevant item is worth 2 to the power of its grade, less 1.",
    },
    "duplicates": {
        "keep_best": "An item that is twice in a list keeps its best place.",
        "error": "An item that is twice in a list would have stopped the run.",
    },
    "invalid_scores": {
        "drop": "Recommendations without a score are dropped.",
        "error": "A recommendation without a score would have stopped the run.",
    },
    "outside_candidates": {
        "miss": "A relevant item that may not be shown counts as a miss.",
        "drop": "A relevant item that may not be shown does not count.",
    },
    "precision_denominator": {
        "k": "For precision, the empty places of a short list are misses.",
        "list_length": "For precision, the empty places of a short list do not count.",
    },
    "recall_denominator": {
        "relevant": "Recall is over all of a user's relevant items.",
        "min_k_relevant": "Recall is over as many relevant items as fit in the list.",
    },
    "ap_denominator": {
        "min_k_relevant": "MAP is over as many relevant items as fit in the list.",
        "relevant": "MAP is over all of a user's relevant items.",
        "hits": "MAP is over the relevant items that the list has.",
    },
    "ids": {"normalized": "Ids match whatever their case, outer spaces or Unicode form."},
    "average": {
        "list": "In an average, every list counts the same.",
        "user": "In an average, every user counts the same, however many lists they have.",
    },
}
_SPLITS = {
    "temporal": "By time: the models are judged on events that came after their training data.",
    "random": "A random share of the events is held out.",
    "leave_out": "A fixed number of each user's events is held out.",
    "share": "A share of each user's events is held out.",
    "user_folds": "Some events of one fold of the users are held out.",
}
_TITLES = {
    "segment_loss": "Worse for some users",
    "k_large_share": "The lists hold much of the catalogue",
    "k_caps_precision": "Precision cannot get high",
    "ties_across_k": "Equal scores at the end of the list",
    "auc_hides_poor_top": "A high AUC hides a poor top",
    "users_without_list": "Users without a list",
    "lead_from_repeats": "Better only on items that users had before",
    "null_ids": "Rows without an id",
}
LEFT_OUT = {
    "users_without_truth": "with a list, and no relevant item to judge it by",
    "users_without_list": "with a relevant item, and no list",
    "users_without_either": "with neither a list nor a relevant item",
}


def meaning(label: str) -> str:
    """What a metric such as `ndcg@10` measures, and which way is better."""
    key = MetricKey.parse(label)
    if (definition := definition_of(key.name)) is None:
        return "A custom metric."
    plain = _MEANINGS.get(definition.name, "").format(k=key.k or "k")
    text = plain or definition.summary.replace("`", "") or "A custom metric."
    text += _BY_PAST.get(key.item_group or ("", ""), "")
    return text + {1: " Higher is better.", -1: " Lower is better."}.get(definition.direction, "")


def title(check: str) -> str:
    """The name of a check, with any objective."""
    name, objective = split_objective(check)
    text = _TITLES.get(name) or name.replace("_", " ").capitalize()
    return f"{text} ({objective})" if objective else text


def reading(row: ComparisonRow) -> str:
    """What a comparison says of its first model."""
    if row.ci_low is None or row.ci_high is None:
        return "too few users to tell"
    if row.ci_low <= 0 <= row.ci_high:
        return "no clear difference"
    words = ("better", "worse") if direction_of(row) else ("higher", "lower")
    word = words[(advantage(row) or row.difference or 0) < 0]
    return word if (row.p_adjusted or 0) < LEVEL else f"probably {word}"


def rule(gate: Mapping[str, Any], check_means: str = "") -> str:
    """What a stored gate asks. `check_means` is the message of a check that it names."""
    return stored_gate(gate).in_plain_words(check_means)


def conventions(values: Mapping[str, Any]) -> Iterator[str]:
    """A sentence for each."""
    if (least := values.get("min_relevance")) is not None:
        yield f"An item is relevant to a user from a grade of {least:g} up."
    else:
        yield "An item is relevant to a user if the truth has it, with a grade above 0."
    for key, words in _CONVENTIONS.items():
        if values.get(key) in words:
            yield words[values[key]]
    if (padding := values.get("padding")) is not None:
        yield f"The item {padding} fills up lists, and is ignored."


def split(night: RunSnapshot) -> Iterator[tuple[str, str]]:
    """The facts of a run's split, each with its title."""
    note, settings = night.note, night.split_settings
    if not (kind := note.get("kind") or settings.get("kind")):
        yield (
            "Split",
            "None by recspark: the truth was given as a table, or is the models' own log.",
        )
        return
    yield "Split", _SPLITS.get(kind, _SPLITS["temporal"])
    if "start" in note:
        end = f"up to {_moment(note['end'])}" if "end" in note else "on"
        yield (
            "Judged on events",
            f"From {_moment(note['start'])} {end}, in {note.get('timezone', 'UTC')}",
        )
    elif "cutoff" in settings:
        yield (
            "Cutoff",
            f"{settings['cutoff']}, with a test window of {settings.get('horizon', 'no end')}",
        )
    if "first_event" in note:
        yield "All events", f"From {_moment(note['first_event'])} to {_moment(note['last_event'])}"
    if "seed" in note:
        yield "Seed", str(note["seed"])


def _moment(text: str) -> str:
    at = datetime.fromisoformat(text)
    return str(at.date()) if at.time() == time() else f"{at:%Y-%m-%d %H:%M}"
