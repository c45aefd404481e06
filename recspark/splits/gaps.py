"""Find the stretches of a held-out window whose events are missing.

A stretch without events is only a gap if the same hours of other weeks are reliably busy. So
nights, closed Sundays and sparse data have none. Hours are numbered by the local clock, so that a
week always has 168.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F

from recspark.core.ragged import Array, runs
from recspark.io.text.times import micros_of
from recspark.spec.conventions import FEW_ROWS
from recspark.splits.windows import Window, Windows

_HOUR, _DAY, _WEEK = timedelta(hours=1), 24, 168
_CLOCK_START = datetime(1970, 1, 1, tzinfo=timezone.utc)
_PEERS = 8
"""A stretch is compared with the same one in so many of the nearest weeks."""
_LONGEST = timedelta(days=731)
"""Gaps are looked for in only this much of a longer window."""
_SHORTEST_GAP = 20
"""In hours. A shorter pause, such as an outage, is a gap only if it is a quarter of the window."""
_QUIET = 0.15
"""Strays may trickle into a gap, up to this share of the usual events."""
_FEWEST_USUAL = 20
"""A stretch that usually has fewer events may well have none."""
_STEADY = 0.75
"""Of the pairs of days that both have events, this share must be within a factor of two."""
_WEEKEND = 3 * _DAY


class Gap(NamedTuple):
    """The largest gap of a window. Its times are on the local clock."""

    start: str
    end: str
    found: int
    usual: int
    share: float
    """Of the events that the whole window should have, those that all its gaps lack."""


def hour_near(micros: Column, windows: Windows) -> Column:
    """The number of an event's hour, or null if it is too far from the held-out windows."""
    start = (windows.validation or windows.test).start or windows.cutoff
    first = max(start - timedelta(weeks=_PEERS), windows.cutoff - _LONGEST)
    last = min(filter(None, [windows.test.end, windows.cutoff + _LONGEST]))
    is_near = micros.between(micros_of(first), micros_of(last) - 1)
    if windows.zone.key != "UTC":
        micros = F.unix_micros(F.from_utc_timestamp(F.timestamp_micros(micros), windows.zone.key))
    return F.when(is_near, F.floor(micros / (3600 * 10**6)))


def gap_in(hourly: Mapping[int, int], window: Window) -> Gap | None:
    """The window's largest gap, if its gaps lack over 1% of its events.

    Args:
        hourly: The number of events in each hour that has any, as `hour_near` numbers them.
        window: A held-out window. One without an end lasts as long as its events do.
    """
    if not hourly or window.start is None:
        return None
    start = _hour_of(window.start + _HOUR - timedelta.resolution)
    end = _hour_of(min(window.end, window.start + _LONGEST)) if window.end else max(hourly) + 1
    origin = min(*hourly, start)
    counts = np.zeros(max(*hourly, end, start) + 1 - origin, np.int64)
    counts[np.array(list(hourly)) - origin] = list(hourly.values())
    traffic, start, end = _Traffic(counts), start - origin, end - origin
    if window.end is None:
        so_far = np.cumsum(counts[start:])
        end = start + int(np.searchsorted(so_far, (1 - FEW_ROWS) * so_far[-1]))
    if end <= start or not traffic.is_steady:
        return None

    gaps = []
    is_quiet = traffic.is_quiet[start:end]
    for run in runs(is_quiet).slices():
        if is_quiet[run.start] and run.stop - run.start >= min(_SHORTEST_GAP, (end - start) / 4):
            first, last = start + run.start, start + run.stop
            found, usual = traffic.events(first, last), traffic.usual(first, last)
            if usual >= _FEWEST_USUAL and found <= _QUIET * usual:
                gaps.append((usual - found, first, last, found, usual))
    missing = sum(gap[0] for gap in gaps)
    whole = missing + traffic.events(start, end)
    if missing <= FEW_ROWS * whole:
        return None
    _, first, last, found, usual = max(gaps)
    return Gap(_clock(origin + first), _clock(origin + last), found, usual, missing / whole)


@dataclass(frozen=True)
class _Traffic:
    """The events in each of some hours. A stretch is from one index up to another."""

    counts: Array

    @cached_property
    def is_quiet(self) -> Array:
        """`(hours,)`: whether the hour has next to nothing, beside an ordinary busy hour."""
        ascending = np.sort(self.counts)
        # The hour of the median event, which a trickle in many other hours does not move.
        busy = ascending[np.searchsorted(np.cumsum(ascending), ascending.sum() / 2)]
        return np.asarray(self.counts <= _QUIET * busy)

    @cached_property
    def _while_busy(self) -> tuple[int, int]:
        """The stretch from the first hour that is not quiet to the last."""
        (busy,) = np.nonzero(~self.is_quiet)
        return int(busy[0]), int(busy[-1]) + 1

    @property
    def is_steady(self) -> bool:
        """Whether most days are like the same day a week before or, in a short while, the last.

        Events that come in bursts, as a few users' ratings do, promise nothing for any one day.
        """
        first, last = self._while_busy
        whole_days = (last - first) // _DAY
        days = self.counts[first : first + whole_days * _DAY].reshape(-1, _DAY).sum(axis=1)
        lag = 7 if len(days) >= 14 else 1
        low, high = np.sort([days[:-lag], days[lag:]], axis=0)
        alike, both_busy = np.sum(2 * low > high), np.count_nonzero(low)
        return bool(alike > _STEADY * both_busy and 3 * both_busy >= np.count_nonzero(high))

    def events(self, first: int, last: int) -> int:
        """The number of events in a stretch."""
        return int(self.counts[max(first, 0) : max(last, 0)].sum())

    def usual(self, first: int, last: int) -> int:
        """The events that a stretch reliably has in other weeks or, without any, on other days.

        A stretch that is too long to have such peers is taken a day at a time.
        """
        if peers := self._peers(first, last, _WEEK):
            return int(np.percentile(peers, 25))
        if last - first > _DAY:
            return sum(self.usual(at, min(at + _DAY, last)) for at in range(first, last, _DAY))
        # The events may begin or end beside the very days that are closed every week.
        peers = self._peers(first, last, _WEEK, _WEEKEND) or self._peers(first, last, _DAY)
        return int(np.percentile(peers, 25)) if peers else 0

    def _peers(self, first: int, last: int, period: int, margin: int = 0) -> list[int]:
        """The events of the nearest stretches that are whole periods away, while events came."""
        begin, end = self._while_busy
        most = len(self.counts) // period + 1
        shifts = np.arange(-most, most + 1) * period
        shifts = shifts[np.abs(shifts) >= last - first]
        shifts = shifts[(first + shifts >= begin - margin) & (last + shifts <= end + margin)]
        nearest = shifts[np.argsort(np.abs(shifts), kind="stable")[:_PEERS]]
        return [self.events(first + shift, last + shift) for shift in nearest]


def _hour_of(at: datetime) -> int:
    return (at.replace(tzinfo=timezone.utc) - _CLOCK_START) // _HOUR


def _clock(hour: int) -> str:
    return f"{_CLOCK_START + hour * _HOUR:%Y-%m-%d %H:%M}"
