"""Whether inputs spell the same ids differently, as in `AB12` and `ab12`, and so miss each other.

The pass notes whether any id could have another spelling. Only then is a sample of the ids
compared, and only inputs in which that finds two spellings are counted in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from recspark.aggregators.base import Aggregator, ObjectiveRun, Totals, once
from recspark.checks.base import (
    Evidence,
    refusal,
)
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.core.batch import Batch
from recspark.core.sums import Sums
from recspark.core.text import SPELLING_PATTERNS, Spelling, spelling_of
from recspark.io.ids import canonical_spelling
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spark.frames import union
from recspark.spec.conventions import FEW_ROWS
from recspark.spec.errors import private

_FIRST_ROWS, _STEP = 10_000, 97
"""The sample has the first rows of each partition, and then one in every so many."""


class _IdColumn(NamedTuple):
    """One input's `user`, `item` or `request` column."""

    label: str
    role: str
    rows: DataFrame
    in_pass: bool
    """Whether its rows are shuffled by user, so that `Spellings` sees them."""


@dataclass(eq=False)
class Spellings(Aggregator):
    """For each kind of id that is text, the `Spelling`s in the pass. The key is their bits."""

    roles: Sequence[str]

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        columns = _columns(run.passes.data) if run.number == 0 else []
        yield cls(list(dict.fromkeys(each.role for each in columns)))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for role in self.roles:
            bits = np.array(_spellings_in(batch.context.batch, role), np.int64)
            yield Sums.of(role, bits, np.ones((len(bits), 1), np.int64))


def _spellings_in(batch: Batch, role: str) -> list[int]:
    if role == "user":
        return [spelling_of(batch.users.unique())]
    if role == "request":
        return [spelling_of(batch.requests.ids)] if batch.requests else []
    noted = (rows.columns.get("spelling") for rows in batch.rows.values())
    return [np.bitwise_or.reduce(bits) for bits in noted if bits is not None]


@refusal
def ids_spelled_differently(evidence: Evidence) -> list[str]:
    """Two inputs in which over 1% of the rows match only once their ids are normalised."""
    return _problems_of(evidence.totals)


@once
def _problems_of(totals: Totals) -> list[str]:
    aggregator, sums = totals.of(Spellings)
    if not aggregator.roles:
        return []
    columns = _columns(totals.run.passes.data)
    found = dict.fromkeys(aggregator.roles, Spelling(0))
    for role, keys, _ in sums.by_group():
        found[role] |= Spelling(int(np.bitwise_or.reduce(keys)))
    for role, spelling in _spellings_by_query([each for each in columns if not each.in_pass]):
        found[role] |= spelling
    return list(_problems([each for each in columns if found[each.role].may_differ]))


def _spellings_by_query(columns: Sequence[_IdColumn]) -> Iterator[tuple[str, Spelling]]:
    """Each role with each `Spelling` that a sample of the columns has."""
    if not columns:
        return
    matches = (F.max(F.col("id").rlike(pattern)) for pattern in SPELLING_PATTERNS.values())
    for role, *has in _all_ids(columns, sample=True).groupBy("role").agg(*matches).collect():
        yield from ((role, spelling) for spelling in compress(SPELLING_PATTERNS, has))


def _problems(columns: Sequence[_IdColumn]) -> Iterator[str]:
    if not columns or not any(row.other is not None for row in _mismatches(columns, sample=True)):
        return
    rows = _mismatches(columns, sample=False)
    totals = {row.input: row.total for row in rows if row.other is None}
    named: set[frozenset[int]] = set()
    rows = [row for row in rows if row.other is not None]
    for row in sorted(rows, key=lambda row: (-row.total / totals[row.input], row.input, row.other)):
        pair = frozenset([row.input, row.other])
        if row.total > FEW_ROWS * totals[row.input] and pair not in named:
            named.add(pair)
            yield _problem(columns[row.input], columns[row.other], row, totals[row.input])


def _columns(data: NormalizedInputs) -> list[_IdColumn]:
    """Those of the roles that are text, and that several tables have."""
    if not data.ids.checks_spelling:
        return []
    tables = [(data.source(name), rows, data.by_user(name)) for name, rows in data.given.items()]
    if data.inputs.labelled:  # The truth is made of the models' own rows.
        tables = tables[1:]
    for model in data.inputs.models.values():
        for source, rows in zip(model.sources, model.normalized_tables(), strict=True):
            if not any(source.frame is known.frame for known, *_ in tables):
                tables.append((source, rows, "user" in rows.columns))
    ids, found = data.ids, []
    is_text = {"user": ids.text_users, "item": ids.text_items, "request": ids.text_requests}
    for role in filter(is_text.__getitem__, is_text):
        own = [
            _IdColumn(source.label, role, rows, in_pass)
            for source, rows, in_pass in tables
            if role in rows.columns
        ]
        found += own if len(own) > 1 else []
    return found


def _all_ids(columns: Sequence[_IdColumn], *, sample: bool) -> DataFrame:
    """`input`, the number of a column, with its `role` and each `id` as text."""

    def ids(number: int, each: _IdColumn) -> DataFrame:
        rows = each.rows.select(F.col(each.role).alias("id"))
        if sample:
            place = F.monotonically_increasing_id().bitwiseAND(2**33 - 1)
            rows = rows.withColumn("place", place)
            rows = rows.where(f"place < {_FIRST_ROWS} OR place % {_STEP} = 0")
        if "array" in dict(rows.dtypes)["id"]:
            rows = rows.select(F.explode("id").alias("id"))
        return rows.selectExpr(f"{number} AS input", f"'{each.role}' AS role", "string(id) AS id")

    return union(ids(number, each) for number, each in enumerate(columns)).dropna()


def _mismatches(columns: Sequence[_IdColumn], *, sample: bool) -> list[Row]:
    """The `total` of rows of each `input` whose id the `other` has only in another spelling.

    Where `other` is null, it is that of all the input's rows.
    """
    ids = _all_ids(columns, sample=sample).groupBy("role", "input", "id").count()
    ids = ids.withColumn("key", canonical_spelling(F.col("id")))
    alike = F.collect_list(F.struct("input", "id")).over(Window.partitionBy("role", "key"))
    with_this = "transform(filter(alike, each -> each.id = id), each -> each.input)"
    with_other = f"filter(alike, each -> NOT array_contains({with_this}, each.input))"
    others = f"array_distinct(transform({with_other}, each -> each.input))"
    rows = ids.withColumn("alike", alike).selectExpr(
        "*", f"explode(concat(array(int(NULL)), {others})) AS other"
    )
    spelled = "get(filter(alike, each -> each.input = other), 0).id"
    example = F.expr(f"min(struct(id, {spelled} AS spelled)) AS example")
    return rows.groupBy("input", "other").agg(F.sum("count").alias("total"), example).collect()


def _problem(one: _IdColumn, other: _IdColumn, found: Row, rows: int) -> str:
    ids = [text[:100] for text in found.example]
    if one.role == "item":
        # In ASCII, so that two forms of one letter look different.
        first, second = map(ascii, ids)
    else:
        first, second = map(private, ids)
    return ambiguity(
        f"{one.label} spells {one.role} ids otherwise than {other.label} does, such as {first} "
        f"for {second}, in {part_of(found.total, rows, 'rows')}. They match only after trimming, "
        "ignoring case, or writing accents and numbers alike.",
        convention("If they are the same ids", "ids", "normalized"),
        convention("If they are different ids", "ids", "exact"),
    )
