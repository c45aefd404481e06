"""The commands on an output that holds 1,000 nights, beside one that holds 10."""

import io
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from pyspark.sql import functions as F

from benchmarks import data
from benchmarks.data import Tables
from benchmarks.timing import Values, race
from recspark.cli import main
from recspark.store.location import Location
from recspark.store.writer import check_output

NIGHTS = (10, 1000)
USERS = 1000
LAST = date(2026, 1, 1)


def many_nights(tables: Tables, rounds: int) -> None:
    """Small inputs and, but for one race, a warm session: nothing hides the stored runs' cost."""
    for seed, model in enumerate("ab"):
        tables[model] = data.scored_rows(tables.spark, USERS, seed)
    tables["truth"] = data.truth(tables.spark, USERS)
    tables["users"] = data.countries(tables.spark, USERS)
    for day in (LAST - timedelta(1), LAST):
        _command("evaluate", _config(tables, "first"), "--date", day)
    for nights in NIGHTS:
        _copy_last_night(tables, nights)
    configs = {f"{nights:,} nights": _config(tables, str(nights)) for nights in NIGHTS}

    for command, *flags in (
        ("history",),
        ("history", "--metric", "ndcg@10"),
        ("history", "--last", "10"),
        ("history", "--last", "10", "--metric", "ndcg@10"),
        ("report", "--output", str(tables.folder / "report.html")),
    ):
        ways = {name: partial(_command, command, path, *flags) for name, path in configs.items()}
        race(" ".join([command, *flags[::2]]), ways, rounds)
    ways = {name: partial(_from_a_shell, path) for name, path in configs.items()}
    race("history --metric, in a process of its own", ways, rounds, warm_ups=1)
    ways = {name: partial(_next_night, path, itertools.count(1)) for name, path in configs.items()}
    race("evaluate, with a gate on the night before and a report", ways, rounds)


def _config(tables: Tables, output: str) -> Path:
    def files(name: str) -> dict[str, str]:
        return {"path": str(tables.folder / name), "format": "parquet"}

    config = {
        "name": "nightly",
        **{name: files(name) for name in ("truth", "users")},
        "models": {name: files(name) for name in "ab"},
        "baselines": False,
        "metrics": ["ndcg@10", "recall@10"],
        "segments": ["country"],
        "gates": [{"kind": "no_drop", "model": "a", "metric": "ndcg@10", "margin": 0.5}],
        "report": str(tables.folder / "night.html"),
        "output": {"path": str(tables.folder / output)},
    }
    path = tables.folder / f"{output}.yaml"
    path.write_text(json.dumps(config))
    return path


def _copy_last_night(tables: Tables, nights: int) -> None:
    """Each copy gets files of its own, as a run does, but all are in one commit."""
    source, target = (
        Location.of(tables.spark, tables.folder / name, None) for name in ("first", str(nights))
    )
    earlier = tables.spark.range(nights).selectExpr("int(id) AS days")
    moved = {
        "run_date": F.expr("run_date - days"),
        "run_id": F.expr(f"format_string('%017d-0', {nights} - days)"),
    }
    for table, rows in check_output(source).items():
        times = [name for name in ("started_at", "finished_at") if name in rows.columns]
        copies = rows.where(f"run_date = DATE '{LAST}'").crossJoin(earlier).withColumns(moved)
        for name in times:
            copies = copies.withColumn(name, F.expr(f"{name} - make_dt_interval(days)"))
        by = ["name", "run_date", *["run_id"] * (table != "runs")]
        target.write(table, copies.drop("days").repartition("run_date"), by)


def _next_night(config: Path, days: Iterator[int]) -> Values:
    return _command("evaluate", config, "--date", LAST + timedelta(next(days)))


def _from_a_shell(config: Path) -> Values:
    command = [sys.executable, "-m", "recspark", "history", str(config), "--metric", "ndcg@10"]
    subprocess.run(command, check=True, capture_output=True)
    return {}


def _command(*arguments: object) -> Values:
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            main([str(argument) for argument in arguments])
    except SystemExit:
        print(printed.getvalue())
        raise
    return {}
