"""Set a model's scores beside the labels, row by row, for metrics such as `logloss`."""

import numpy as np

from recspark.core.batch import Rows
from recspark.core.itemsets import ItemSet
from recspark.core.predictions import Predictions
from recspark.core.ragged import Array, Ragged, find, run_starts
from recspark.rankers.context import BatchContext


def predictions(shown: ItemSet, context: BatchContext) -> Predictions:
    """Pair the items that a model ranked with their labels. `shown.values` are what ranks them."""
    own = context.usable(context.input_name or "")
    if "label" in own.columns:
        return _with_own_labels(own, shown, context)
    return _with_truth(shown, context)


def has_one_row_per_item(context: BatchContext) -> bool:
    """Whether each item of a list is one row of equal weight, so that ranks tell all about AUC."""
    name = context.input_name or ""
    if "label" not in context.rows(name).columns:
        name = "truth" if context.labels.impressions else ""
    has_repeats = len(context.usable(name).columns["item"]) > len(context.items(name).keys)
    return not (has_repeats or context.has_row_weights.any())


def _with_own_labels(rows: Rows, shown: ItemSet, context: BatchContext) -> Predictions:
    """For a log, in which each row has both a score and a label."""
    keys = context.keys(rows)
    index = rows.shape.argsort(rows.columns["code"])
    is_kept = (find(shown.keys, keys[index]) >= 0) & np.isfinite(rows.columns["label"][index])
    index = index[is_kept]
    order = rows.columns["value"][index]
    weights = rows.columns.get("weight")
    return _labelled(
        context,
        lists=rows.shape.owner[index],
        keys=keys[index],
        order=order,
        score=rows.columns["score"][index] if "score" in rows.columns else order,
        grade=rows.columns["label"][index],
        has_outcome=np.ones(len(index), bool),
        weights=None if weights is None else weights[index],
    )


def _with_truth(shown: ItemSet, context: BatchContext) -> Predictions:
    """Each row of the truth takes its item's score, and so does each item that the truth lacks."""
    truth = context.usable("truth")
    in_shown = find(shown.keys, context.keys(truth))
    judged = np.flatnonzero(in_shown >= 0)
    unjudged = np.flatnonzero(~shown.within(context.items("truth")))
    items = np.append(in_shown[judged], unjudged)
    grades = truth.columns["value"][judged] if "value" in truth.columns else np.ones(len(judged))
    grades = np.append(grades, np.full(len(unjudged), np.nan))
    by_item = np.lexsort((-grades, items))
    items, grades = items[by_item], grades[by_item]

    weights = None
    if "weight" in shown.columns:
        weights = shown.column("weight")[items]
    elif "weight" in truth.columns:
        of_lists = context.weights[shown.shape.owner[unjudged]]
        weights = np.append(truth.columns["weight"][judged], of_lists)[by_item]
    scores = shown.column("score") if "score" in shown.columns else shown.values
    return _labelled(
        context,
        lists=shown.shape.owner[items],
        keys=shown.keys[items],
        order=shown.values[items],
        score=scores[items],
        grade=grades,
        # A truth of choices alone says "no" by leaving an item out, and "yes" at most once.
        has_outcome=~np.isnan(grades) if context.labels.impressions else run_starts(items),
        weights=weights,
    )


def _labelled(
    context: BatchContext,
    *,
    lists: Array,
    keys: Array,
    order: Array,
    score: Array,
    grade: Array,
    has_outcome: Array,
    weights: Array | None,
) -> Predictions:
    """Derive each row's label from its grade. All arrays are `(rows,)`."""
    relevant = (grade > 0) & (grade >= (context.spec.conventions.min_relevance or 0))
    label = np.where(relevant, np.minimum(grade, 1) if context.labels.fractional else 1.0, 0.0)
    return Predictions(
        shape=Ragged.of(lists, len(context.batch)),
        keys=keys,
        score=np.fmax(score, -np.inf).astype(np.float64),
        order=order,
        grade=grade,
        relevant=relevant,
        label=np.where(has_outcome, label, np.nan),
        weight=context.relative_weights(lists, weights),
    )
