"""Whether inputs spell the same ids differently, as in `AB12` and `ab12`, and so miss each other.

Items travel as hashes, so the pass cannot tell. Two looks at a sample of the ids come first, and
only inputs in which those find two spellings are counted in full.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from recspark.aggregators.base import once
from recspark.checks.base import (
    Evidence,
    refusal,
)
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.io.ids import canonical_spelling
from recspark.models.inputs import NormalizedInputs
from recspark.models.passes import Passes
from recspark.spark.frames import union
from recspark.spec.conventions import FEW_ROWS
from recspark.spec.errors import private

_FIRST_ROWS, _STEP = 10_000, 97
"""The sample has the first rows of each partition, and then one in every so many."""
_ODD = r"[^!-~]$|^[^!-~]|[^ -~]|^[+0]\d+$|^\d+[.,]0+$"


class _IdColumn(NamedTuple):
    """One input's `user`, `item` or `request` column."""

    label: str
    role: str
    rows: DataFrame


@refusal
def ids_spelled_differently(evidence: Evidence) -> list[str]:
    """Two inputs in which over 1% of the rows match only once their ids are normalised."""
    return _problems_of(evidence.totals.run.passes)


@once
def _problems_of(passes: Passes) -> list[str]:
    return list(_problems(passes.data))


def _problems(data: NormalizedInputs) -> Iterator[str]:
    if data.spec.conventions.ids is not None or not (columns := _columns(data)):
        return
    styles = F.max(F.col("id").rlike(_ODD)) | (
        F.max(F.col("id") != F.lower("id")) & F.max(F.col("id") != F.upper("id"))
    )
    found = _all_ids(columns, sample=True).groupBy("role").agg(styles).collect()
    columns = [each for each in columns if dict(map(tuple, found)).get(each.role)]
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
    tables = [(data.source(name), rows) for name, rows in data.given.items()]
    if data.inputs.labelled:  # The truth is made of the models' own rows.
        tables = tables[1:]
    for model in data.inputs.models.values():
        for source, rows in zip(model.sources, model.normalized_tables(), strict=True):
            if not any(source.frame is known.frame for known, _ in tables):
                tables.append((source, rows))
    ids, found = data.ids, []
    is_text = {"user": ids.text_users, "item": ids.text_items, "request": ids.text_requests}
    for role in filter(is_text.__getitem__, is_text):
        own = [
            _IdColumn(source.label, role, rows) for source, rows in tables if role in rows.columns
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
