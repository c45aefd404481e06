"""A run's examination curve: read from what the user gave, or estimated from the truth."""

import json
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from recspark.core.examination import Examination
from recspark.core.ragged import Array
from recspark.io.opening.tables import Table, TableOpener
from recspark.io.sources import Source, column
from recspark.metrics import Metric
from recspark.rankers.observed import MAX_POSITION, slots_of
from recspark.spec.errors import InputError
from recspark.spec.sections import Section

COVARIANCE = "log_covariance"
"""The column in which an estimated curve carries its error. It is JSON, so any format holds it."""


class FromSwaps(Section):
    """In place of a curve: estimate it from the swaps in the truth."""

    context: list[str]
    """The columns that, with the item, fix relevance."""
    clicks: str | None = None
    """The column of clicks. By default it is the relevance, or else the first objective's."""

    def clicked(self, log: Source, objectives: Mapping[str, str]) -> Source:
        """The log with its clicks in the role of the relevance."""
        if self.clicks:
            log.named(self.clicks, "set by examination.clicks")
            return log.with_roles(relevance=self.clicks)
        if objectives and not log.find(log.columns.relevance):
            return log.with_roles(relevance=next(iter(objectives.values())))
        return log


def asks_for_swaps(given: object) -> bool:
    """Whether the argument `examination` has keys of `FromSwaps`, and so is no curve."""
    return isinstance(given, Mapping) and any(key in given for key in FromSwaps.model_fields)


def read_examination(given: Table | Mapping[int, float], opener: TableOpener) -> Examination:
    """From a mapping, or from a table with the position and `examination`."""
    if isinstance(given, Mapping):
        return Examination(_checked_chances(list(given.items())))
    source = opener.open(given, key="examination", label="examination")
    place = source.find(source.columns.position) or source.named("position", "the positions")
    fields = place, source.named("examination", "the chance that each is looked at")
    ends = (source.find(name) for name in ("ci_low", "ci_high"))
    errors = source.find(COVARIANCE)
    rows = source.frame.select(
        *map(source.number, fields),
        *(source.number(field) if field else F.lit(None).cast("double") for field in ends),
        (column(errors) if errors else F.lit(None)).cast("string"),
    ).take(MAX_POSITION)
    chances = _checked_chances([(row[0], row[1]) for row in rows])
    intervals = {
        int(position): (low, high)
        for position, _, low, high, _ in rows
        if low is not None and high is not None and math.isfinite(low + high)
    }
    texts = {int(row[0]): row[4] for row in rows}
    return Examination(chances, intervals, _covariance(texts) if any(texts.values()) else None)


def _checked_chances(pairs: Sequence[tuple[Any, Any]]) -> dict[int, float]:
    if not pairs:
        raise InputError("examination is empty. Give the chance that each position is looked at.")
    # In a curve that is relative to the first position, another may be looked at more.
    highest = math.inf if (1, 1) in pairs else 1
    for position, chance in pairs:
        is_number = isinstance(position, Real) and isinstance(chance, Real)
        if not (is_number and math.isfinite(chance) and 0 <= float(chance) <= highest):
            raise InputError(
                f"examination has {chance!r} for the position {position!r}. Give each position a "
                "chance from 0 to 1."
            )
    slots = np.array([position for position, _ in pairs], float)
    positions = slots_of({"slot": slots}, "examination").tolist()
    if len(set(positions)) < len(positions):
        raise InputError("examination has a position twice. Keep one row for each.")
    return dict(sorted(zip(positions, (float(chance) for _, chance in pairs), strict=True)))


def _covariance(texts: Mapping[int, str | None]) -> Array:
    """`(last, last)`, from each position's row of it. One without a row counts as exact."""
    last = max(texts)
    matrix = np.zeros((last, last))
    known = np.array([position - 1 for position, text in texts.items() if text], np.int64)
    try:
        for index in known.tolist():
            matrix[index, known] = np.array(json.loads(texts[index + 1] or ""), float)[known]
    except (ValueError, TypeError, IndexError):
        raise InputError(
            f"examination: the column {COVARIANCE!r} is not as estimate_examination wrote it. "
            "Estimate the curve again, or drop the column to go by ci_low and ci_high."
        ) from None
    return matrix


def refuse_gaps(curve: Examination, metrics: Sequence[Metric]) -> None:
    """A model may put an item at any rank in its top k, so `pbm` needs the chance of each."""
    for metric in metrics:
        for position in range(1, min(metric.k or 0, curve.last) + 1):
            if position not in curve.chances:
                raise InputError(
                    f"examination lacks the position {position}, where {metric.label} would put "
                    "an item. If the ranker does not fill it, as with an advert, number the "
                    "positions that it does fill from 1, without gaps."
                )
