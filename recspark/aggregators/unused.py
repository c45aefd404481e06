"""Count what each unused column holds, and how it goes with the lists and the items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.aggregators.base import Aggregator, Totals, holds_shared_tables, once
from recspark.aggregators.facts import Look, RunFacts
from recspark.core.batch import Rows
from recspark.core.codes import VALUE_BITS, Kind, codes_of_numbers, kinds_of
from recspark.core.hashing import mix
from recspark.core.ragged import Array, Ragged, run_starts
from recspark.core.sums import Sums
from recspark.io.shapes.unused import LAST, TIME, UNUSED, Suspected
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import EvaluatedBatch

_MANY_VALUES = 300
"""A batch counts the rows of so many values one by one, and those of the rest by their `Kind`.
A column that could hold users or scores has no such limit."""
_TERMS = 5
_Part = tuple[str, Array, Array]
"""The name of a field of `Profile`, with keys and their `(keys, _TERMS)` sums."""


class Lists(NamedTuple):
    """How a column goes with the lists."""

    total: int = 0
    with_several_rows: int = 0
    varying: int = 0
    """Those with several values, of which none is null."""
    partly_null: int = 0
    with_own_ranks: int = 0
    """Those in which ranks repeat, but never under one value of the column."""


class Order(NamedTuple):
    """How an array of numbers goes with the array of items beside it."""

    lists: int = 0
    parallel: int = 0
    """The lists that have a number for each item."""
    rises: int = 0
    falls: int = 0
    of_ranks: int = 0
    """The lists whose numbers add up as the ranks from 0 or from 1 do."""


class Copies(NamedTuple):
    """Whether a user's items are there again on the user's last day, by a column of days."""

    items: int = 0
    earlier: int = 0
    """Those that a day before the last has."""
    copied: int = 0
    """Those of them that the last day has too, with the same time if they have one."""


@dataclass(frozen=True)
class Profile:
    """What a pass has shown about one column."""

    name: str
    lists: Lists = field(default_factory=Lists)
    order: Order = field(default_factory=Order)
    copies: Copies = field(default_factory=Copies)
    by_kind: Array = field(default_factory=lambda: np.zeros((len(Kind), _TERMS)))
    """For each `Kind`: its values, its rows, the sum of each value's rows squared, and the sums of
    x and x^2 over its rows. x is a number that is drawn for each value."""
    by_item: Sequence[float] = (0, 0)
    """The rows that repeat an item, and the sum of squares of x around each item's mean."""

    def values(self, *kinds: Kind) -> int:
        """The number of distinct values of some kinds, or of all but null."""
        return int(self.by_kind[list(kinds) or slice(1, None), 0].sum())

    def rows(self, *kinds: Kind) -> int:
        """The number of rows that hold some kinds of value, or of all rows."""
        return int(self.by_kind[list(kinds or Kind), 1].sum())

    def is_mostly(self, *kinds: Kind) -> bool:
        """Whether nine in ten of the values that are not null are of those kinds."""
        return self.rows(*kinds) > 0.9 * (self.rows() - self.rows(Kind.NULL))

    @property
    def is_even(self) -> bool:
        """Whether every value has about as many rows as every other."""
        return bool(self.by_kind[:, 2].sum() * self.values() <= 1.001 * self.rows() ** 2)

    @property
    def describes_items(self) -> bool:
        """Whether an item's rows agree far more often than by chance, as in a price or category."""
        _, rows, squares, total, total_of_squares = self.by_kind.sum(axis=0)
        repeats, within_items = self.by_item
        if not rows or repeats * (1 - squares / rows**2) < 2:  # Too few would differ by chance.
            return False
        variance = total_of_squares / rows - (total / rows) ** 2
        return bool(within_items / repeats < variance / 4)


@dataclass(eq=False)
class UnusedColumns(Aggregator):
    """A label is an input's name, a column's number, and the part of its `Profile`."""

    looks: Mapping[str, Look]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        # The columns are the same under every objective.
        yield cls({} if run.number else run.unused)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, look in self.looks.items():
            rows = _rows_of(name, batch.context)
            if rows is None or f"{UNUSED}0" not in rows.columns or not rows.shape.lengths.any():
                continue
            for number in range(len(look.names)):
                for part, keys, sums in _parts(rows, f"{UNUSED}{number}", look):
                    yield Sums.of((name, number, part), keys.astype(np.int64), sums)

    def shrink(self, total: Sums) -> Sums:
        """From the sums by value and by item to a few rows for each column."""
        parts = []
        for label, keys, sums in total.by_group():
            rows, few_keys, few = sums[:, 0], keys, sums
            if label[2] == "by_kind":
                x = _drawn(keys)
                few_keys, few = (
                    kinds_of(keys),
                    _terms(rows > 0, rows, rows**2, rows * x, rows * x**2),
                )
            elif label[2] == "by_item":
                few_keys, few = 0 * keys, _terms(rows - 1, sums[:, 2] - sums[:, 1] ** 2 / rows)
            parts.append(Sums.of(label, few_keys, few))
        return Sums.total(parts)

    def result(self, total: Sums) -> dict[str, list[Profile]]:
        """The profiles of each input's columns."""
        found = {label: (keys, sums) for label, keys, sums in total.by_group()}

        def profile(input_name: str, number: int, name: str) -> Profile:
            def sums_of(part: str) -> Array:
                sums = np.zeros((len(Kind), _TERMS))
                keys, values = found.get((input_name, number, part), ([], 0))
                sums[keys] = values
                return sums

            return Profile(
                name,
                lists=Lists(*map(int, sums_of("lists")[0])),
                order=Order(*map(int, sums_of("order")[0])),
                copies=Copies(*map(int, sums_of("copies")[0, :3])),
                by_kind=sums_of("by_kind"),
                by_item=sums_of("by_item")[0, :2].tolist(),
            )

        return {
            input_name: [profile(input_name, *each) for each in enumerate(look.names)]
            for input_name, look in self.looks.items()
        }


@once
def profiles_of(totals: Totals) -> dict[str, list[Profile]]:
    """The profiles of a finished pass, by the name of the input."""
    aggregator, total = totals.of(UnusedColumns)
    return aggregator.result(total)


def _rows_of(name: str, context: BatchContext) -> Rows | None:
    """An input's rows, each once. A shared table is one list, in one batch of the pass."""
    batch = context.batch
    if name in batch.rows:
        if batch.requests is None or name in batch.requests.inputs:
            return batch.rows[name]
        return batch.rows[name].take(np.flatnonzero(batch.requests.is_last))
    if not (holds_shared_tables(context) and name in context.catalogue.tables):
        return None
    tables = context.catalogue.tables
    columns = tables.table(name, *(own for own in next(tables.chunks(name)) if own != "name"))
    return Rows(Ragged(np.array([len(columns["item"])])), columns, np.zeros(1), np.zeros(1))


def _parts(rows: Rows, column: str, look: Look) -> Iterator[_Part]:
    shape = Ragged(rows.shape.lengths[rows.shape.lengths > 0])
    items, codes = rows.columns["item"], rows.columns[column]
    if Suspected.COPY in look.suspected:
        yield from _copies(shape, rows, column)
        return
    if Suspected.ORDER in look.suspected:
        yield from _order(shape, items, codes, rows.columns["position"])
        return

    low, high = np.minimum.reduceat(codes, shape.starts), np.maximum.reduceat(codes, shape.starts)
    partly_null = (low == 0) & (high > 0)
    if partly_null.any():
        low = np.minimum.reduceat(np.where(codes > 0, codes, high[shape.owner]), shape.starts)
    varying, several = low < high, shape.lengths > 1
    own_ranks = np.zeros(1)
    if Suspected.RUN in look.suspected and "rank" in look.table.roles and varying.any():
        own_ranks = _has_own_ranks(shape, rows.columns["value"], codes)
    yield _totals("lists", shape.lengths > 0, several, varying, partly_null, own_ranks)

    telling = varying | partly_null | ~several
    if Suspected.RUN in look.suspected:
        # A model's table is large, so only the lists that may be several are looked into.
        if varying.any():
            mixed = varying[shape.owner]
            dated = kinds_of(codes[mixed]) == Kind.TIME
            yield from _values(items[mixed], codes[mixed], dated, _MANY_VALUES)
        return
    if (kinds_of(codes) == Kind.TIME).all():
        telling[:] = False  # A time is no label and no user, whatever it describes.
    may_be_users = Suspected.USER in look.suspected and varying.mean() < 0.5
    yield from _values(items, codes, telling[shape.owner], None if may_be_users else _MANY_VALUES)


def _values(items: Array, codes: Array, compared: Array, limit: int | None) -> Iterator[_Part]:
    """The rows of each value, and by item those of the rows that `compared` selects."""
    places, values = pd.factorize(codes)
    rows = np.bincount(places)
    if limit and len(values) > limit:
        merged, few = pd.factorize(
            np.append(values[:limit], kinds_of(values[limit:]) << VALUE_BITS)
        )
        yield "by_kind", few, _terms(np.bincount(merged, rows))
        if not (kinds_of(values) == Kind.NO).any():
            return  # With so many values and no 0, it is no label, whatever it describes.
    else:
        yield "by_kind", values, _terms(rows)
    x = _drawn(values)[places[compared]]
    places, keys = pd.factorize(items[compared])
    yield "by_item", keys, _terms(*(np.bincount(places, each) for each in (None, x, x**2)))


def _has_own_ranks(shape: Ragged, places: Array, codes: Array) -> Array:
    """`(lists,)`: whether a quarter of the ranks are repeats, and the column tells them apart."""
    repeats = shape.count(~run_starts(shape.owner, shape.sort(places)))
    if not repeats.any():
        return repeats
    order = np.lexsort((codes, places, shape.owner))
    left = shape.count(~run_starts(shape.owner, places[order], codes[order]))
    return np.asarray((4 * repeats >= shape.lengths) & (left == 0))


def _order(shape: Ragged, items: Array, numbers: Array, position: Array) -> Iterator[_Part]:
    if (position != shape.position).any():  # A long array comes in pieces.
        order = shape.argsort(position)
        items, numbers = items[order], numbers[order]
    is_step = shape.position[1:] > 0
    rises = shape.count(np.flatnonzero(is_step & (numbers[1:] > numbers[:-1])))
    falls = shape.count(np.flatnonzero(is_step & (numbers[1:] < numbers[:-1])))
    parallel = shape.count(~np.isnan(numbers)) > 0
    with np.errstate(invalid="ignore"):
        beyond_places = np.bincount(shape.owner, numbers - shape.position)
    of_ranks = (beyond_places == 0) | (beyond_places == shape.lengths)
    yield _totals("order", shape.lengths > 0, parallel, rises, falls, of_ranks)
    unsorted = ((rises > 0) & (falls > 0) | (shape.lengths == 2))[shape.owner]
    codes = codes_of_numbers(numbers[unsorted].astype(float))
    yield from _values(items[unsorted], codes, np.ones(len(codes), bool), None)


def _copies(shape: Ragged, rows: Rows, column: str) -> Iterator[_Part]:
    def first_and_last(name: str) -> tuple[Array, Array]:
        first, last = rows.columns[name], rows.columns.get(name + LAST, rows.columns[name])
        return np.minimum.reduceat(first[order], starts), np.maximum.reduceat(last[order], starts)

    def is_ordered(codes: Array) -> Array:
        kinds = kinds_of(codes)
        return np.asarray((kinds == Kind.TIME) | (kinds == Kind.WHOLE) | (kinds == Kind.NO))

    if not is_ordered(rows.columns[column]).any():
        return  # Words have no order, and so no last day.
    order = shape.argsort(rows.columns["item"])
    starts = np.flatnonzero(run_starts(shape.owner, rows.columns["item"][order]))
    first, last = first_and_last(column)
    pairs = Ragged(shape.count(starts))
    last_day = np.maximum.reduceat(last, pairs.starts)[pairs.owner]
    earlier = (first < last_day) & is_ordered(first)
    copied = earlier & (last == last_day)
    if UNUSED + TIME in rows.columns:
        copied &= np.equal(*first_and_last(UNUSED + TIME))
    yield _totals("copies", pairs.lengths, earlier, copied)


def _drawn(codes: Array) -> Array:
    """A number from 0 to 1 for each code."""
    return np.asarray(mix(codes.astype(np.uint64) + np.uint64(1)) / 2.0**64)


def _terms(*columns: Array) -> Array:
    """`(keys, _TERMS)`, since all the sums of an aggregator have one width."""
    terms = np.zeros((len(columns[0]), _TERMS))
    terms[:, : len(columns)] = np.column_stack(columns)
    return terms


def _totals(part: str, *counts: Array) -> _Part:
    return part, np.zeros(1), _terms(*(each.sum(keepdims=True) for each in counts))
