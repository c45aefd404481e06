"""Interleaved timing of several ways to compute the same values."""

import itertools
import time
from collections.abc import Callable, Collection, Mapping
from statistics import median

Way = Callable[[], Mapping[str, float]]


def race(
    title: str,
    ways: Mapping[str, Way],
    rounds: int,
    tolerance: float = 1e-9,
    once: Collection[str] = (),
) -> None:
    """Warm each way up, time them in turn, and print each one's time relative to the first's.

    Every run's values must agree with the first way's. A slow way that needs no warm-up can run
    `once`, in the middle round.
    """
    print(f"\n{title}")
    first, *others = ways
    expected = ways[first]()
    for name in others:
        if name not in once:
            ways[name]()
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    gap = 0.0
    for number, name in itertools.product(range(rounds), ways):
        if name in once and number != rounds // 2:
            continue
        started = time.perf_counter()
        values = ways[name]()
        seconds[name].append(time.perf_counter() - started)
        for metric, value in values.items():
            if not abs(value - expected[metric]) <= tolerance:
                raise SystemExit(f"{metric}: {name} gives {value}, {first} {expected[metric]}")
            gap = max(gap, abs(value - expected[metric]))

    print(f"  {first}: {median(seconds[first]):.1f} s")
    for name in others:
        ratios = [
            theirs / ours for theirs, ours in zip(itertools.cycle(seconds[name]), seconds[first])
        ]
        print(
            f"  {name}: {median(seconds[name]):.1f} s, {median(ratios):.2f} times {first}'s "
            f"({min(ratios):.2f} to {max(ratios):.2f} over {rounds} rounds)"
        )
    print(f"  largest difference in a value: {gap:.1e}")
