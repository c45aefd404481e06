"""Each documented task from catalog tables, beside a plain scan of its input.

`python -m benchmarks.tasks [TASK ...] --users 2000 --keep FOLDER` runs some of them, and leaves the
generated tables in the folder for the next call.
"""

import argparse
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

import recspark as rs
from benchmarks.data import Tables
from benchmarks.processes import with_worker_peak
from recspark import baselines
from recspark.cli import main as command
from recspark.session import get_session

SIZES = (2000, 200_000)
ITEMS, CATEGORIES, VISITS_A_USER, EVENTS_A_VISIT, LISTED, DAYS = 20_000, 30, 5, 4, 30, 90
FIRST_DAY = date(2024, 1, 1)
CUTOFF = FIRST_DAY + timedelta(DAYS - 7)
METRICS = ["ndcg@10", "recall@20"]
STORED_RUNS = 3


class Task(NamedTuple):
    """Some work, and the tables that it reads."""

    run: Callable[[], object]
    reads: Sequence[str]


@dataclass(frozen=True)
class Library:
    """A lending library's Delta tables, in the catalog schema `library_<users>`.

    Users come for visits of four rated events each. Some users come far more often than others, and
    an item's popularity falls with its number. The rows are in no order of user or time.
    """

    tables: Tables
    users: int

    @property
    def spark(self) -> SparkSession:
        """The session."""
        return self.tables.spark

    @property
    def schema(self) -> str:
        """The catalog schema."""
        return f"library_{self.users}"

    def input(self, name: str) -> rs.Input:
        """A table, for recspark to open."""
        return rs.Input(table=f"{self.schema}.{name}")

    def open(self) -> None:
        """Put the tables in the catalog. Those that the folder lacks are generated."""
        results = Path(tempfile.mkdtemp(prefix="results-", dir=self.tables.folder))
        self.spark.sql(f"CREATE SCHEMA {self.schema} LOCATION '{results}'")
        for name, rows in self._generated():
            path = self.tables.folder / self.schema / name
            if not (path / "_delta_log").exists():
                rows.write.format("delta").save(str(path))
            self.spark.sql(f"CREATE TABLE {self.schema}.{name} USING delta LOCATION '{path}'")

    def _generated(self) -> Iterator[tuple[str, DataFrame]]:
        def uniform(key: str, seed: int) -> str:
            return f"(pmod(xxhash64({key}, {seed}), 1000000007) / 1000000007)"

        def rows(count: int, *columns: str) -> DataFrame:
            return self.spark.range(count, numPartitions=4).selectExpr(*columns)

        visit, item = f"id div {EVENTS_A_VISIT}", f"bigint({ITEMS} * pow({uniform('id', 1)}, 3))"
        start = f"bigint({uniform(visit, 2)} * {DAYS * 86_400 - 3600})"
        events = rows(
            self.users * VISITS_A_USER * EVENTS_A_VISIT,
            f"bigint({self.users} * pow({uniform(visit, 3)}, 1.5)) AS user_id",
            f"{item} AS item_id",
            f"1 + int(5 * {uniform('id', 4)}) AS relevance",
            f"timestamp_seconds(unix_seconds(TIMESTAMP '{FIRST_DAY}') + {start} "
            f"+ id % {EVENTS_A_VISIT} * 90) AS timestamp",
            f"{visit} AS visit",
        )
        is_earlier = f"timestamp < TIMESTAMP '{CUTOFF}'"
        yield "events", events
        yield "train", events.where(is_earlier).drop("visit")
        yield "truth", events.where(f"NOT {is_earlier}").drop("visit")
        yield "items", rows(ITEMS, "id AS item_id", f"string(id % {CATEGORIES}) AS category")
        traits = "string(id % 8) AS branch", f"18 + int(60 * {uniform('id', 5)}) AS age"
        yield "users", rows(self.users, "id AS user_id", *traits)
        for seed, model in enumerate(("old", "new"), 6):
            user, place = f"id div {LISTED}", f"id % {LISTED}"
            listed = f"{place} * {seed} + pmod(xxhash64({user}), {seed}) AS item_id"
            score = f"{uniform('id', seed)} AS score"
            yield model, rows(self.users * LISTED, f"{user} AS user_id", listed, score)

    def scan(self, names: Sequence[str]) -> None:
        """Read every value of some tables."""
        for name in names:
            _read(self.spark.table(f"{self.schema}.{name}"))

    def split(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Task:
        """Make a split, or several, and read each part once."""

        def run() -> None:
            made = function(self.spark.table(f"{self.schema}.events"), *arguments, **options)
            for split in made.values() if isinstance(made, dict) else [made]:
                for part in (split.train, split.test) if isinstance(split, rs.Split) else [split]:
                    _read(part)

        return Task(run, ["events"])

    def baseline(self, model: baselines.Baseline, seen: Any = "exclude") -> Task:
        """Evaluate a baseline alone."""

        def run() -> None:
            truth, train, items = map(self.input, ("truth", "train", "items"))
            rules = rs.Conventions(seen=seen)
            rs.evaluate(
                model, truth, METRICS, train=train, items=items, conventions=rules, progress=False
            )

        return Task(run, ["truth", "train", "items"])

    @cached_property
    def result(self) -> rs.Result:
        """An evaluation of two models' lists."""
        return rs.evaluate(
            {name: self.input(name) for name in ("old", "new")},
            self.input("truth"),
            METRICS,
            train=self.input("train"),
            users=self.input("users"),
            segments=["branch"],
            per_item=10,
            progress=False,
        )

    @cached_property
    def _days(self) -> Iterator[date]:
        return (CUTOFF + timedelta(number) for number in itertools.count())

    def write(self) -> None:
        """Store `result` as the next day's run."""
        self.result.write(schema=self.schema, name="lending", run_date=next(self._days))

    def command(self, *arguments: str) -> Task:
        """Run a command on the stored runs."""

        def run() -> None:
            with redirect_stdout(io.StringIO()):
                command([*arguments, "--schema", self.schema, "--name", "lending"])

        return Task(run, ["runs", "metrics", "checks", "comparisons"])

    def tasks(self) -> dict[str, Task]:
        """All tasks by name. Those of `result` and the commands need `prepare` first."""
        cutoff, week_before = str(CUTOFF), str(CUTOFF - timedelta(7))
        inputs = ["old", "new", "truth", "train", "users"]
        return {
            "temporal": self.split(rs.temporal_split, cutoff, "7d"),
            "rolling": self.split(rs.rolling_splits, [week_before, cutoff], "7d"),
            "random_split": self.split(rs.random_split),
            "leave_out": self.split(rs.leave_out_split),
            "share": self.split(rs.share_split),
            "user_folds": self.split(rs.user_folds),
            "next_item_split": self.split(rs.next_item_split, cutoff, "7d", gap="30min"),
            "next_basket": self.split(rs.next_item_split, cutoff, "7d", basket="visit"),
            "related_items": self.split(rs.related_items_split, cutoff, "7d", session="visit"),
            "filter": self.split(rs.filter_events, min_user_events=10, min_item_events=3),
            "chance": self.baseline(baselines.Chance()),
            "random": self.baseline(baselines.Random()),
            "ceiling": self.baseline(baselines.Ceiling()),
            "popular": self.baseline(baselines.Popular()),
            "recent": self.baseline(baselines.Recent(), seen="keep"),
            "repeat": self.baseline(baselines.Repeat(fill=True), seen="keep"),
            "next_item": self.baseline(baselines.NextItem()),
            "category_mean": self.baseline(baselines.CategoryMean()),
            "item_knn": self.baseline(baselines.ItemKNN()),
            "user_knn": self.baseline(baselines.UserKNN()),
            "slices": Task(lambda: self.result.slices("new", "old").collect(), inputs),
            "per_item": Task(lambda: _read(self.result.per_item), inputs),
            "write": Task(self.write, inputs),
            "history": self.command("history", "--metric", METRICS[0]),
            "report": self.command("report", "--output", str(self.tables.folder / "report.html")),
            "status": self.command("status", "--date", cutoff),
        }

    def prepare(self, task: Task) -> None:
        """Make the result or the stored runs that a task starts from."""
        if "new" in task.reads:
            _ = self.result
        if "runs" in task.reads and not self.spark.catalog.tableExists(f"{self.schema}.runs"):
            for _ in range(STORED_RUNS):
                self.write()


def _read(rows: DataFrame) -> None:
    rows.write.format("noop").mode("overwrite").save()


def _timed(spark: SparkSession, work: Callable[[], object]) -> tuple[float, int]:
    """The seconds that some work takes, and the Spark jobs that it starts."""
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    jobs, started = scheduler.numTotalJobs(), perf_counter()
    work()
    return perf_counter() - started, scheduler.numTotalJobs() - jobs


def beside_scans(
    tables: Tables, rounds: int, names: Sequence[str] = (), sizes: Sequence[int] = SIZES
) -> None:
    """Time each task once at each size. The first task also runs before that, as a warm-up."""
    libraries = [Library(tables, users) for users in sizes]
    for library in libraries:
        library.open()
    names = names or list(libraries[0].tasks())

    @cache
    def scan_seconds(library: Library, *reads: str) -> float:
        return min(_timed(tables.spark, partial(library.scan, reads))[0] for _ in range(rounds))

    warm_up = libraries[0].tasks()[names[0]]
    libraries[0].prepare(warm_up)
    warm_up.run()
    print(f"{'task':16}{'users':>8}{'seconds':>9}{'scan':>7}{'times':>8}{'jobs':>6}{'MiB':>6}")
    for library, name in itertools.product(libraries, names):
        task = library.tasks()[name]
        library.prepare(task)
        scan = scan_seconds(library, *task.reads)
        (seconds, jobs), peak = with_worker_peak(partial(_timed, tables.spark, task.run))
        print(
            f"{name:16}{library.users:8,}{seconds:9.1f}{scan:7.2f}{seconds / scan:8.1f}{jobs:6}"
            f"{peak:6.0f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TASK", help="by default, all")
    parser.add_argument("--users", type=int, nargs="+", default=SIZES)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where the tables stay")
    options = parser.parse_args()
    spark = get_session({"spark.driver.memory": "4g"})
    with tempfile.TemporaryDirectory(prefix="recspark-benchmark-") as temporary:
        tables = Tables(spark, (options.keep or Path(temporary)).absolute())
        tables.folder.mkdir(parents=True, exist_ok=True)
        known = Library(tables, 0).tasks()
        if unknown := set(options.names) - set(known):
            parser.error(f"unknown task {unknown.pop()}; choose from {', '.join(known)}")
        beside_scans(tables, 2, options.names, options.users)


if __name__ == "__main__":
    main()
