"""Say in plain words when a run's numbers would mislead, with the evidence and what to do."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone
from typing import Any, NamedTuple

from recspark.checks.list_counts import PARTS
from recspark.checks.validation import SLOT_PARTS
from recspark.checks.weak_spots import RANKING, advantage, losses_of, quality_metric
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CheckRow,
    ComparisonRow,
    MetricRow,
    Severity,
    counted,
    label_of,
    with_interval,
)

LARGE_K_SHARE = 0.1
LOW_PRECISION_CAP = 0.5
HIGH_AUC, POOR_TOP = 0.8, 0.1
OVERLAP_SHARE, KEPT_OVERLAP_SHARE = 0.05, 0.9
SEEN_SHARE = 0.25
VALIDATION_SHARE = 0.01
WINDOW_MISSING_SHARE = 0.05
CALIBRATED = 0.9, 1.1
REVERSED_DEPTH, REVERSED_ERRORS = 0.55, 3

SEGMENT_LOSS = "segment_loss"
"""`fail_on` passes over this finding: an older model has it wherever a newer one is better."""

_TOP_METRICS = ("ndcg", "map", "hit_rate", "mrr", "recall", "precision", "f1", "r_precision")
_AUCS = ("auc", "list_auc", "gauc")
_POWER_FACTOR = 2.04
"""((1.96 + 0.84) / 1.96)^2: from a difference at the interval's edge to one seen 4 times in 5."""


@dataclass(frozen=True)
class Facts:
    """What a run knows of one model. `metrics` and `comparisons` are overall, and macro."""

    spec: MetricSpec
    models: Mapping[str, Model]
    counts: Mapping[str, int]
    metrics: Sequence[MetricRow]
    comparisons: Sequence[ComparisonRow]
    window: Mapping[str, Any]
    """The note of the truth's split."""
    has_train: bool
    calibration: Sequence[MetricRow] = ()
    """That metric, overall and in each segment value."""
    all_comparisons: Sequence[ComparisonRow] = ()
    """Those of the whole run, also by segment."""
    model: str = ""

    @property
    def lead(self) -> list[ComparisonRow]:
        """The comparisons on the first metric of ranking quality."""
        rows = [row for row in self.comparisons if row.metric in RANKING]
        return [row for row in rows if label_of(row) == label_of(rows[0])]


class Finding(NamedTuple):
    """`evidence` is always shown, and `advice` when the finding fires."""

    fires: bool
    evidence: str
    advice: str
    total: int = 1
    share: float | None = None
    severity: Severity = "warning"


def _no_better_than(facts: Facts, control: str, advice: str) -> Finding | None:
    rows = [row for row in facts.lead if facts.models[row.against].control == control]
    if not (rows := [row for row in rows if row.difference is not None]):
        return None
    row = min(rows, key=lambda row: -math.inf if row.ci_low is None else row.ci_low)
    fires = row.ci_low is None or row.ci_low <= 0
    difference = with_interval(row.difference, row.ci_low, row.ci_high)
    verdict = "is not shown to be better" if fires else "is better"
    evidence = f"The model {verdict} than {row.against}: {label_of(row)} differs by {difference}."
    return Finding(fires, evidence, advice)


def no_better_than_chance(facts: Facts) -> Finding | None:
    advice = "Check the ids, the direction of the scores, and the users without a list."
    return _no_better_than(facts, "chance", advice)


def no_better_than_popular(facts: Facts) -> Finding | None:
    advice = "See in which segments it loses, and serve popular items there."
    return _no_better_than(facts, "popular", advice)


def order_looks_reversed(facts: Facts) -> Finding | None:
    if not (lists := facts.counts.get("lists_with_hit")):
        return None
    beyond = facts.counts["depth_beyond_middle"]
    depth = 0.5 + beyond / PARTS / lists
    # In a random order, each list's hits are as likely before its middle as beyond it.
    is_clear = beyond > REVERSED_ERRORS * math.sqrt(facts.counts["depth_beyond_middle_squared"])
    return Finding(
        is_clear and depth > REVERSED_DEPTH,
        f"The hits stand {depth:.0%} of the way down their lists. A random order has 50%.",
        "The order looks reversed. If the score is a distance, of which the lowest is best, name "
        "it as columns.rank and set columns.score to null.",
    )


def too_few_users(facts: Facts) -> Finding | None:
    if not (rows := [row for row in facts.lead if row.difference is not None]):
        return None
    for row in rows:
        low, high = (row.ci_low or 0), (row.ci_high or 0)
        if row.difference and low <= 0 <= high and (row.ci_low is not None or row.users < 2):
            evidence = (
                f"{counted(row.users, 'user')} cannot tell the difference to {row.against} in "
                f"{label_of(row)} from 0: {with_interval(row.difference, row.ci_low, row.ci_high)}."
            )
            needed = row.users * _POWER_FACTOR * ((high - low) / 2 / row.difference) ** 2
            about = f"about {float(f'{needed:.2g}'):,.0f}" if needed else "more"
            advice = f"Evaluate on {about} users or a longer window, or treat the two as equal."
            return Finding(True, evidence, advice)
    return Finding(False, f"No difference in {label_of(rows[0])} is within its error.", "")


def segment_loss(facts: Facts) -> Finding | None:
    if (metric := quality_metric(facts.all_comparisons)) is None:
        return None
    each = losses_of(facts.model, facts.all_comparisons, metric)
    each = [one for one in each if facts.models[one.against].control != "ceiling"]
    if not (tested := {(row.segment, row.segment_value) for one in each for row in one.tested}):
        return None
    spots = [row for one in each if not one.is_broad for row in one.lost]
    rows = sorted(spots or (row for one in each for row in one.lost), key=advantage)
    if not rows:
        evidence = f"{metric} is clearly worse in none of {counted(len(tested), 'segment value')}."
        return Finding(False, evidence, "", share=0.0)
    named = [
        f"For {row.segment} = {row.segment_value} ({counted(row.users, 'user')}), the model is "
        f"worse than {row.against}: {metric} differs by "
        f"{with_interval(row.difference, row.ci_low, row.ci_high)}."
        for row in rows[:3]
    ]
    named += [f"The table comparisons has {len(rows) - 3:,} more."] * (len(rows) > 3)
    advice = "Serve those users the other model, or find what this one lacks for them."
    lost = len({(row.segment, row.segment_value) for one in each for row in one.lost})
    return Finding(
        True,
        " ".join(named),
        advice if spots else "It loses in most values of every segment, so it is the weaker model.",
        lost,
        lost / len(tested),
        "warning" if spots else "info",
    )


def k_large_share(facts: Facts) -> Finding | None:
    size, k = facts.counts.get("catalogue"), max(facts.spec.cuts, default=0)
    if not (size and k):
        return None
    share = min(k / size, 1)
    return Finding(
        share >= LARGE_K_SHARE,
        f"k = {k:,} is {share:.1%} of the {size:,} items, so a random order has about that recall.",
        "Read the values beside chance, or take a smaller k.",
        share=share,
    )


def k_caps_precision(facts: Facts) -> Finding | None:
    k = max((row.k or 0 for row in facts.metrics if row.metric == "precision"), default=0)
    if (cap := _precision_cap(facts, k)) is None:
        return None
    return Finding(
        cap < LOW_PRECISION_CAP,
        f"With these users' numbers of relevant items, precision@{k} can reach {cap:.3g} at most.",
        "Use recall or NDCG, which can reach 1, or take a smaller k.",
    )


def _precision_cap(facts: Facts, k: int | None) -> float | None:
    reachable, users = facts.counts.get(f"reachable_{k}"), facts.counts["lists_evaluated"]
    return reachable / k / users if reachable and k else None


def auc_hides_poor_top(facts: Facts) -> Finding | None:
    known = [row for row in facts.metrics if row.value is not None]
    aucs = [row for row in known if row.metric in _AUCS]
    tops = [row for row in known if row.metric in _TOP_METRICS]
    if not (aucs and tops):
        return None
    auc = max(aucs, key=lambda row: row.value or 0)
    top = min(tops, key=lambda row: (row.k or math.inf, _TOP_METRICS.index(row.metric)))
    best = _precision_cap(facts, top.k) if top.metric in ("precision", "f1") else None
    return Finding(
        (auc.value or 0) >= HIGH_AUC and (top.value or 0) < POOR_TOP * (best or 1),
        f"{auc.metric} is {auc.value:.3f} and {label_of(top)} is {top.value:.3g}.",
        "AUC rewards beating the many items that nobody would show. Decide on the top of the list.",
    )


def train_test_overlap(facts: Facts) -> Finding | None:
    counts = facts.counts
    severity: Severity = "warning"
    if "pairs" in counts:
        both, total, limit = counts["pairs_in_train"], counts["pairs"], KEPT_OVERLAP_SHARE
        advice = (
            "A model can score by memory. Check that the test events were kept out of train. If "
            "users really repeat so much, give both inputs their times, which then show it."
        )
        severity = "warning" if counts.get("train_after_test") == 0 else "error"
    elif facts.has_train and facts.spec.conventions.seen == "exclude":
        both, limit = counts["truth_seen_removed"], OVERLAP_SHARE
        total = both + counts["truth_relevant"] + counts["truth_outside_removed"]
        advice = (
            "They left the truth. Check that the test events were kept out of train, or if users "
            "come back to items, set conventions.seen to keep."
        )
    else:
        return None
    evidence = f"{both:,} of the truth's {total:,} pairs of a user and an item are also in train."
    return Finding(both >= limit * total, evidence, advice, both, both / total, severity)


def seen_items_fill_lists(facts: Facts) -> Finding | None:
    seen, rows = facts.counts["seen_items_removed"], facts.counts["list_rows"]
    if not facts.has_train or facts.spec.conventions.seen == "keep" or not rows:
        return None
    return Finding(
        seen >= SEEN_SHARE * rows,
        f"{seen:,} of {rows:,} recommendations are items that the user had in train.",
        "They were removed before the cut at k. If production shows them, set conventions.seen "
        "to keep.",
        seen,
        seen / rows,
    )


def validation_items_fill_lists(facts: Facts) -> Finding | None:
    if not (slots := facts.counts.get("top_slots")):
        return None
    taken, k = facts.counts["validation_in_top"] / SLOT_PARTS, min(facts.spec.cuts, default=10)
    return Finding(
        taken >= VALIDATION_SHARE * slots,
        f"{taken:,.0f} of the {slots:,} slots in the top {k} hold an item that the user had in the "
        "validation part.",
        "They count as misses, since validation_seen is false.",
        math.ceil(taken),
        taken / slots,
    )


def lists_after_cutoff(facts: Facts) -> Finding | None:
    if not (rows := facts.counts.get("rows_dated")):
        return None
    late, start = facts.counts["rows_made_late"], facts.window.get("start")
    when = f"the test began at {start}" if start else "the truth's last event"
    return Finding(
        late > 0,
        f"{late:,} of {rows:,} rows were made after {when}.",
        "The model may have seen the test events. Take older lists, or a later cutoff. If they "
        "were made from earlier data, say so: columns=rs.Columns(created=None), or in YAML "
        "columns: {created: null}.",
        late,
        late / rows,
        "error",
    )


def items_after_cutoff(facts: Facts) -> Finding | None:
    if not (items := facts.counts.get("items")):
        return None
    new = facts.counts["new_items"]
    return Finding(
        new > 0,
        f"{new:,} of the model's {items:,} items have test events and no training events.",
        "Unless it knows items by their content or from older events, it was trained on the "
        "future. Train it on the split's training part.",
        new,
        new / items,
    )


def incomplete_test_window(facts: Facts) -> Finding | None:
    if not all(key in facts.window for key in ("start", "end", "last_event")):
        return None
    start, end, last = (
        datetime.fromisoformat(facts.window[k]) for k in ("start", "end", "last_event")
    )
    # An event at midnight may stand for its whole day.
    covered = last + timedelta(days=last.time() == time())
    missing = (end - covered) / (end - start)
    return Finding(
        missing > WINDOW_MISSING_SHARE or end > datetime.now(timezone.utc),
        f"The test window ends at {end.isoformat()}, and the last event is at {last.isoformat()}.",
        "Hits are missing, so the values do not compare with those of a whole window. Run again "
        "once the events are in.",
        share=min(max(missing, 0), 1),
    )


def miscalibrated(facts: Facts) -> Finding | None:
    rows = [row for row in facts.calibration if row.ci_low and row.ci_high and row.users >= 30]
    if not rows:
        return None
    low, high = CALIBRATED
    off = [row for row in rows if (row.ci_high or 0) < low or (row.ci_low or 0) > high]
    named = [
        ("overall" if row.segment == ALL else f"for {row.segment} = {row.segment_value}")
        + f", {with_interval(row.value, row.ci_low, row.ci_high)}"
        for row in sorted(off, key=lambda row: -abs(math.log(row.value or 1)))[:5]
    ]
    evidence = f"The scores add up to a multiple of the observed rate: {'; '.join(named)}."
    return Finding(
        bool(off),
        evidence if off else f"No group's calibration is shown to be outside {low} to {high}.",
        "Recalibrate the model there before its scores are used as probabilities.",
        len(off),
    )


FINDINGS: dict[str, Callable[[Facts], Finding | None]] = {
    rule.__name__: rule
    for rule in (
        *(no_better_than_chance, no_better_than_popular, too_few_users, segment_loss),
        *(order_looks_reversed, k_large_share, k_caps_precision, auc_hides_poor_top),
        *(train_test_overlap, seen_items_fill_lists, validation_items_fill_lists),
        *(lists_after_cutoff, items_after_cutoff, incomplete_test_window, miscalibrated),
    )
}


def finding_rows(facts: Facts, names: Iterable[str] = FINDINGS) -> Iterator[CheckRow]:
    """A row of `checks` for each finding that the run has the means to test."""
    for name in names:
        found = FINDINGS[name](facts)
        if found and found.fires:
            message = f"{found.evidence} {found.advice}"
            yield CheckRow(facts.model, name, found.total, found.share, found.severity, message)
        elif found:
            yield CheckRow(facts.model, name, 0, found.share, "ok", found.evidence)
