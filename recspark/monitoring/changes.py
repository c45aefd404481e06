"""Split the change of a mean between two runs into its causes. See docs/monitoring.md."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array
from recspark.spec.errors import InputError
from recspark.spec.segments import ALL, value_order
from recspark.spec.tables import MetricRow, label_of
from recspark.stats.intervals import ENOUGH_USERS

PARTS = ("change", "mix", "within", "unserved", "quality")
FEW_LISTS = 10
CHANGE_SCHEMA = (
    "model string, segment string, segment_value string, share_before double, share_after double, "
    "value_before double, value_after double, "
    + "".join(f"{part} double, " for part in PARTS)
    + "lists_before long, lists_after long, unserved_before long, unserved_after long, "
    + ", ".join(f"{part}_low double, {part}_high double" for part in PARTS)
)

_CELLS = 2_000_000
"""Draws times segment values, which bounds the memory."""


class ChangeRow(NamedTuple):
    """What one segment value, or `all` of them, adds to the change in the overall mean.

    A value that is itself called `all` stands in quotes.
    """

    model: str
    segment: str
    segment_value: str
    share_before: float
    share_after: float
    value_before: float | None
    value_after: float | None
    change: float
    mix: float
    within: float
    unserved: float | None
    quality: float | None
    lists_before: int
    lists_after: int
    unserved_before: int | None
    unserved_after: int | None
    change_low: float | None
    change_high: float | None
    mix_low: float | None
    mix_high: float | None
    within_low: float | None
    within_high: float | None
    unserved_low: float | None
    unserved_high: float | None
    quality_low: float | None
    quality_high: float | None

    def part(self, name: str) -> tuple[float | None, float | None, float | None]:
        """One of `PARTS`, with its interval."""
        return getattr(self, name), getattr(self, f"{name}_low"), getattr(self, f"{name}_high")


class _Side(NamedTuple):
    """One run's segment values, along the last axis."""

    lists: Array
    served: Array
    """As a share of the lists."""
    of_served: Array
    of_unserved: Array
    """The mean values of the two kinds of list."""

    @property
    def share(self) -> Array:
        return np.asarray(self.lists / self.lists.sum(-1, keepdims=True))

    @property
    def value(self) -> Array:
        return np.asarray(self.served * self.of_served + (1 - self.served) * self.of_unserved)


def split_change(
    metric: str, before: Sequence[MetricRow], after: Sequence[MetricRow]
) -> list[ChangeRow]:
    """Kitagawa's decomposition, for each model and segment that both runs have."""
    old, new = (_by_segment(metric, rows) for rows in (before, after))
    shared = [key for key in new if key in old]
    if not shared:
        raise InputError(f"The two runs share no model with {metric}.")
    found: list[ChangeRow] = []
    for model, segment in shared:
        if segment == ALL and sum(other == model for other, _ in shared) > 1:
            continue
        for side in (old, new):
            whole, rows = side[model, ALL][ALL], side[model, segment].values()
            total = math.fsum(_size(row) * (row.value or 0) for row in rows)
            is_mean = math.isclose(total / _size(whole), whole.value or 0, abs_tol=1e-12)
            if not is_mean or (segment == ALL and not _has_parts(whole)):
                raise InputError(f"{metric} is no plain mean over lists, and has no parts.")
        wholes = old[model, ALL][ALL], new[model, ALL][ALL]
        found += _rows(wholes, old[model, segment], new[model, segment])
    return found


def _size(row: MetricRow) -> int:
    return row.lists or row.users


def _has_parts(row: MetricRow) -> bool:
    return row.served == 0 or row.served_value is not None


def _by_segment(
    metric: str, rows: Sequence[MetricRow]
) -> dict[tuple[str, str], dict[str, MetricRow]]:
    found: dict[tuple[str, str], dict[str, MetricRow]] = defaultdict(dict)
    for row in rows:
        if label_of(row) == metric and row.view == "macro" and row.value is not None:
            found[row.model, row.segment][row.segment_value] = row
    return found


def _rows(
    wholes: tuple[MetricRow, MetricRow], old: dict[str, MetricRow], new: dict[str, MetricRow]
) -> Iterator[ChangeRow]:
    """The sums, and then each segment value."""
    names = sorted(old.keys() | new.keys(), key=value_order)
    rows = [[side.get(name) for name in names] for side in (old, new)]
    known = all(map(_has_parts, [*wholes, *old.values(), *new.values()]))
    sides = [_side(each, known) for each in rows]
    rng, draws = np.random.default_rng(0), min(max(_CELLS // len(names), 200), 4000)
    drawn = [_drawn(*each, known, rng, draws) for each in zip(sides, rows, wholes, strict=True)]
    values, errors = _parts(sides, sides), 1.96 * _parts(drawn, sides).std(axis=1)
    has_error = all(whole.ci_low is not None for whole in wholes)
    segment = next(iter(new.values())).segment
    for place, name in enumerate([ALL, *names] if segment != ALL else [ALL]):
        pair = (old.get(name), new.get(name)) if place else wholes
        sizes = [_size(row) if row else 0 for row in pair]
        parts = [v if known or n < 3 else None for n, v in enumerate(values[:, place].tolist())]
        unserved = [
            size - (row.served or 0 if row else 0) if known else None
            for size, row in zip(sizes, pair, strict=True)
        ]
        ends = [
            value + sign * error if has_error and value is not None else None
            for value, error in zip(parts, errors[:, place].tolist(), strict=True)
            for sign in (-1, 1)
        ]
        shares = [size / _size(whole) for size, whole in zip(sizes, wholes, strict=True)]
        label = f'"{name}"' if place and name == ALL else name
        means = [row.value if row else None for row in pair]
        yield ChangeRow._make(
            [wholes[0].model, segment, label, *shares, *means, *parts, *sizes, *unserved, *ends]
        )


def _side(rows: Sequence[MetricRow | None], known: bool) -> _Side:
    def of(row: MetricRow | None) -> tuple[float, ...]:
        if row is None or not known:
            return (_size(row), 1, row.value or 0, 0) if row else (0, 1, 0, 0)
        served, mean = (row.served or 0) / _size(row), row.served_value or 0
        rest = ((row.value or 0) - served * mean) / (1 - served) if served < 1 else 0
        return _size(row), served, mean, rest

    return _Side(*np.array(list(map(of, rows)), float).T)


def _drawn(
    side: _Side,
    rows: Sequence[MetricRow | None],
    whole: MetricRow,
    known: bool,
    rng: np.random.Generator,
    draws: int,
) -> _Side:
    """Runs on other users, as a parametric bootstrap. A user's lists count as one."""

    def error(row: MetricRow) -> float:
        width = ((row.ci_high or 0) - (row.ci_low or 0)) / 2 / 1.96
        return (row.served_error or 0) if known else width

    users = np.array([row.users if row else 0 for row in rows])
    some = np.maximum(users, 1)
    errors = np.array([error(row) if row else 0 for row in rows])
    # A few users' own spread says little.
    typical = error(whole) * np.sqrt(whole.users / some)
    errors = np.where(users < ENOUGH_USERS, np.maximum(errors, typical), errors)
    shape = draws, len(rows)
    return _Side(
        side.lists * rng.gamma(some, 1 / some, shape),
        rng.binomial(some, side.served, shape) / some,
        rng.normal(side.of_served, errors, shape),
        side.of_unserved,
    )


def _parts(sides: Sequence[_Side], observed: Sequence[_Side]) -> Array:
    """`PARTS` along the first axis. Along the last, their sum and then each segment value.

    Gaining users who are below the mean counts as a loss.
    """
    old, new = sides
    (w0, v0), (w1, v1) = (old.share, old.value), (new.share, new.value)
    middle = (w0 * v0 + w1 * v1).sum(-1, keepdims=True) / 2
    change = w1 * (v1 - middle) - w0 * (v0 - middle)
    weight = _weight(w0, w1, *(side.lists for side in observed))
    within = weight * (v1 - v0)
    counts = [side.lists * side.served for side in observed]
    quality = weight * _weight(old.served, new.served, *counts) * (new.of_served - old.of_served)
    parts = np.array([change, change - within, within, within - quality, quality]) + 0.0
    return np.asarray(np.concatenate([parts.sum(-1, keepdims=True), parts], -1))


def _weight(w0: Array, w1: Array, n0: Array, n1: Array) -> Array:
    """The mean of two shares. If one rests on few lists the harmonic one, which stays near it."""
    few = np.minimum(n0, n1) < np.maximum(FEW_LISTS, np.maximum(n0, n1) / 10)
    harmonic = 2 * w0 * w1 / np.maximum(w0 + w1, np.finfo(float).tiny)
    return np.asarray(np.where(few, harmonic, (w0 + w1) / 2))
