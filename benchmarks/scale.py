"""Ten times the users of `lists`."""

import tracemalloc
from functools import partial

from benchmarks import data
from benchmarks.data import Tables
from benchmarks.lists import with_recspark
from benchmarks.processes import with_worker_peak
from benchmarks.timing import Timed, race, timed


def _precision(tables: Tables) -> dict[str, float]:
    """Precision over whole lists, which is a plain count."""
    lists = tables["lists"]
    hits = lists.join(tables["truth"].hint("shuffle_hash"), ["user_id", "item_id"]).count()
    return {f"precision@{data.LISTED}": hits / lists.count()}


def ten_times(tables: Tables, rounds: int) -> None:
    """The time, the workers' resident memory, and what the driver's Python allocates."""
    sizes = {
        f"{users:,} users": data.generate(tables.part(str(users)), users)
        for users in (data.USERS, 10 * data.USERS)
    }
    checks = {name: _precision(part) for name, part in sizes.items()}
    driver, workers = dict.fromkeys(sizes, 0.0), dict.fromkeys(sizes, 0.0)

    def watched(name: str) -> Timed:
        tracemalloc.start()
        run, peak = with_worker_peak(partial(timed, partial(with_recspark, sizes[name])))
        driver[name], workers[name] = tracemalloc.get_traced_memory()[1] / 1024, peak
        tracemalloc.stop()
        return run

    ways = {name: partial(watched, name) for name in sizes}
    race(f"{data.LISTED} scored rows a user, 12 metrics", ways, rounds, checks=checks)
    for name in sizes:
        print(f"  {name}: at most {driver[name]:.0f} KiB on the driver")
    print(f"  at most {max(workers.values()):.0f} MiB in a worker")
