"""Real processes that die while they write, or write at the same time."""

import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import pytest

from recspark.store.writer import TABLES
from tests import servers
from tests.helpers import command, inside

pytestmark = pytest.mark.platforms

DYING = """
import os, signal, sys, threading, time
from pathlib import Path
from recspark.cli import main
from recspark.session import get_session
from recspark.store import logs, writer  # Imported first, so that its writes are not counted.

get_session().addArtifacts(sys.argv[1], pyfile=True)
left, commit = int(sys.argv[2]), writer.commit

def counted(*arguments):
    global left
    Path("ready", str(os.getpid())).touch()
    deadline = time.monotonic() + 600
    while len(os.listdir("ready")) < int(sys.argv[4]):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    outcome = commit(*arguments)
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    return outcome

def one_at_a_time(*arguments, lock=threading.Lock()):
    with lock:
        return counted(*arguments)

writer.commit = one_at_a_time
main(["evaluate", "job.yaml", "--date", sys.argv[3], *sys.argv[5:]])
"""
RACING = """
import sys, time
from pathlib import Path
import recspark as rs
from recspark.session import SMALL_DATA, get_session

spark, me = get_session({**SMALL_DATA, "spark.master": "local[1]"}), sys.argv[1]
models = {name: spark.read.parquet(f"{name}.parquet") for name in "ab"}
result = rs.evaluate(models, spark.read.parquet("truth.parquet"), ["precision@3"])
for output, name in (("apart", me), ("together", "shared")):
    Path(f"{output}-{me}.ready").touch()
    deadline = time.monotonic() + 600
    while len(list(Path().glob(f"{output}-*.ready"))) < 4:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    result.write(output, name=name, run_date="2024-01-01")
"""
SIZES = {"per_user": 2 * 400, "metrics": 2 * 2, "comparisons": 1}
APPENDS = 4
# The schema comes first, and the row of `runs` after the appends.
MARKED = 1 + APPENDS + 1


def whole_runs(stored, folder, precision, raw=False):
    """The ids of the runs that readers see. Each must have all of its rows, and no others."""
    ids = sorted(run.run_id for run in stored(folder, "runs"))
    for table, size in SIZES.items():
        assert Counter(row.run_id for row in stored(folder, table, raw)) == dict.fromkeys(ids, size)
    assert sorted({row.run_id for row in stored(folder, "checks", raw)}) == ids
    for row in stored(folder, "metrics"):
        assert row.value == pytest.approx(precision[row.model])
    return ids


@contextmanager
def drivers(folder):
    """Runs the job, killed after so many writes or, with 0, to its end.

    Its first write waits until so many drivers, the earlier ones included, have reached theirs.
    The drivers are clients of one Connect server, which spares each of them a JVM's start.
    """
    package = servers.package_zip(folder)
    (folder / "server").mkdir()
    (folder / "ready").mkdir()
    with servers.connect_server(folder / "server") as address:

        def run(writes, day="2024-01-01", wait_for=0, flags=()):
            arguments = package, str(writes), day, str(wait_for), *flags
            script = [sys.executable, "-c", DYING, *arguments]
            env = os.environ | {"SPARK_REMOTE": address}
            done = subprocess.run(script, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == (-signal.SIGKILL if writes else 0), done.stderr

        yield run


def test_a_rerun_that_is_killed_before_its_marker_leaves_the_earlier_run(job, stored):
    folder, precision = job
    with inside(folder):
        assert command("evaluate", "job.yaml", "--date", "2024-01-01")[0] == 0
    earlier = whole_runs(stored, folder / "out", precision)
    with drivers(folder) as driver:
        driver(MARKED - 1)
    assert whole_runs(stored, folder / "out", precision) == earlier
    assert len({row.run_id for row in stored(folder / "out", "metrics", raw=True)}) == 2
    with inside(folder):
        assert command("status", "job.yaml", "--date", "2024-01-01")[0] == 1


@pytest.mark.slow
def test_a_driver_killed_after_any_write_leaves_one_whole_run(job, stored):
    folder, precision = job
    with drivers(folder) as driver:

        def run(writes):
            driver(writes)
            return whole_runs(stored, folder / "out", precision, raw=not writes)

        for writes in range(2, MARKED):
            assert run(writes) == []
        (last,) = run(MARKED)
        for writes in range(2, MARKED + APPENDS):
            (now,) = run(writes)
            assert (now != last) == (writes >= MARKED)
            last = now
        assert run(0) > [last]


@pytest.mark.slow
def test_a_killed_rerun_leaves_every_table_whole(full_job, stored):
    folder, _ = full_job
    tables = [table for table in TABLES if table != "repeats"]
    marked = 1 + len(tables) + 1

    def sizes(raw=False):
        return {table: len(stored(folder / "out", table, raw)) for table in tables}

    def latest():
        return max(run.run_id for run in stored(folder / "out", "runs"))

    with drivers(folder) as driver:
        driver(0, "2023-12-31")
        driver(0)
        whole, last = sizes(), latest()
        assert all(whole.values())
        for writes in (marked - 3, marked - 1, marked, marked + len(tables) - 1):
            driver(writes)
            assert sizes() == whole != sizes(raw=True)
            assert (latest() != last) == (writes >= marked)
            last = latest()
        driver(0)
        assert sizes(raw=True) == whole


def sizes_by_run(stored, folder, raw):
    return {table: Counter(row.run_id for row in stored(folder, table, raw)) for table in TABLES}


@pytest.mark.slow
def test_three_jobs_at_once_leave_one_whole_run_in_every_table(full_job, stored):
    folder, _ = full_job
    with drivers(folder) as driver, ThreadPoolExecutor(3) as threads:
        driver(0, "2023-12-31")
        driver(0)
        alone = sizes_by_run(stored, folder / "out", raw=True)
        list(threads.map(lambda _: driver(0, wait_for=2 + 3), range(3)))
    together = sizes_by_run(stored, folder / "out", raw=True)
    assert together == sizes_by_run(stored, folder / "out", raw=False)
    assert [table for table in TABLES if not together[table]] == ["repeats"]
    for table in set(TABLES) - {"repeats"}:
        assert together[table].keys() != alone[table].keys()
        assert sorted(together[table].values()) == sorted(alone[table].values())


@pytest.mark.slow
def test_repeats_stay_whole_through_killed_and_concurrent_jobs(job, stored):
    folder, _ = job
    for name in "ab":
        lists = pd.read_parquet(folder / f"{name}.parquet")
        both = pd.concat([lists.assign(repeat=label) for label in "xy"])
        both.to_parquet(folder / f"{name}.parquet", index=False)
    flags, marked = ("--set", "repeats=[x, y]"), MARKED + 1

    def sizes(raw):
        found = sizes_by_run(stored, folder / "out", raw)
        return {table: sorted(counts.values()) for table, counts in found.items()}

    with drivers(folder) as driver, ThreadPoolExecutor(2) as threads:
        driver(0, flags=flags)
        whole = sizes(raw=True)
        assert (whole["repeats"], whole["per_user"]) == ([2 * 2], [SIZES["per_user"]] * 2)
        for writes in (marked - 1, marked):
            driver(writes, flags=flags)
            assert sizes(raw=False) == whole != sizes(raw=True)
        list(threads.map(lambda _: driver(0, wait_for=3 + 2, flags=flags), range(2)))
    assert sizes(raw=False) == whole == sizes(raw=True)


@pytest.mark.slow
def test_four_writers_at_once_end_with_one_whole_run_for_each_key(job, stored):
    folder, precision = job
    commands = ([sys.executable, "-c", RACING, name] for name in "wxyz")
    writers = [subprocess.Popen(c, cwd=folder, stderr=subprocess.PIPE, text=True) for c in commands]
    for writer in writers:
        _, errors = writer.communicate()
        assert writer.returncode == 0, errors
    assert len(whole_runs(stored, folder / "apart", precision, raw=True)) == 4
    assert len(whole_runs(stored, folder / "together", precision, raw=True)) == 1
