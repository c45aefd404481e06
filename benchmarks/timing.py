"""Interleaved timing of several ways to compute the same values."""

import time
from collections.abc import Callable, Mapping
from statistics import median

Way = Callable[[], Mapping[str, float]]


def race(title: str, ways: Mapping[str, Way], rounds: int, tolerance: float = 1e-9) -> None:
    """Warm each way up, time them in turn, and print each one's time relative to the first's.

    Every run's values must agree with the first way's.
    """
    print(f"\n{title}")
    first, *others = ways
    expected = ways[first]()
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    gap = 0.0
    for name in [*others, *list(ways) * rounds]:
        started = time.perf_counter()
        values = ways[name]()
        seconds[name].append(time.perf_counter() - started)
        for metric, value in values.items():
            if not abs(value - expected[metric]) <= tolerance:
                raise SystemExit(f"{metric}: {name} gives {value}, {first} {expected[metric]}")
            gap = max(gap, abs(value - expected[metric]))

    print(f"  {first}: {median(seconds[first]):.1f} s")
    for name in others:
        timed = seconds[name][1:]
        ratios = [theirs / ours for theirs, ours in zip(timed, seconds[first], strict=True)]
        print(
            f"  {name}: {median(timed):.1f} s, {median(ratios):.2f} times {first}'s "
            f"({min(ratios):.2f} to {max(ratios):.2f} over {rounds} rounds)"
        )
    print(f"  largest difference in a value: {gap:.1e}")
