"""Values that make no sense. A few are repaired and counted, and more stop the run."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from recspark.aggregators.base import Aggregator
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, Found, Reach, check, refusal
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.rankers.segmenting import MAX_WEIGHT, varies
from recspark.spec.conventions import FEW_ROWS
from recspark.spec.errors import private
from recspark.spec.tables import counted

_MAX_GAIN = 1e100
"""Larger gains would overflow the sums of squares."""


class Fault(NamedTuple):
    """One kind of value that makes no sense."""

    wrong: Array
    """`(lists,)`: whether the list has it or, with `among`, in how many rows."""
    message: str
    """Why the run stops."""
    repair: str = ""
    """What is done about a few such values. Without a repair, even one stops the run."""
    among: str = ""
    """The name of a count of rows. Up to 1% of those may be wrong, in however many lists."""


class _Label(NamedTuple):
    model: str
    message: str
    repair: str
    among: str
    first_user: object


class Faults(Aggregator):
    """The lists and the rows with each fault, under a `_Label`."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        yield cls()

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for model, values in batch.models.items():
            for number, (wrong, *texts) in enumerate(_faults(values)):
                if len(lists := np.flatnonzero(wrong)):
                    first = pc.min(batch.context.batch.users.take(lists)).as_py()
                    label = _Label._make([model, *texts, first])
                    yield Sums.of(label, np.array([number]), np.array([[len(lists), wrong.sum()]]))

    def shrink(self, total: Sums) -> Sums:
        first = {label[:-1]: label for label in sorted(total.labels, reverse=True)}
        labels = [first[label[:-1]] for label in total.labels]
        return Sums.total([Sums(labels, total.group, total.key, total.values)])

    def messages(
        self,
        total: Sums,
        model: str,
        label: str,
        counts: Mapping[str, int],
        *,
        requests: bool = False,
    ) -> Iterator[str]:
        """A sentence for each fault that stops a model, which errors call `label`."""
        for fault, lists, rows in _of_model(total, model):
            are_few = lists <= FEW_ROWS * counts.get("lists_evaluated", 0)
            if fault.repair and (are_few or rows <= FEW_ROWS * counts.get(fault.among, 0)):
                continue
            user = private(fault.first_user)
            users = f"{counted(lists, 'user')}, such as {user}"
            if requests:
                users = f"{counted(lists, 'list')}, such as one of the user {user}"
            yield fault.message.format(model=label, users=users)


def _of_model(total: Sums, model: str) -> Iterator[tuple[_Label, int, int]]:
    """Each of a model's faults, with its lists and its rows."""
    for row in np.argsort(total.key):
        if (label := total.labels[total.group[row]]).model == model:
            yield label, int(total.values[row, 0]), int(total.values[row, 1])


def _faults(values: ModelValues) -> Iterator[Fault]:
    spec, rows = values.context.spec, values.ranked.rows
    if spec.conventions.duplicates == "error":
        yield Fault(
            (rows.duplicates > 0) | (rows.arrays > 1),
            "{model} has duplicate recommendations for {users}. Remove them, or set "
            "conventions.duplicates to keep_best.",
        )
    if spec.conventions.invalid_scores == "error":
        yield Fault(
            rows.invalid > 0,
            "{model} has a null or NaN score or rank for {users}. Fix them, or set "
            "conventions.invalid_scores to drop.",
        )
    yield from _of_attributes(values)
    x, y = values.fractions
    gains = [metric.name in ("dcg", "ndcg") for metric in spec.per_user]
    yield Fault(
        ~(x[gains] + y[gains] < _MAX_GAIN).all(axis=0) & values.ranker.has_order,
        "The truth's grades give gains too large to add up for {users}. Scale the relevance "
        "column down, or choose another conventions.gain.",
    )
    if (scored := values.relevant_ranks.predictions) is None:
        return
    for metric in spec.probabilities[:1]:
        score = scored.labelled.score
        yield Fault(
            values.predicted * scored.labelled.shape.count((score < 0) | (score > 1)),
            f"{metric.label} cannot be taken: {{model}} has scores outside 0 to 1 for {{users}}.",
            "A probability is outside 0 to 1, and counts as the nearer of the two.",
            among="truth_rows",
        )
    for metric in spec.pointwise:
        if not metric.definition.reads_probabilities and metric in spec.per_user:
            message = (
                f"{metric.label} cannot be taken: {{model}} has scores that are missing or "
                "infinite for {users}."
            )
            yield Fault(values.predicted & (x[spec.per_user.index(metric)] >= _MAX_GAIN), message)
            if metric.definition.reads_grades:
                infinite = scored.shape.count(np.isinf(scored.score) & ~np.isnan(scored.grade))
                repair = f"A score is infinite, and {metric.label} leaves its row out."
                yield Fault(values.predicted * infinite, message, repair, among="truth_rows")


def _of_attributes(values: ModelValues) -> Iterator[Fault]:
    context = values.context
    evaluated = values.has_value | context.pooled(values.ranked.served)
    if context.spec.off_policy:
        evaluated = evaluated | (context.rows("truth").shape.lengths > 0)
    if context.segmenter.weighted:
        weights = context.segmenter.given_weights(list(context.attribute_inputs.values()))
        is_usable = weights < MAX_WEIGHT
        yield Fault(
            evaluated & ~is_usable,
            "The weight is missing, negative or infinite for {users}. Give a number from 0 up for "
            "every list that {model} is evaluated on.",
            "The weight is missing, negative or infinite, and counts as 0.",
        )
        yield from _of_row_weights(values, evaluated & is_usable & context.has_row_weights)
    if "users" in context.batch.rows:
        users = context.rows("users")
        differing = [wrong for _, wrong in context.segmenter.conflicts(users)]
        yield Fault(
            evaluated & np.any([*differing, varies(users, "weight")], axis=0),
            "users has rows with different segment values for {users}. Keep one row a user.",
            "users has rows that differ. The most common value counts, or the mean weight.",
        )
    for input_name, rows in context.attribute_inputs.items():
        for name, wrong in context.segmenter.conflicts(rows) if input_name != "users" else ():
            yield Fault(
                evaluated * wrong,
                f"The rows of one list differ in {_escaped(repr(name))} for {{users}}, but a list "
                "has one value of each segment. If a user has several lists, name the column that "
                "tells them apart with columns.request.",
                f"The rows differ in {name!r}, and the most common value counts.",
                among="truth_rows" if input_name == "truth" else "list_rows",
            )


def _of_row_weights(values: ModelValues, uneven: Array) -> Iterator[Fault]:
    """Lists whose rows differ in their weights, under a metric that takes one weight a list."""
    spec, repair = values.context.spec, "The rows differ in the weight, and their mean counts."
    if spec.of_lists:
        yield Fault(
            uneven,
            "The rows of one list differ in the weight for {users}, as in a log whose unclicked "
            f"rows were sampled. {_escaped(spec.of_lists[0].label)} is a ranking metric, which "
            "needs whole lists: where rows were sampled away, the others have moved up, and no "
            "weight undoes that. Ask only for metrics of rows, such as logloss, calibration and "
            "list_auc. If a user has several lists with a weight each, name the column that tells "
            "them apart with columns.request.",
            repair,
        )
    elif spec.of_order and values.ranker.has_order and values.relevant_ranks.impressions is None:
        yield Fault(
            uneven,
            f"{spec.of_order[0].label} takes a weight for each row only from a model that "
            "scores those rows, and {model} ranks other items for {users}. Leave it out.",
            repair,
        )


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@refusal
def impossible_values(evidence: Evidence) -> Iterator[str]:
    """The faults that the tasks have found for a model."""
    faults, total = evidence.totals.of(Faults)
    label = evidence.model.label
    requests = evidence.run.has_requests
    return faults.messages(total, evidence.name, label, evidence.counts, requests=requests)


@check("warning", "A few values were repaired", Reach.WITHOUT_TRUTH | Reach.POLICIES)
def stray_values(evidence: Evidence) -> Found:
    """Lists with a segment value, a weight or a score that made no sense, and was repaired."""
    found = list(_of_model(evidence.totals.of(Faults)[1], evidence.name))
    total, evaluated = sum(lists for _, lists, _ in found), evidence.counts["lists_evaluated"]
    message = " ".join(f"In {counted(lists, 'list')}: {fault.repair}" for fault, lists, _ in found)
    return Found(total, min(total / evaluated, 1) if evaluated else None, message)
