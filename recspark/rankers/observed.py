"""A log's checked positions and propensities, and each item's chance of being observed."""

import numpy as np

from recspark.core.batch import Table
from recspark.core.ragged import Array, find
from recspark.rankers.context import BatchContext
from recspark.spec.errors import InputError

MAX_POSITION = 10_000


def slots_of(columns: Table, label: str) -> Array:
    """`(rows,)`: the checked positions, from 1. All are 1 if there is no such column."""
    slots = columns["slot"] if "slot" in columns else np.ones(len(columns["item"]))
    if (slots == 0).any():
        raise InputError(f"{label} has the position 0, and positions count from 1. Add 1 to them.")
    is_valid = (slots >= 1) & (slots <= MAX_POSITION) & (slots == np.floor(slots))
    invalid = slots[~is_valid]
    if len(invalid):
        what = "a missing position" if np.isnan(invalid[0]) else f"the position {invalid[0]:g}"
        raise InputError(f"{label} has {what}. Give whole numbers from 1 to {MAX_POSITION:,}.")
    return np.asarray(slots.astype(np.int64))


def propensities(values: Array) -> Array:
    """Return the values, or raise if any is not a probability above 0."""
    invalid = values[~((values > 0) & (values <= 1))]
    if len(invalid):
        what = "is missing" if np.isnan(invalid[0]) else f"is {invalid[0]:g}"
        raise InputError(
            f"A propensity {what} (in the column that columns.propensity names). It is the chance "
            "of a row that did occur, and so above 0 and at most 1. Fix or filter such rows."
        )
    return values


def observation_probabilities(context: BatchContext, by: str) -> Array:
    """`(relevant,)`: the probability that the item was observed, by `propensity` or `position`.

    Of an item's several rows, the highest counts.
    """
    rows = context.usable("truth")
    rows = rows.where(find(context.relevant.keys, context.keys(rows)) >= 0)
    rows = rows.where(rows.columns["value"] > 0) if "value" in rows.columns else rows
    if by == "propensity":
        return context.set_of(rows, propensities(rows.columns["propensity"])).values
    chances = context.spec.examination.at_logged(slots_of(rows.columns, "The truth"))
    return context.set_of(rows, chances).values
