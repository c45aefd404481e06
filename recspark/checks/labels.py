"""Whether the truth is a log of impressions whose label nobody named, and what its grades mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pyspark.sql import types as T

from recspark.aggregators.base import Aggregator, ObjectiveRun
from recspark.checks.base import (
    Evidence,
    refusal,
)
from recspark.checks.refusals import ambiguity, convention, part_of, role
from recspark.checks.rivals import is_log
from recspark.core.sums import Sums
from recspark.io.flags import Flag
from recspark.io.label_candidates import is_named_like_a_label
from recspark.io.sources import Source
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.conventions import FEW_ROWS

_EVERY_ROW = role("If every row is relevant", "relevance", None)


class _Tally(NamedTuple):
    """One column's rows by their `Flag`, and its lists by what they mix."""

    null: int
    no: int
    yes: int
    other: int
    with_no_and_more: int
    with_null_and_yes: int
    with_several_rows: int


@dataclass(eq=False)
class UnnamedLabels(Aggregator):
    """A `_Tally` for each of the truth's columns that could be its label."""

    names: Sequence[str]

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        yield cls([field.name for field in run.passes.data.flags])

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        rows = batch.context.rows("truth")
        for number in range(len(self.names)):
            flags = rows.columns["flags"] >> 2 * number & 3
            null, no, yes, other = each = [rows.shape.count(flags == flag) for flag in Flag]
            lists = (no > 0) & (yes + other > 0), (null > 0) & (yes > 0), rows.shape.lengths > 1
            tally = [[counts.sum() for counts in (*each, *lists)]]
            yield Sums.of(None, np.array([number]), np.array(tally, np.int64))

    def problems(self, total: Sums, truth: Source, logged: str | None) -> Iterator[str]:
        """The problem of the likeliest column. `logged` is a model whose pairs the truth has."""
        tallies = {
            self.names[key]: _Tally(*row) for key, row in zip(total.key, total.values, strict=True)
        }
        found = []
        for name, tally in tallies.items():
            binary = not tally.other
            named = is_named_like_a_label(name, binary=binary)
            # A join that found no click leaves a null in place of the 0.
            by_null = named and binary and not tally.no
            rows, negatives = sum(tally[: len(Flag)]), tally.null if by_null else tally.no
            varies = tally.with_null_and_yes if by_null else tally.with_no_and_more
            varies = varies or (named and not tally.with_several_rows and negatives < rows)
            if varies and negatives > FEW_ROWS * rows and (named or logged):
                found.append((not named, not binary, name, part_of(negatives, rows, "rows")))
        if found:
            _, _, name, negative = min(found)
            yield ambiguity(
                f"{truth.label} looks like a log of impressions, and no column is named as its "
                f"label, so every row would count as relevant. Its column {name!r} says no in "
                f"{negative}." + (f" It has nearly every pair of {logged}." if logged else ""),
                role("If that column is the label", "relevance", name),
                _EVERY_ROW,
            )


@refusal
def unnamed_label(evidence: Evidence) -> Iterator[str]:
    """A log of impressions whose label is not named would count every row as relevant."""
    inputs = evidence.data.inputs
    if not inputs.has_truth or inputs.objectives or inputs.labelled:
        return
    logged = (
        model.lists.label
        for name, model in evidence.models.items()
        if model.lists and is_log(evidence.all_counts[name])
    )
    labels, total = evidence.totals.of(UnnamedLabels)
    yield from labels.problems(total, inputs.truth, next(logged, None))
    yield from _unnamed_label_arrays(inputs.truth)


def _unnamed_label_arrays(truth: Source) -> Iterator[str]:
    """The problem of a truth that has an array of labels beside each array of items."""
    if truth.columns.relevance is None or truth.optional("relevance"):
        return
    for field in truth.frame.schema:
        kind = getattr(field.dataType, "elementType", None)
        is_numbers = isinstance(kind, T.BooleanType | T.NumericType)
        if is_numbers and is_named_like_a_label(field.name, binary=True):
            yield ambiguity(
                f"{truth.label} has the array {field.name!r} beside its items, and no column is "
                "named as its label, so every item would count as relevant.",
                role("If that array holds the labels", "relevance", field.name),
                _EVERY_ROW,
            )


@refusal
def ambiguous_grades(evidence: Evidence) -> Iterator[str]:
    """Grades on both sides of 1 could be shares or amounts, for a metric of probabilities."""
    grades = evidence.data.grades[evidence.totals.run.number]
    if evidence.spec.probabilities and grades.are_ambiguous:
        metric, label = evidence.spec.probabilities[0].label, evidence.data.inputs.truth.label
        yield ambiguity(
            f"{metric} needs labels from 0 to 1. Of the relevant rows of {label}, "
            f"{grades.fractions:,} have a grade below 1 and {grades.above_one:,} one above 1.",
            convention("If every grade above 0 is a yes", "gain", "binary"),
            convention("If a yes starts at some grade", "min_relevance", 1),
            "If the grades are shares: cap them at 1, as least(label, 1) does.",
        )
