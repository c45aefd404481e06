"""Whether a model's table holds several lists for a user, which would be merged into one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.checks.refusals import ambiguity, argument, convention, part_of, role
from recspark.core.sums import Accumulator, Sums
from recspark.io.normalize import id_columns, list_key
from recspark.io.shapes import LISTS, entries_of
from recspark.io.sources import Source, column
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.conventions import FEW_ROWS

_ROWS = 20_000
_NAMED = 3
_HANDFUL = 10
"""Fewer repeats than this are no second list, unless a column tells them apart."""


@dataclass(eq=False)
class RepeatingUser(Accumulator[EvaluatedBatch]):
    """For each model, the user with the most repeats. A label is (model, -repeats, user)."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for model, values in batch.models.items():
            rows = values.ranked.rows
            repeats = rows.duplicates + np.maximum(rows.arrays - 1, 0)
            if most := int(repeats.max(initial=0)):
                user = pc.min(batch.context.batch.users.take(np.flatnonzero(repeats == most)))
                yield Sums.of((model, -most, user.as_py()), np.zeros(1, np.int64), np.ones((1, 1)))

    def shrink(self, total: Sums) -> Sums:
        first = {label[0]: label for label in sorted(total.labels, reverse=True)}
        return total[np.array([label in first.values() for label in total.labels])[total.group]]

    def telling_columns(self, total: Sums, model: str, lists: Source) -> list[str]:
        """The columns in which that user's repeats differ."""
        own = sorted(label for label in total.labels if label[0] == model)
        return _telling_columns(lists, str(own[0][2])) if own else []


def merged_lists(
    lists: Source, counts: Mapping[str, int], telling: Sequence[str], versions: Sequence[str]
) -> Iterator[str]:
    """The problem of a model in which merging has changed many lists.

    Args:
        lists: The model's table.
        counts: The model's counts.
        telling: The columns that tell its repeated items apart.
        versions: Its columns that are named like a date or a version, and have several values.
    """
    rows, served = counts["list_rows"], counts["lists_served"]
    repeats, arrays = counts["repeats_that_differ"], counts["merged_arrays"]
    least = 1 if telling else _HANDFUL
    if repeats > FEW_ROWS * rows and repeats >= least:
        found = f"repeats an item of a list, at another score, in {part_of(repeats, rows, 'rows')}"
    elif arrays > FEW_ROWS * served and arrays >= least:
        found = f"has several arrays of items for {part_of(arrays, served, 'lists')}"
    elif counts["mixed_versions"] > FEW_ROWS * served:
        mixed = part_of(counts["mixed_versions"], served, "lists")
        found, telling = f"has several values of {versions[0]!r} within {mixed}", versions
    else:
        return
    meanings = [convention("If each item should keep its best place", "duplicates", "keep_best")]
    if not lists.find(lists.columns.request):
        name = telling[0] if telling else "request_id"
        meanings.insert(0, role("If a user has a list for each request", "request", name))
    if telling:
        one_value = argument(
            "If only one of its values is to be evaluated",
            python=f"lists[lists[{telling[0]!r}] == VALUE]",
            yaml=f"partition: {{{telling[0]}: VALUE}}",
        )
        meanings.insert(0, one_value)
    yield ambiguity(
        f"{lists.label} {found}. Merged, they make a list that no user was shown."
        + told_apart(telling),
        *meanings,
    )


def told_apart(names: Sequence[str]) -> str:
    """A sentence on the columns that tell repeats apart, if there are any."""
    if not names:
        return ""
    others = f" (so do {' and '.join(map(repr, names[1:]))})" if names[1:] else ""
    return f" The column {names[0]!r} tells the repeats apart{others}."


def _telling_columns(lists: Source, user: str) -> list[str]:
    """The best first: those that leave the fewest repeats, with the fewest values."""
    roles = [lists.find(getattr(lists.columns, role)) for role in ("user", "item", "score", "rank")]
    fields = [
        f for f in lists.frame.schema if f not in roles and isinstance(f.dataType, T.AtomicType)
    ]
    if not fields:
        return []
    item = F.lit(0) if entries_of(lists, LISTS) else id_columns(lists, "item")[0]
    item = F.xxhash64(item, *list_key(lists)[1:])
    rows = lists.frame.where(id_columns(lists, "user")[0].cast("string") == F.lit(user))
    found = rows.select(item, *(column(field).cast("string") for field in fields)).take(_ROWS)
    frame = pd.DataFrame(found, columns=range(len(fields) + 1))
    left = {
        field.name: (frame.duplicated([0, number]).sum(), frame[number].nunique())
        for number, field in enumerate(fields, 1)
    }
    telling = [name for name in left if 2 * left[name][0] <= frame.duplicated([0]).sum() > 0]
    return sorted(telling, key=left.__getitem__)[:_NAMED]
