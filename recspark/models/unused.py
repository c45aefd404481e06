"""Which unused columns of a run's inputs the pass looks at, and what each could be.

Only a column's type decides here. `checks/unused.py` judges it by what it holds.
"""

from collections.abc import Sequence

from pyspark.sql import types as T

from recspark.io.shapes.entries import LISTS, TRUTH, entries_of
from recspark.io.shapes.unused import Suspected, Unused, unused_fields
from recspark.io.sources import Source
from recspark.splits.info import split_info

_IN_TRUTH, _IN_OTHERS = 32, 4
"""The most columns that are looked at. Each adds 4 bytes to a row in the shuffle."""
_DAYS = T.DateType, T.StringType, T.IntegralType, T.TimestampType, T.TimestampNTZType


def unused_in_truth(
    truth: Source, used: Sequence[str | None], *, label: bool, user: bool
) -> Unused:
    """The unused columns of a truth or a log that could be its missing `label` or `user`."""
    suspected = Suspected.USER if user else Suspected(0)
    types: list[type[T.DataType]] = [T.IntegralType, T.StringType, T.DecimalType] if user else []
    if label and truth.columns.relevance is not None and not truth.optional("relevance"):
        suspected |= Suspected.LABEL
        types = [T.BooleanType, T.IntegralType, T.StringType, T.NumericType, T.DateType]
    roles = _names(truth, "relevance", "time", "position", "propensity", "history")
    return Unused(truth, unused_fields(truth, [*roles, *used], types, _IN_TRUTH), suspected)


def unused_in_lists(lists: Source, used: Sequence[str | None], *, may_merge: bool) -> Unused:
    """The unused columns of a model's table that could order its lists, or tell two runs apart.

    With `may_merge`, the conventions allow rows of several runs in one list.
    """
    used = [*used, *_names(lists, "score", "rank", "relevance", "history", "channel")]
    if (entries := entries_of(lists, LISTS)) is None:
        # Logs have times, and `created` has a check of its own.
        used += _names(lists, "time", "created", "model", "repeat")
        is_asked = not (may_merge or lists.is_retrieval)
        fields = unused_fields(lists, used, _DAYS, _IN_OTHERS) if is_asked else []
        return Unused(lists, fields, Suspected.RUN)
    if len(entries.arrays) > 1 or lists.columns.score is None:
        return Unused(lists, [], Suspected.ORDER)
    # A table may hold the truth's items too, as RankingEvaluator's does.
    fields = unused_fields(lists, [*used, *entries.taken, *TRUTH.names], [T.ArrayType])
    fields = [f for f in fields if lists.from_text or f.dataType.simpleString() != "array<string>"]
    return Unused(lists, fields[:_IN_OTHERS], Suspected.ORDER)


def unused_in_table(table: Source, *, of_items: bool) -> Unused:
    """The unused columns of `items`, `train` or the like that could tell daily copies apart."""
    # A log may serve as `items`, and a split has chosen its events by their times.
    is_log = of_items and (table.find(table.columns.user) or table.find(table.columns.request))
    types = () if is_log or split_info(table.frame) else _DAYS
    roles = _names(table, "time", "relevance", "score", "rank", "position", "category")
    return Unused(table, unused_fields(table, roles, types, _IN_OTHERS), Suspected.COPY)


def _names(source: Source, *roles: str) -> list[str | None]:
    return [getattr(source.columns, role) for role in ("user", "item", "request", "weight", *roles)]
