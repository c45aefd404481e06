"""Rows that are dropped for a missing value. A few are ordinary, and many take the user's word."""

from collections.abc import Iterator, Mapping

from recspark.checks.counts import OTHER_INPUTS
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.models.inputs import NormalizedInputs
from recspark.spec.conventions import FEW_ROWS


def dropped_from_model(
    label: str, counts: Mapping[str, int], data: NormalizedInputs
) -> Iterator[str]:
    """The problems of a model that has lost many rows."""
    conventions, rows = data.spec.conventions, counts["list_rows"]
    if conventions.invalid_scores is None and counts["invalid_scores"] > FEW_ROWS * rows:
        yield ambiguity(
            f"{label} has a null or NaN score or rank in "
            f"{part_of(counts['invalid_scores'], rows, 'rows')}. Dropping them moves its other "
            "items up, which can make a broken model look better than a sound one.",
            convention("If production never shows such rows", "invalid_scores", "drop"),
            "If it shows them last: give them the score -inf. Otherwise, repair the model.",
        )
    if not data.inputs.labelled:  # A log's rows are those of the truth.
        yield from _without_ids(label, counts["null_ids"], rows, data)


def dropped_from_inputs(counts: Mapping[str, int], data: NormalizedInputs) -> Iterator[str]:
    """The problems of the truth and the other inputs, from any model's counts."""
    label, rows = data.inputs.truth.label, counts["truth_rows"]
    yield from _without_ids(label, counts["truth_null_ids"], rows, data)
    missing = counts["truth_invalid_relevance"]
    if data.spec.conventions.missing_values is None and missing > FEW_ROWS * rows:
        yield ambiguity(
            f"{label} has no label in {part_of(missing, rows, 'rows')}: their relevance is null, "
            "NaN or infinite.",
            convention("If their outcome is unknown, leave them out", "missing_values", "drop"),
            "If a missing label means that nothing happened: fill in 0, as fillna(0) does.",
        )
    for name in OTHER_INPUTS:
        if lacking := counts.get(f"null_ids_in_{name}"):
            source = data.source("validation" if name == "seen" else name)
            yield from _without_ids(source.label, lacking, counts[f"rows_in_{name}"], data)


def _without_ids(label: str, lacking: int, rows: int, data: NormalizedInputs) -> Iterator[str]:
    if data.spec.conventions.missing_values is None and lacking > FEW_ROWS * rows:
        yield ambiguity(
            f"{label} lacks a user, item or request id in {part_of(lacking, rows, 'rows')}.",
            convention("If such rows stand for nothing", "missing_values", "drop"),
            "If ids were lost, as in a failed join, or a slot was wasted: fill them in.",
        )
