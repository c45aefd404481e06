"""Input that makes a run meaningless, and so stops it."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from recspark.aggregators.base import Aggregator, ObjectiveRun
from recspark.checks.base import Evidence, refusal
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.rankers.segmenting import varies
from recspark.spec.errors import private
from recspark.spec.tables import counted

_MAX_GAIN = 1e100
"""Larger gains would overflow the sums of squares."""
_MAX_WEIGHT = 1e30


class Faults(Aggregator):
    """The users with each fault. A label has the model, the fault's message and its first user."""

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        yield cls()

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for model, values in batch.models.items():
            for number, (wrong, message) in enumerate(_faults(values)):
                if wrong.any():
                    first = pc.min(batch.context.batch.users.take(np.flatnonzero(wrong))).as_py()
                    label = model, message, first
                    yield Sums.of(label, np.array([number]), np.array([[wrong.sum()]]))

    def shrink(self, total: Sums) -> Sums:
        first = {label[:2]: label for label in sorted(total.labels, reverse=True)}
        labels = [first[label[:2]] for label in total.labels]
        return Sums.total([Sums(labels, total.group, total.key, total.values)])

    def messages(
        self, total: Sums, model: str, label: str, *, requests: bool = False
    ) -> Iterator[str]:
        """A sentence for each of a model's faults. `label` is what errors call the model."""
        for row in np.argsort(total.key):
            of, message, user = total.labels[total.group[row]]
            if of == model:
                count = int(total.values[row, 0])
                users = f"{counted(count, 'user')}, such as {private(user)}"
                if requests:
                    users = f"{counted(count, 'list')}, such as one of the user {private(user)}"
                yield message.format(model=label, users=users)


def _faults(values: ModelValues) -> Iterator[tuple[Array, str]]:
    """For each fault that stops this run, a mask of the lists that have it, and the message."""
    spec, rows = values.context.spec, values.ranked.rows
    if spec.conventions.duplicates == "error":
        yield (
            (rows.duplicates > 0) | (rows.arrays > 1),
            "{model} has duplicate recommendations for {users}. Remove them, or set "
            "conventions.duplicates to keep_best.",
        )
    if spec.conventions.invalid_scores == "error":
        yield (
            rows.invalid > 0,
            "{model} has a null or NaN score or rank for {users}. Fix them, or set "
            "conventions.invalid_scores to drop.",
        )
    yield from _of_attributes(values)
    x, y = values.fractions
    gains = [metric.name in ("dcg", "ndcg") for metric in spec.per_user]
    yield (
        ~(x[gains] + y[gains] < _MAX_GAIN).all(axis=0) & values.ranker.has_order,
        "The truth's grades give gains too large to add up for {users}. Scale the relevance "
        "column down, or choose another conventions.gain.",
    )
    if (scored := values.relevant_ranks.predictions) is None:
        return
    for metric in spec.pointwise:
        if metric.definition.reads_probabilities:
            if metric != spec.probabilities[0]:
                continue
            what, score = "outside 0 to 1", scored.labelled.score
            wrong = scored.labelled.shape.count((score < 0) | (score > 1)) > 0
        else:
            what = "that are missing or infinite"
            wrong = x[spec.per_user.index(metric)] >= _MAX_GAIN
        yield (
            values.predicted & wrong,
            f"{metric.label} cannot be taken: {{model}} has scores {what} for {{users}}.",
        )


def _of_attributes(values: ModelValues) -> Iterator[tuple[Array, str]]:
    context = values.context
    evaluated = values.has_value | context.pooled(values.ranked.served)
    if context.spec.off_policy:
        evaluated = evaluated | (context.rows("truth").shape.lengths > 0)
    if context.segmenter.weighted:
        yield (
            evaluated & ~((context.weights >= 0) & (context.weights < _MAX_WEIGHT)),
            "The weight is missing, negative or infinite for {users}. Give a number from 0 up for "
            "every list that {model} is evaluated on.",
        )
        yield from _of_row_weights(values, evaluated & context.has_row_weights)
    if "users" in context.batch.rows:
        users = context.rows("users")
        differing = [wrong for _, wrong in context.segmenter.conflicts(users)]
        yield (
            evaluated & np.any([*differing, varies(users, "weight")], axis=0),
            "users has rows with different segment values for {users}. Keep one row a user.",
        )
    for rows in (
        rows for input_name, rows in context.attribute_inputs.items() if input_name != "users"
    ):
        for name, wrong in context.segmenter.conflicts(rows):
            yield (
                evaluated & wrong,
                f"The rows of one list differ in {_escaped(repr(name))} for {{users}}, but a list "
                "has one value of each segment. If a user has several lists, name the column that "
                "tells them apart with columns.request.",
            )


def _of_row_weights(values: ModelValues, uneven: Array) -> Iterator[tuple[Array, str]]:
    """Metrics of rows take a weight for each row. The others cannot."""
    spec = values.context.spec
    if spec.of_lists:
        yield (
            uneven,
            "The rows of one list differ in the weight for {users}, as in a log whose unclicked "
            f"rows were sampled. {_escaped(spec.of_lists[0].label)} is a ranking metric, which "
            "needs whole lists: where rows were sampled away, the others have moved up, and no "
            "weight undoes that. Ask only for metrics of rows, such as logloss, calibration and "
            "list_auc. If a user has several lists with a weight each, name the column that tells "
            "them apart with columns.request.",
        )
    elif spec.of_order and values.ranker.has_order and values.relevant_ranks.impressions is None:
        yield (
            uneven,
            f"{spec.of_order[0].label} takes a weight for each row only from a model that "
            "scores those rows, and {model} ranks other items for {users}. Leave it out.",
        )


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@refusal
def impossible_values(evidence: Evidence) -> Iterator[str]:
    """The faults that the tasks have found for a model."""
    faults, total = evidence.totals.of(Faults)
    label = evidence.model.label_as(evidence.name)
    return faults.messages(total, evidence.name, label, requests="requests" in evidence.has)
