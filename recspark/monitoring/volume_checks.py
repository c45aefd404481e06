"""What a run lacks of that which the runs before it had. See docs/monitoring.md."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist, median
from typing import NamedTuple

from recspark.monitoring.references import for_volume, how_to_accept, since_acceptance
from recspark.monitoring.snapshots import (
    VOLUME_CHECKS,
    RunSnapshot,
    changed_activity_bounds,
    redefined,
)
from recspark.spec.keys import split_objective
from recspark.spec.segments import ALL
from recspark.spec.tables import CheckRow, MetricRow, counted, some_of

NAMES = VOLUME_CHECKS
COUNTS = ("users_evaluated", "truth_relevant", "list_rows")
"""All that the losses read of an earlier run's `checks`."""
REFERENCE_RUNS = 3
"""A count is set beside its median over so many runs, so that one odd night is no yardstick."""
LARGE_SHARE = 0.2

_LEVEL = 0.01
_Key = tuple[str, str]


class _Loss(NamedTuple):
    """A fall beyond chance."""

    total: int
    share: float
    text: str


def references(earlier: Sequence[RunSnapshot], model: str) -> list[RunSnapshot]:
    """The runs whose counts a model's are held against. Both lists have the latest first."""
    return since_acceptance(for_volume(earlier, model))[:REFERENCE_RUNS]


def volume_rows(now: RunSnapshot, earlier: Sequence[RunSnapshot]) -> Iterator[CheckRow]:
    """The volume checks of each model that is no baseline. `earlier` has the latest run first."""
    for model in now.own_models:
        sound = [run for run in references(earlier, model) if not redefined(run, now, ())]
        with_model = [run for run in sound if any(row.model == model for row in run.metrics)]
        runs = with_model or sound
        if not runs:
            continue
        since = f"the {REFERENCE_RUNS} runs up to {runs[0].date}"
        if len(runs) < REFERENCE_RUNS:
            runs, since = runs[:1], f"the run of {runs[0].date}"
        yield _segments_row(model, _segments(model, now, runs), since, now.date)

        losses = {
            "users_lost": [*_counts(model, now, runs, "users_evaluated", "evaluated users")],
            "truth_lost": [*_counts(model, now, runs, "truth_relevant", "relevant items")],
            "lists_lost": [],
        }
        # A new model has no lists to lose. The users and the truth are those of any other.
        if with_model:
            losses["lists_lost"] += _counts(model, now, runs, "list_rows", "recommendations")
            losses["lists_lost"] += _unserved(model, now, runs)
        for name, found in losses.items():
            yield _row(model, name, found, since, now.date)


def _segments_row(model: str, gone: Sequence[str], since: str, day: dt.date) -> CheckRow:
    if not gone:
        message = f"No segment value has lost its users since {since}."
        return CheckRow(model, "segments_lost", 0, None, "ok", message)
    message = (
        f"Segment values have lost their users since {since}: {some_of(gone)}. Their gates no "
        f"longer protect them. Look for missing events.{how_to_accept(day)}"
    )
    return CheckRow(model, "segments_lost", len(gone), None, "warning", message)


def _row(model: str, name: str, losses: list[_Loss], since: str, day: dt.date) -> CheckRow:
    losses.sort(key=lambda loss: -loss.share)
    share = losses[0].share if losses else 0.0
    if not (large := [loss for loss in losses if loss.share >= LARGE_SHARE]):
        what = name.removesuffix("_lost")
        return CheckRow(
            model, name, 0, share, "ok", f"No large share of the {what} has gone since {since}."
        )
    cause = "the job that makes the lists" if name == "lists_lost" else "the events and the window"
    texts = some_of([loss.text for loss in large], between="; ")
    message = f"Since {since}, {texts}. Check {cause}.{how_to_accept(day)}"
    return CheckRow(model, name, large[0].total, share, "warning", message)


def _stand_in(model: str, run: RunSnapshot) -> str:
    models = [row.model for row in run.metrics]
    return model if model in models or not models else models[0]


def _counts(
    model: str, now: RunSnapshot, runs: Sequence[RunSnapshot], check: str, noun: str
) -> Iterator[_Loss]:
    def counts(run: RunSnapshot) -> dict[str, int]:
        name = _stand_in(model, run)
        return {row.check: row.total for row in run.checks if row.model == name}

    tonight, before = counts(now), [counts(run) for run in runs]
    for name in (name for name in tonight if split_objective(name)[0] == check):
        old, new = median(each.get(name, 0) for each in before), tonight[name]
        users = median(each.get(name.replace(check, "users_evaluated"), 0) for each in before)
        # A user's rows come and go together.
        spread = math.sqrt((old + new) * max(old / max(users, 1), 1))
        if old - new > NormalDist().inv_cdf(1 - _LEVEL / len(NAMES)) * spread:
            text = f"the {noun}{name.removeprefix(check)} fell from {old:,.0f} to {new:,}"
            yield _Loss(round(old - new), 1 - new / old, text)


def _largest(model: str, run: RunSnapshot) -> dict[_Key, MetricRow]:
    """For each group, the row that is over most of its users."""
    name = _stand_in(model, run)
    rows = (row for row in run.metrics if row.model == name and row.view == "macro")
    ordered = sorted(rows, key=lambda row: (row.served is not None, row.users))
    return {(row.segment, row.segment_value): row for row in ordered}


def _named(key: _Key) -> str:
    return f"{key[0]} = {key[1]}"


def _segments(model: str, now: RunSnapshot, runs: Sequence[RunSnapshot]) -> list[str]:
    """The values with under half of the users that their share would bring, the largest first."""
    from scipy.special import bdtr

    tonight = _largest(model, now)
    before = [_largest(model, run) for run in runs if not changed_activity_bounds(run, now)]
    names = {segment for segment, _ in tonight} - {ALL}
    before = [each for each in before if (ALL, ALL) in each]
    keys = {key for each in before for key in each if key[0] in names}
    whole, found = tonight[ALL, ALL].users, []
    for key in keys:
        sizes = [(each[key].users if key in each else 0, each[ALL, ALL].users) for each in before]
        new = tonight[key].users if key in tonight else 0
        usual = sorted(sizes)[len(sizes) // 2]
        for old, among in (usual, sizes[0]) if not new else (usual,):
            scale = min(1, whole / max(among, 1))
            by_chance = bdtr(new, old + new, scale / (1 + scale))
            if new < old * scale / 2 and by_chance * len(keys) < _LEVEL:
                found.append((-old, f"{_named(key)} (from {counted(old, 'user')} to {new:,})"))
                break
    return [text for _, text in sorted(found)]


def vanished(model: str, now: RunSnapshot, then: RunSnapshot) -> list[str]:
    """The segment values of which no user is left."""
    return [text for text in _segments(model, now, [then]) if text.endswith(" to 0)")]


def _unserved(model: str, now: RunSnapshot, runs: Sequence[RunSnapshot]) -> Iterator[_Loss]:
    """The groups in which the model serves a smaller share of those with a relevant item."""
    tonight, before = _largest(model, now), [_largest(model, run) for run in runs]
    bar = NormalDist().inv_cdf(1 - _LEVEL / len(tonight))
    for key, row in tonight.items():
        known = [each[key] for each in before if key in each]
        shares = [(r.served / r.lists, r.users) for r in known if r.served is not None and r.lists]
        if not shares or row.served is None or not row.lists:
            continue
        (old, users), new = sorted(shares)[len(shares) // 2], row.served / row.lists
        both = (old * users + new * row.users) / (users + row.users)
        if old - new > bar * math.sqrt(max(both * (1 - both), 0) * (1 / users + 1 / row.users)):
            who = (
                "the share of users" if key[0] == ALL else f"for {_named(key)}, the share of users"
            )
            text = f"{who} who have a list fell from {old:.0%} to {new:.0%}"
            yield _Loss(round((old - new) * row.lists), 1 - new / old, text)
