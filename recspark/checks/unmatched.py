"""Stop for an input that matches nothing, since it would be ignored without a word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recspark.aggregators.base import Aggregator, ObjectiveRun
from recspark.aggregators.overlap import overlap_of
from recspark.checks.base import Evidence, refusal
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.core.text import text_bytes
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.conventions import FEW_ROWS
from recspark.splits.info import split_info

EFFECTS = {
    "train": "none of its items counts as seen",
    "seen": "none of its items counts as seen",
    "blocked": "nothing is blocked",
    "items": "no item has a category, a group or a place in a baseline",
    "candidates": "the model has nothing to show",
}
"""What follows if one of these inputs shares no id with the rest."""
_ENOUGH = 10
"""Fewer ids than this may well all miss by chance."""
_ALIKE = 0.95
_BYTE = 256
_MOST_TRUTH, _ALL_RECOMMENDATIONS = 0.5, 0.9
"""How much of each the seen items may be, before the user must say that they are to leave."""


class SharedUsers(NamedTuple):
    """The users of the truth and of another input. Arrays have an entry for each form of id."""

    forms: Array
    judged: Array
    others: Array
    shared: Array

    @property
    def are_foreign(self) -> bool:
        """Whether the two share no users, and do not look like the parts of a split by user."""
        judged, others = self.judged.sum(), self.others.sum()
        if min(judged, others) < _ENOUGH or self.shared.sum() > FEW_ROWS * min(judged, others):
            return False
        forms, known = self.forms, self.forms[self.others > 0]
        if 2 * judged <= others:
            # A small held-out part may be a range of numbers, which goes on where the rest ends.
            length, first = np.divmod(forms, _BYTE)
            forms = np.where((first >= ord("0")) & (first <= ord("9")), length * _BYTE, forms)
            known = forms[self.others > 0]
            known = np.append(known, known.max() + _BYTE)
        return bool(self.judged[np.isin(forms, known)].sum() < _ALIKE * judged)


@dataclass(eq=False)
class UserForms(Aggregator):
    """By input and by the form of the id: the truth's users, the input's, and those in both."""

    inputs: Sequence[str]

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        data = run.passes.data
        names = _doubted(data) if run.number == 0 else []
        yield cls([name for name in names if data.by_user(_input_of(name))])

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        context, users = batch.context, batch.context.batch.users
        if requests := context.batch.requests:
            users = users.take(np.flatnonzero(requests.is_last))
        for name in self.inputs:
            lists = [context.rows(own).shape.lengths > 0 for own in ("truth", name)]
            judged, known = context.by_user.any(("forms", name), context.batch, lists)
            some = np.flatnonzero(judged | known)
            counts = np.column_stack([judged, known, judged & known])[some].astype(np.int64)
            yield Sums.total([Sums.of(name, forms_of(users.take(some)), counts)])

    def result(self, total: Sums, name: str) -> SharedUsers | None:
        """What an input has of the truth's users, if it has users."""
        found = (SharedUsers(keys, *sums.T) for own, keys, sums in total.by_group() if own == name)
        return next(found, None)


def forms_of(users: pa.Array) -> Array:
    """A number for each id's length as text and its first character."""
    offsets, data = text_bytes(users.cast(pa.large_string()))
    first = np.append(data, 0)[offsets[:-1]].astype(np.int64)
    return np.asarray(np.minimum(np.diff(offsets), 100) * _BYTE + first)


def _input_of(name: str) -> str:
    return "validation" if name == "seen" else name


def _doubted(data: NormalizedInputs) -> list[str]:
    """The inputs of `EFFECTS` that the run has. The parts of one split have the same ids."""
    if data.spec.conventions.unmatched or not data.inputs.has_truth:
        return []
    names = [name for name in EFFECTS if _input_of(name) in data.frames]
    return [
        name
        for name in names
        if name != "seen" or data.inputs.validation_seen
        if not (data.inputs.split and split_info(data.source(_input_of(name)).frame))
    ]


@refusal
def input_matches_nothing(evidence: Evidence) -> Iterator[str]:
    """An input that shares no users, or no items, with the others has other ids than theirs."""
    overlap, (forms, total) = overlap_of(evidence.totals), evidence.totals.of(UserForms)
    # A baseline has its items from these very inputs.
    models = [model_input(name) for name, model in evidence.models.items() if not model.is_baseline]
    for name in _doubted(evidence.data):
        users = forms.result(total, name)
        others = {*models, "truth", "train", "items"} - {name}
        shares_items = any(overlap.shared(name, other) for other in others)
        if users and users.are_foreign:
            shared = part_of(users.shared.sum(), users.judged.sum(), "users")
            found = f"has {shared} of the truth, and its own user ids look different"
        elif overlap.size(name) >= _ENOUGH and not shares_items:
            found = f"has {overlap.size(name):,} items, and no other input has any of them"
        else:
            continue
        yield ambiguity(
            f"{evidence.data.source(_input_of(name)).label} {found}, so {EFFECTS[name]}.",
            "If they are the same users and items under other ids: map them to the truth's ids.",
            convention("If they really are others", "unmatched", "expected"),
        )


@refusal
def mostly_seen(evidence: Evidence) -> Iterator[str]:
    """Where users mostly come back to items, removing the seen ones measures something else."""
    if evidence.conventions.seen is not None:
        return
    counts = evidence.counts
    removed, rows = counts["truth_seen_removed"], counts["list_rows"]
    pairs = removed + counts["truth_relevant"] + counts["truth_outside_removed"]
    if removed > max(_MOST_TRUTH * pairs + pairs**0.5, _ENOUGH):  # By more than chance.
        found = f"{part_of(removed, pairs, 'relevant items')} of {evidence.data.inputs.truth.label}"
    elif evidence.lists and counts["seen_items_removed"] > max(
        _ALL_RECOMMENDATIONS * rows, _ENOUGH
    ):
        found = part_of(counts["seen_items_removed"], rows, "recommendations")
        found += f" of {evidence.lists.label}"
    else:
        return
    yield ambiguity(
        f"{found} are items that the user had before, and would be removed as seen.",
        convention("If users come back to items, and those may be shown", "seen", "keep"),
        convention("If only new items count", "seen", "exclude"),
        "If the test events are in train too: take them out.",
    )


@refusal
def borrowed_catalogue(evidence: Evidence) -> Iterator[str]:
    """Lists bring no catalogue, and that of another model would make their values depend on it."""
    lenders = [name for name, model in evidence.models.items() if model.own_items is not None]
    if evidence.lists is None or not lenders:
        return
    catalogue = set(evidence.data.item_sources(evidence.name).catalogue)
    # The later stages of a funnel choose from the items of its retrieval.
    related = evidence.stages if evidence.name in evidence.stages else ()
    if unrelated := [n for n in lenders if model_input(n) in catalogue and n not in related]:
        yield (
            f"{evidence.lists.label} needs a catalogue for metrics such as coverage and auc, and "
            f"only the model {unrelated[0]!r} has one, which would decide their values. Give "
            "items, a table of all items that could be recommended."
        )
