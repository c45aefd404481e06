"""Account for every user and row of a run: what each list adds to each check."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recspark.checks.list_counts import depth_counts, overlap_counts, rank_counts, repeat_counts
from recspark.checks.validation import validation_counts
from recspark.core.ragged import Array, find
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.context import BatchContext, model_input
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues

OTHER_INPUTS = ("train", "users", "candidates", "blocked", "seen", "predicted_rewards")
"""The feeds, beside the truth and the models, whose rows without an id are counted."""


@dataclass(eq=False)
class Counts(Accumulator[EvaluatedBatch]):
    """Each model's counts by name. Those that are no checks serve the findings."""

    pairs_in_train: bool = False
    """Whether to count the truth's pairs that `train` has too, although they stay."""
    by_rank: Collection[str] = ()
    """The models whose lists a rank orders."""
    own: Collection[str] = ()
    """The models that are no baselines."""
    by_objective: bool = False
    """Whether a row may lack a grade since the objective does not apply to it."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        shared = self._of_inputs(batch.context)
        for model, values in batch.models.items():
            same = values.context.rows("truth") is batch.context.rows("truth")
            counts = dict(shared) if same else self._of_inputs(values.context)
            counts |= (
                _of_users(model, values)
                | _of_model(values)
                | {"all_relevant": shared["truth_relevant"]}
            )
            if model_input(model) in batch.context.batch.rows:
                counts |= _of_feed(values, model_input(model), by_rank=model in self.by_rank)
            if "validation" in batch.context.batch.rows and model in self.own:
                counts |= validation_counts(values)
            if model in self.own:
                counts |= depth_counts(values)
            totals = np.array([[count.sum()] for count in counts.values()], np.int64)
            each = np.arange(len(counts))
            yield Sums([(model, name) for name in counts], each, 0 * each, totals)

    def _of_inputs(self, context: BatchContext) -> dict[str, Array]:
        counts = _of_inputs(context)
        if self.by_objective:
            counts["truth_without_label"] = counts.pop("truth_invalid_relevance")
        if self.pairs_in_train:
            pairs = context.set_of(context.rows("truth"))
            counts["pairs"] = pairs.shape.lengths
            counts["pairs_in_train"] = pairs.within(context.items("train"))
        return counts

    def result(self, total: Sums, model: str) -> Counter[str]:
        """One model's counts."""
        return Counter({name: int(n[0, 0]) for (of, name), _, n in total.by_group() if of == model})


def _of_inputs(context: BatchContext) -> dict[str, Array]:
    truth, relevant = context.rows("truth"), context.relevant.shape.lengths
    shapes = [truth.shape, context.usable("truth").shape, *(s.shape for s in context.truth_steps)]
    lost = ("invalid_relevance", "duplicates", "not_relevant", "seen_removed", "outside_removed")
    others = {name: context.rows(name) for name in OTHER_INPUTS}
    return {
        "truth_rows": truth.read,
        "truth_null_ids": truth.without_ids,
        **{
            f"truth_{n}": a.lengths - b.lengths
            for n, (a, b) in zip(lost, pairwise(shapes), strict=True)
        },
        "truth_relevant": relevant,
        "lists_with_truth": relevant > 0,
        "relevant_outside_candidates": relevant - context.reachable.shape.lengths,
        "other_null_ids": np.array([rows.without_ids for rows in others.values()]),
        **{f"null_ids_in_{name}": rows.without_ids for name, rows in others.items()},
        **{f"rows_in_{name}": rows.read for name, rows in others.items()},
    }


def _of_feed(values: ModelValues, feed: str, *, by_rank: bool) -> dict[str, Array]:
    context = values.given
    counts = rank_counts(context, feed) if by_rank else {}
    if "item" in context.rows(feed).columns and values.ranker.has_order:
        counts |= repeat_counts(values.context, feed) | overlap_counts(values, feed)
    if values.labelled_only:
        counts["rows_without_label"] = context.rows(feed).read - values.context.rows(feed).read
        counts["list_rows"] = values.ranked.rows.read + counts["rows_without_label"]
    if context.spec.conventions.padding is not None:
        counts["padding_removed"] = (
            context.batch.rows[feed].read - context.rows(feed).read
        ) * context.own
    return counts


def _of_users(model: str, values: ModelValues) -> dict[str, Array]:
    """A user is of a kind if any of their lists is."""
    context, served, evaluated = values.context, values.ranked.served, _evaluated(values)
    has_truth, has_user = values.relevant_ranks.relevant > 0, context.batch.has_user
    masks = {
        "truth": has_truth,
        "served": served,
        "both": served & has_truth,
        "listed": has_user & (values.ranked.rows.read > 0),
        "judged": has_user & (context.rows("truth").read > 0),
        "evaluated": evaluated,
        "train": context.train_events > 0,
        **{name: context.rows(name).shape.lengths > 0 for name in ("users", "blocked", "seen")},
    }
    found = context.by_user.any(("users", model), context.batch, list(masks.values()))
    has = dict(zip(masks, found, strict=True))
    is_user = has["served"] | has["listed"] | has["judged"] | has["evaluated"]
    return {
        "users": is_user,
        "users_evaluated": has["evaluated"],
        "users_with_truth": has["truth"],
        "users_with_list_and_truth": has["both"],
        "users_without_list": has["truth"] & ~has["both"],
        "users_without_factors": has["truth"] & ~has["both"],
        "users_without_truth": has["served"] & ~has["truth"],
        "users_without_either": is_user & ~has["served"] & ~has["truth"],
        "cold_users": has["evaluated"] & ~has["train"],
        "users_without_attributes": has["evaluated"] & ~has["users"],
        "users_in_both": has["listed"] & has["judged"],
        **{
            f"users_in_{name}": is_user & has[name]
            for name in {"train", "blocked", "seen"} & context.batch.rows.keys()
        },
    }


def _evaluated(values: ModelValues) -> Array:
    """The population or, in a run of only metrics of rows, the lists that have such rows."""
    spec = values.context.spec
    return values.has_value if len(spec.pointwise) == len(spec.metrics) else values.evaluated


def _of_model(values: ModelValues) -> dict[str, Array]:
    context, ranked, evaluated = values.context, values.ranked, _evaluated(values)
    placed, served, rows, spec = values.relevant_ranks, ranked.served, ranked.rows, context.spec
    has_truth, judged = placed.relevant > 0, context.rows("truth").shape.lengths > 0
    hits = placed.shape.count(placed.tied > 0)
    missed = context.reachable.shape.lengths - hits
    counts = {
        "lists": served | judged | evaluated | (rows.read > rows.without_ids),
        "lists_evaluated": evaluated,
        "lists_served": served,
        "lists_in_both": judged & (rows.read > 0),
        "requests_without_list": has_truth & ~served,
        "short_lists": evaluated & served & (placed.scored < max(spec.cuts, default=0)),
        "ties_across_k": evaluated & (ranked.tied_across_k > 0),
        "list_rows": rows.read,
        "null_ids": rows.without_ids,
        "invalid_scores": rows.invalid,
        "duplicates": rows.duplicates,
        "seen_items_removed": rows.seen,
        "outside_candidates": rows.barred,
        "rows_ranked": placed.scored,
        "repeated_lists": rows.arrays > 1,
        "relevant_without_factors": missed[served],
        "relevant_outside_catalogue": missed - placed.unscored_relevant,
        "hits": hits,
    }
    if "channels" in context.rows(context.feed or "").columns:
        counts["in_other_channels"] = rows.other_channels
    if spec.pointwise and (scored := placed.predictions) is not None:
        counts["true_pairs"], counts["pairs_without_prediction"] = _skipped(values, scored.keys)
        counts["rows_not_evaluated"] = np.isnan(scored.grade) & np.isnan(scored.label)
    elif spec.reads_rows and context.feed and "item" in context.rows(context.feed).columns:
        listed = context.items(context.feed)
        counts["pairs_asked"], counts["pairs_skipped"] = _skipped(values, listed.keys)
    for metric in spec.metrics if spec.conventions.precision_denominator == "k" else ():
        if metric.k and metric.name in ("precision", "f1"):
            counts[f"reachable_{metric.k}"] = np.minimum(placed.relevant[evaluated], metric.k)
    return counts


def _skipped(values: ModelValues, scored: Array) -> tuple[Array, Array]:
    """Each list's pairs in the truth, and those whose key is not among the `scored`."""
    context, conventions = values.context, values.context.spec.conventions
    pairs, rows = context.shown(context.items("truth")), context.rows(context.feed or "")
    skipped = find(scored, pairs.keys) < 0
    if conventions.invalid_scores == "drop" and "item" in rows.columns:
        skipped &= ~np.isin(pairs.keys, context.keys(rows))
    asked = context.own & (values.ranked.served | (conventions.population != "served"))
    return pairs.shape.lengths[asked], pairs.shape.count(skipped)[asked]
