"""Whether the inputs share their ids, and the models their catalogue."""

from collections.abc import Iterator

from recspark.aggregators.coverage import Spread, spreads
from recspark.aggregators.overlap import catalogue_name
from recspark.checks.base import Evidence, Found, Reach, check, refusal
from recspark.checks.truth import is_restricted
from recspark.checks.unmatched import EFFECTS
from recspark.core.groups import OVERALL
from recspark.rankers.context import model_input
from recspark.spec.segments import ALL


@check("error", "The lists and the truth share no user", Reach.ALL_OBJECTIVES)
def no_user_overlap(evidence: Evidence) -> bool:
    """No user is in both the lists and the truth. Check that they use the same user ids: the values
    say nothing about the model.
    """
    return not evidence.counts["users_in_both"]


@check("error", "The lists and the truth share no request", Reach.ALL_OBJECTIVES)
def no_request_overlap(evidence: Evidence) -> bool | None:
    """No request is in both the lists and the truth. Check that they use the same request ids: the
    values say nothing about the model.
    """
    if not evidence.run.has_requests:
        return None
    return bool(evidence.counts["users_in_both"]) and not evidence.counts["lists_in_both"]


@refusal
def vectors_for_other_requests(evidence: Evidence) -> Iterator[str]:
    """If the truth has none of a model's requests, every list would be empty and score 0."""
    model, counts = evidence.model, evidence.counts
    if not model.has_vectors or not evidence.run.has_requests or counts["lists_in_both"]:
        return
    has_requests = "request" in model.tables[0].read_as
    if has_requests and counts["lists_served"] and counts["lists_with_truth"]:
        users = model.tables[0]
        yield (
            f"{users.label} has vectors for {counts['lists_served']:,} requests, and the truth has "
            f"none of them. Check that both have the same ids of users and, in "
            f"{users.columns.request!r}, of requests, and that they are from the same split."
        )


@check("error", "The lists and the truth share no item")
def no_item_overlap(evidence: Evidence) -> bool:
    """No item is in both the lists and the truth. Check that they use the same item ids, and that
    no cell holds several without being named under lists: the values say nothing about the model.
    """
    shared = evidence.overlap.shared(model_input(evidence.name), "truth")
    return not (evidence.counts["hits"] or shared)


@check("warning", "The training data shares no ids with the rest", Reach.WITHOUT_TRUTH)
def no_train_overlap(evidence: Evidence) -> bool | None:
    """train shares no user, or no item, with the lists and the truth, so nothing counts as seen.
    That is right for a split by user. Otherwise check its ids, and that its window holds events.
    """
    if "train" not in evidence.run.by_user:
        return None
    counts, overlap = evidence.counts, evidence.overlap
    if counts["seen_items_removed"] or counts["truth_seen_removed"]:
        return False
    shares_users = counts.get("users_in_train", 1)
    shares_items = any(
        overlap.shared(own, "train") for own in ("truth", model_input(evidence.name))
    )
    return not (shares_users and shares_items)


@check("error", "No relevant item is a candidate")
def no_candidate_overlap(evidence: Evidence) -> bool | None:
    """No relevant item is among the candidates and unblocked. Check the ids of those inputs: the
    values say nothing about the model.
    """
    if not is_restricted(evidence):
        return None
    return evidence.counts["relevant_outside_candidates"] == evidence.counts["truth_relevant"]


@check("warning", reach=Reach.LISTS)
def unmatched_inputs(evidence: Evidence) -> Found | None:
    """Other inputs that share no id with the rest, where that has not stopped the run."""
    names = [name for name in EFFECTS if name in evidence.overlap.names and name != "train"]
    if evidence.run.needs_catalogue:  # `no_catalogue_overlap` then looks at the items.
        names = [name for name in names if name != "items"]
    if not names:
        return None
    sentences = []
    for name in filter(evidence.overlap.size, names):
        if role := _unmatched_role(evidence, name):
            label = evidence.run.inputs[name].label
            sentences.append(
                f"{label} shares no {role} id with the other inputs, so {EFFECTS[name]}. "
                "Check that its ids are spelled alike: '007' is not 7."
            )
    return Found(len(sentences), message=" ".join(sentences))


def _unmatched_role(evidence: Evidence, name: str) -> str | None:
    """`item` or `user`, if an input shares none of those with the others."""
    own = model_input(evidence.name)
    others = {own} if name == "candidates" else {own, "truth", "train", "items"} - {name}
    if not any(evidence.overlap.shared(name, other) for other in others):
        return "item"
    return "user" if evidence.counts.get(f"users_in_{name}") == 0 else None


@check("error", "The catalogue and the truth share no item")
def no_catalogue_overlap(evidence: Evidence) -> bool | None:
    """No item is in both the catalogue and the truth. Check its ids: auc, accuracy and coverage say
    nothing about the model.
    """
    if not (catalogue := evidence.model.sources.catalogue):
        return None
    return not evidence.overlap.shared("truth", catalogue_name(catalogue))


@check("warning", "The catalogue is borrowed from other models", Reach.LISTS)
def catalogue_from_other_models(evidence: Evidence) -> int | None:
    """Items of the run's factor models, which stand in as the catalogue of this baseline or stage.
    Its values then change with those models. Give items or train to fix the catalogue.
    """
    if not any(model.has_vectors for model in evidence.run.models.values()):
        return None
    sources, own = evidence.model.sources, model_input(evidence.name)
    orders_items = evidence.model.is_baseline and evidence.model.control != "ceiling"
    tables = sources.catalogue or (sources.baselines if orders_items else ())
    if not tables:
        return None
    of_others = set(map(model_input, evidence.run.models)) - {own}
    if of_others.isdisjoint(tables):
        return 0
    return evidence.overlap.size(catalogue_name(tables) if sources.catalogue else own)


@check("warning", "The models have different catalogues", Reach.LISTS)
def catalogues_differ(evidence: Evidence) -> Found | None:
    """Items that are in only one of this model's catalogue and another model's, so that their auc,
    accuracy and coverage do not compare. Give items, to have one catalogue.
    """
    if not (catalogue := evidence.model.sources.catalogue):
        return None
    own, overlap = catalogue_name(catalogue), evidence.overlap
    catalogues = (model.sources.catalogue for model in evidence.run.models.values())
    if not (others := set(map(catalogue_name, catalogues)) - {own}):
        return None
    size = overlap.size(own)
    in_one = max(size + overlap.size(other) - 2 * overlap.shared(own, other) for other in others)
    return Found(in_one, in_one / size if size else None)


@check("warning", reach=Reach.WITHOUT_TRUTH)
def items_outside_catalogue(evidence: Evidence) -> Found | None:
    """Distinct top-k items that the catalogue lacks. They keep their slots and do not count as
    covered.
    """
    if not evidence.spec.catalogue:
        return None
    largest_k = max(metric.k or 0 for metric in evidence.spec.catalogue)
    spread = spreads(evidence.totals).get(((evidence.name, OVERALL, ALL), largest_k), Spread())
    shown = spread.covered + spread.outside
    return Found(spread.outside, spread.outside / shown if shown else None)
