"""Stop for an input that matches nothing, since it would be ignored without a word."""

from collections.abc import Iterator

from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, refusal
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.rankers.context import model_input
from recspark.spec.conventions import FEW_ROWS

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
_MOST_TRUTH, _ALL_RECOMMENDATIONS = 0.5, 0.9
"""If seen items exceed these shares of the truth or of the recommendations, the run stops until the
user sets `conventions.seen`."""


def _doubted(run: RunFacts) -> list[str]:
    """The inputs of `EFFECTS` that the run has. The parts of one split have the same ids."""
    if run.spec.conventions.unmatched or not run.has_truth:
        return []
    names = (name for name in EFFECTS if name in run.inputs)
    return [name for name in names if not (run.split and run.inputs[name].is_split_part)]


@refusal
def input_matches_nothing(evidence: Evidence) -> Iterator[str]:
    """An input that shares no users, or no items, with the others has other ids than theirs."""
    overlap = evidence.overlap
    # A baseline has its items from these very inputs.
    models = [
        model_input(name) for name, model in evidence.run.models.items() if not model.is_baseline
    ]
    for name in _doubted(evidence.run):
        others = {*models, "truth", "train", "items"} - {name}
        shares_items = any(overlap.shared(name, other) for other in others)
        if users := _foreign_users(evidence, name):
            found = f"has {users:,} users, and next to none of them is in the truth or the lists"
        elif overlap.size(name) >= _ENOUGH and not shares_items:
            found = f"has {overlap.size(name):,} items, and no other input has any of them"
        else:
            continue
        yield ambiguity(
            f"{evidence.run.inputs[name].label} {found}, so {EFFECTS[name]}.",
            "If they are the same users and items under other ids: map them to the truth's ids.",
            convention("If they really are others, as in a split by user", "unmatched", "expected"),
        )


def _foreign_users(evidence: Evidence, name: str) -> int:
    """An input's number of users, if the run's other inputs have at most 1% of them."""
    truth, of_models = evidence.run.truth, evidence.all_counts.values()
    if name == "train" and "history" in truth.roles:
        return 0  # Each case brings its own past, so its session need not be in `train`.
    own, shared = evidence.counts[f"users_of_{name}"], max(c[f"users_in_{name}"] for c in of_models)
    fewest = min(own, max(counts["users"] for counts in of_models))
    return own if fewest >= _ENOUGH and shared <= FEW_ROWS * fewest else 0


@refusal
def mostly_seen(evidence: Evidence) -> Iterator[str]:
    """Where users mostly come back to items, removing the seen ones measures something else."""
    if evidence.conventions.seen is not None:
        return
    counts = evidence.counts
    removed, rows = counts["truth_seen_removed"], counts["list_rows"]
    pairs = removed + counts["truth_relevant"] + counts["truth_outside_removed"]
    if removed > max(_MOST_TRUTH * pairs + pairs**0.5, _ENOUGH):  # By more than chance.
        found = f"{part_of(removed, pairs, 'relevant items')} of {evidence.run.truth.label}"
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
    lenders = [name for name, model in evidence.run.models.items() if model.has_vectors]
    if evidence.lists is None or not lenders:
        return
    catalogue = set(evidence.model.sources.catalogue)
    # The later stages of a funnel choose from the items of its retrieval.
    related = evidence.run.stages if evidence.name in evidence.run.stages else ()
    if unrelated := [n for n in lenders if model_input(n) in catalogue and n not in related]:
        yield (
            f"{evidence.lists.label} needs a catalogue for metrics such as coverage and auc, and "
            f"only the model {unrelated[0]!r} has one, which would decide their values. Give "
            "items, a table of all items that could be recommended."
        )
