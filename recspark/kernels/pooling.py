"""AUC over stretches of one long, sorted run of scores, which combine without the scores."""

from collections.abc import Iterator

import pandas as pd

STRETCH_SCHEMA = "group int, score double, relevant double, other double, won double, doubt double"


def merge_stretches(stretches: pd.DataFrame) -> pd.DataFrame:
    """Join each group's adjacent stretches, given in ascending order, into one.

    A stretch has its lowest `score`, its numbers of `relevant` and `other` rows, and the pairs
    `won` inside it. Its relevant rows also beat the other rows of every stretch below it.
    """
    below = stretches.groupby("group")["other"].cumsum() - stretches["other"]
    won = stretches["won"] + stretches["relevant"] * below
    totals = {"score": "min", **dict.fromkeys(["relevant", "other", "won", "doubt"], "sum")}
    return stretches.assign(won=won).groupby("group", as_index=False).agg(totals)


def merge_partition(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """One stretch for each group of a sorted partition."""
    merged = [merge_stretches(batch) for batch in batches]
    if merged:
        yield merge_stretches(pd.concat(merged, ignore_index=True))
