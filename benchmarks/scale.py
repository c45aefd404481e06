"""Ten times the users of `lists`."""

import tracemalloc
from functools import partial

from benchmarks import data, mllib
from benchmarks.data import Tables
from benchmarks.lists import CUTS, with_recspark
from benchmarks.processes import with_worker_peak
from benchmarks.timing import Way, race


def ten_times(tables: Tables, rounds: int) -> None:
    """The time, the workers' resident memory, and what the driver's Python allocates."""
    sizes = {
        f"{users:,} users": data.generate(tables.part(str(users)), users)
        for users in (data.USERS, 10 * data.USERS)
    }
    ways = {name: partial(with_recspark, part) for name, part in sizes.items()}
    checks = {name: mllib.means(part, CUTS) for name, part in sizes.items()}
    race(f"{data.LISTED} scored rows a user, 12 metrics", ways, rounds, checks=checks)
    for name, way in ways.items():
        driver, worker = with_worker_peak(partial(_allocated, way))
        print(f"  {name}: at most {driver:.0f} KiB on the driver, {worker:.0f} MiB in a worker")


def _allocated(way: Way) -> float:
    tracemalloc.start()
    way()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1024
