"""Whether a model knows more about the items that `train` lacks than their content can tell.

An honest model may list such new items, and may hit them well. But it cannot know which of them
will get test events, so it also has some that get none. Nor can it know which user takes each: it
shows an item to all who may like it. A model that was fitted on the test events knows both.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recspark.aggregators.base import Aggregator, Totals, once
from recspark.aggregators.by_item import ByItem, as_columns, by_item, one_row
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, refusal
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.checks.rivals import is_log
from recspark.core.ragged import Array, distinct
from recspark.core.sums import Sums
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.conventions import FEW_ROWS

_TERMS = ("pairs", "first", "first_room", "near", "near_room")
"""What is counted of a model's relevant pairs. A pair is `first` if it is within as many ranks as
its list has relevant items, and `near` if within ten. `room` is how many a perfect model has so."""
_KINDS = ("known", "new", "lone")
"""Items that training has, those that it lacks, and those of them that only one list wanted."""
_NEAR = 10
_MOST = 0.5
"""The share of its room from which a model is said to know the pairs."""
_FEWEST_HITS, _FEWEST_ITEMS, _FEWEST_VECTORS = 20, 5, 20
_IDLE_SHARE = 0.1
"""Of its new items, a model that was fitted on the test events has at most so many without any."""


@dataclass(eq=False)
class HitsByItem(ByItem, Aggregator):
    """Each model's `_TERMS` for each of the `_KINDS` of item.

    The items that a task can see to be known share one sum. The others are sent one by one, beside
    the items of `train`, since another task may have their training events.
    """

    models: Sequence[str]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        is_in_doubt = "train" in run.inputs and not run.spec.conventions.new_items
        models = run.models.items() if is_in_doubt and not _hands_items_over(run) else ()
        yield cls([name for name, model in models if not (model.is_baseline or model.is_policy)])

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        if not self.models:
            return
        catalogue = batch.context.catalogue
        shared = ["train"] * ("train" in catalogue.tables)
        for name in {"train", "seen", "validation"}.difference(shared):
            yield by_item("known", distinct(batch.context.rows(name).columns["item"]))
        for name in self.models:
            items = batch.models[name].context.relevant.ids
            is_known = catalogue.index(shared).find(items) >= 0
            for term, amounts in zip(_TERMS, _terms(batch.models[name]), strict=True):
                yield by_item((name, term), items, amounts * ~is_known)
                yield one_row(amounts[is_known].sum(), label=(name, term, "known"))

    def shrink(self, total: Sums) -> Sums:
        """From items to a row for each model, with its terms and its hit items for each kind."""
        _, sums = as_columns(total)
        is_new, rows = sums["known"] == 0, []
        for name in self.models:
            terms = np.column_stack([*(sums[name, t] for t in _TERMS), sums[name, "near"] > 0])
            kinds = ~is_new, is_new, is_new & (sums[name, "pairs"] == 1)
            rows.append(np.concatenate([terms[kind].sum(axis=0) for kind in kinds]))
            rows[-1][: len(_TERMS)] += [sums[name, term, "known"].sum() for term in _TERMS]
        return Sums.of(None, np.arange(len(rows)), np.array(rows))

    def result(self, total: Sums) -> dict[str, Counter[str]]:
        """Each model's counts, under names such as `new_first` and `new_items`."""
        names = [f"{kind}_{term}" for kind in _KINDS for term in (*_TERMS, "items")]
        return {
            self.models[key]: Counter(dict(zip(names, map(round, values), strict=True)))
            for key, values in zip(total.key, total.values, strict=True)
        }


def _hands_items_over(run: RunFacts) -> bool:
    """Whether models rightly know new items: as a log's rows, as candidates, or from a history."""
    has_history = "history" in run.split or "history" in run.truth.roles
    return run.is_labelled or "candidates" in run.by_user or has_history


def _terms(values: ModelValues) -> list[Array]:
    """`(relevant,)` each: the `_TERMS`. Ranks beyond the run's largest k may only be estimates."""
    ranks = values.ranked.relevant_ranks
    relevant = ranks.relevant[ranks.shape.owner]
    deepest = max(values.context.spec.cuts, default=np.inf)
    terms = [np.ones(len(relevant))]
    for wanted in (relevant, np.maximum(relevant, _NEAR)):
        depth = np.minimum(wanted, deepest)
        is_hit = (ranks.tied > 0) & (ranks.above + ranks.tied <= depth)
        terms += [is_hit, np.minimum(depth / relevant, 1)]
    return terms


def foresight(counts: Counter[str], new_items: int, idle_items: int) -> str | None:
    """The evidence that a model knows who takes each new item, if it is strong.

    Args:
        counts: The model's counts from `HitsByItem`.
        new_items: How many items it has that `train` lacks.
        idle_items: How many of those have no test event.
    """

    def knows(kind: str, term: str) -> bool:
        return counts[f"{kind}_{term}"] >= max(_MOST * counts[f"{kind}_{term}_room"], _FEWEST_HITS)

    if idle_items > _IDLE_SHARE * new_items or counts["new_items"] < _FEWEST_ITEMS:
        return None
    if knows("new", "first") and knows("known", "first"):
        hits = part_of(counts["new_first"], counts["new_pairs"], "relevant pairs")
        return f"It puts {hits} with such an item at the very top of their lists"
    if knows("lone", "near") and knows("known", "near"):
        hits = part_of(counts["lone_near"], counts["lone_pairs"], "such items")
        return f"It hits {hits} that only one user took, for just that user"
    return None


def vectors_from_test_events(counts: Counter[str], new_items: int, idle_items: int) -> str | None:
    """The evidence that a factor model has its vectors for new items from the test events.

    Vectors that come from content cover a catalogue, and so also new items that nobody takes. So
    for factors it is enough that all new items have test events, and are hit as others are.
    """
    if new_items < _FEWEST_VECTORS or idle_items > FEW_ROWS * new_items:
        return None
    new, known = (
        counts[f"{kind}_near"] / max(counts[f"{kind}_pairs"], 1) for kind in ("new", "known")
    )
    if counts["new_near"] < _FEWEST_HITS or new < _MOST * known:
        return None
    return f"It hits {new:.0%} of the relevant pairs with such an item, and {known:.0%} of the rest"


@once
def _counts_by_model(totals: Totals) -> dict[str, Counter[str]]:
    aggregator, sums = totals.of(HitsByItem)
    return aggregator.result(sums)


@refusal
def fitted_on_test_events(evidence: Evidence) -> Iterator[str]:
    """A model must not know the items that only the test events have as well as all others."""
    counts = _counts_by_model(evidence.totals).get(evidence.name)
    if counts is None or is_log(evidence.counts):
        return
    overlap, own = evidence.overlap, model_input(evidence.name)
    new, tested = overlap.size(own) - overlap.shared(own, "train"), overlap.new(own)
    found = foresight(counts, new, new - tested)
    if evidence.model.has_vectors:
        found = found or vectors_from_test_events(counts, new, new - tested)
    if found:
        yield ambiguity(
            f"{evidence.model.label} looks fitted on the test events. It has "
            f"{new:,} items that train lacks, and {tested:,} of them have test events. {found}.",
            "If it has seen the test events: fit it on the training events alone",
            convention(
                "If it knows these items by their content, or from events that train leaves out",
                "new_items",
                "known",
            ),
        )
