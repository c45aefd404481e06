"""A nightly job: two models, 20 metrics, six segment values, seen items removed, into Delta."""

import itertools
from datetime import date, timedelta
from functools import partial

from benchmarks import data, mllib
from benchmarks.data import Tables
from benchmarks.profile import show_stages
from benchmarks.timing import Way, race
from recspark.api.result import Result
from recspark.job.config import Config
from recspark.job.run import run_job

MODELS = ("current", "challenger")
CUTS = (5, 10, 20, 50, 100)


def generate(tables: Tables) -> None:
    """Write the models' lists, `truth`, `train` and `users`."""
    for seed, model in enumerate(MODELS):
        tables[model] = data.scored_rows(tables.spark, data.USERS, seed)
    for name, make in (("truth", data.truth), ("train", data.history), ("users", data.countries)):
        tables[name] = make(tables.spark, data.USERS)


def job(tables: Tables) -> Way:
    """The job of `recspark evaluate`. Each call stores the next night in the same tables."""
    nights = (date(2024, 1, 1) + timedelta(days) for days in itertools.count())

    def files(name: str) -> dict[str, str]:
        return {"path": str(tables.folder / name), "format": "parquet"}

    def run() -> dict[str, float]:
        config = {
            "name": "nightly",
            "date": str(next(nights)),
            **{name: files(name) for name in ("truth", "train", "users")},
            "models": {name: files(name) for name in MODELS},
            "baselines": False,
            "metrics": [f"{name}@{k}" for name in mllib.NAMES for k in CUTS],
            "segments": ["country"],
            "output": {"path": str(tables.folder / "results")},
        }
        finished = run_job(tables.spark, Config.model_validate(config), lambda stage: None)
        assert isinstance(finished.outcome, Result)
        return {
            f"{row.model} {row.segment_value} {row.metric}@{row.k}": row.value
            for row in finished.outcome.metrics.where("view = 'macro'").collect()
        }

    return run


def beside_ranking_evaluator(tables: Tables, rounds: int) -> None:
    """recspark also compares the models and stores each user's values. The peer stores nothing."""
    generate(tables)
    ways: dict[str, Way] = {
        "recspark": job(tables),
        "RankingEvaluator": partial(mllib.means_by_country, tables, MODELS, CUTS),
    }
    race(f"A nightly job on {data.USERS:,} users", ways, rounds)
    show_stages(tables.spark, ways["recspark"])
