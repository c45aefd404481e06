"""Warnings about a series of stored runs that could mislead its reader."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from recspark.monitoring.references import HISTORY_GATES
from recspark.monitoring.snapshots import RunSnapshot, differences, redefined


def comparability_warnings(runs: Sequence[RunSnapshot], metrics: Sequence[str]) -> Iterator[str]:
    """A warning for each run that is not comparable with the one before it in these metrics."""
    for old, new in pairwise(runs):
        if reasons := differences(old, new, metrics):
            yield _do_not_compare(old, new, reasons)


def listing_warnings(runs: Sequence[RunSnapshot], last: int | None) -> Iterator[str]:
    """The warnings about so many of the latest runs, or all, whatever the metric."""
    runs = runs[-last - 1 :] if last else runs
    for old, new in pairwise(runs):
        if reasons := redefined(old, new, new.config.get("metrics", ())):
            yield _do_not_compare(old, new, reasons)
    yield from stale_verdict_warnings(runs)


def stale_verdict_warnings(runs: Sequence[RunSnapshot]) -> Iterator[str]:
    """A warning for each run whose gates read an earlier run that was replaced afterwards."""
    for old, new in pairwise(runs):
        reads_earlier = any(gate.kind in HISTORY_GATES for gate in new.gates)
        if reads_earlier and old.finished_at > new.started_at:
            yield (
                f"The verdict of {new.date}, {new.verdict}, rests on a replaced run: that of "
                f"{old.date} was stored after it. Run {new.date} again."
            )


def _do_not_compare(old: RunSnapshot, new: RunSnapshot, reasons: Sequence[str]) -> str:
    return f"The runs of {old.date} and {new.date} do not compare, since {'; '.join(reasons)}."
