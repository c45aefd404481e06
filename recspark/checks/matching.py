"""Whether the inputs share their ids, and the models their catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recspark.checks.overlap import Overlap, catalogue_name
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input

_EFFECTS = {
    "blocked": "nothing is blocked",
    "seen": "none of its items counts as seen",
    "items": "no item has a category, a group or a place in a baseline",
    "candidates": "the model has nothing to show",
}


@dataclass(frozen=True)
class Matching:
    """One model's counts, and the overlaps of the run's sets of items."""

    model: str
    counts: Mapping[str, int]
    overlap: Overlap
    data: NormalizedInputs

    def checks(self) -> dict[str, int]:
        """For most, 1 if an input shares no id with the others."""
        counts, shared, own = self.counts, self.overlap.shared, model_input(self.model)
        seen = counts["seen_items_removed"] or counts["truth_seen_removed"]
        shares_items = shared("truth", "train") or shared(own, "train")
        found: dict[str, int] = {
            "no_user_overlap": not counts["users_in_both"],
            "no_request_overlap": bool(counts["users_in_both"]) and not counts["lists_in_both"],
            "no_item_overlap": not (counts["hits"] or shared(own, "truth")),
            "no_train_overlap": not (seen or (counts.get("users_in_train", 1) and shares_items)),
        }
        if evaluated := counts["users_evaluated"]:
            found["no_attribute_overlap"] = counts["users_without_attributes"] == evaluated
        if {"candidates", "blocked"} & self.data.frames.keys():
            barred = counts["relevant_outside_candidates"]
            found["no_candidate_overlap"] = barred == counts["truth_relevant"]
        if self._others:
            found["unmatched_inputs"] = len(self.unmatched())
        return {name: int(count) for name, count in (found | self._of_catalogue()).items()}

    def unmatched(self) -> list[str]:
        """A sentence for each further input that shares no user or no item with the rest."""
        found, own = [], model_input(self.model)
        for name in filter(self.overlap.size, self._others):
            rest = {own} if name == "candidates" else {own, "truth", "train", "items"} - {name}
            role = None if any(self.overlap.shared(name, other) for other in rest) else "item"
            if role := role or ("user" if self.counts.get(f"users_in_{name}") == 0 else None):
                label = self.data.source("validation" if name == "seen" else name).label
                found.append(
                    f"{label} shares no {role} id with the other inputs, so {_EFFECTS[name]}. "
                    "Check that its ids are spelled alike: '007' is not 7."
                )
        return found

    @property
    def _others(self) -> list[str]:
        names = [name for name in _EFFECTS if name in self.overlap.names]
        return [name for name in names if name != "items" or not self.data.needs_catalogue]

    def _of_catalogue(self) -> dict[str, int]:
        sources, overlap = self.data.item_sources(self.model), self.overlap
        models, own = self.data.inputs.models, model_input(self.model)
        ordered: Sequence[str] = ()
        if models[self.model].is_baseline and models[self.model].control != "ceiling":
            ordered = sources.baselines
        found = {}
        if tables := sources.catalogue or ordered:
            borrowed = tables[0] in set(map(model_input, models)) - {own} or len(tables) > 1
            size = overlap.size(catalogue_name(tables) if sources.catalogue else own)
            if any(model.own_items is not None for model in models.values()):
                found["catalogue_from_other_models"] = size * borrowed
        if sources.catalogue:
            name = catalogue_name(sources.catalogue)
            found["no_catalogue_overlap"] = not overlap.shared("truth", name)
            others = {catalogue_name(self.data.item_sources(m).catalogue) for m in models} - {name}
            sizes = [overlap.size(o) - 2 * overlap.shared(name, o) for o in others]
            if sizes:
                found["catalogue_items"] = overlap.size(name)
                found["catalogues_differ"] = overlap.size(name) + max(sizes)
        return found
