"""A nightly job without Spark: drawn users, and the job's own gates, checks and choice of runs."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import TypeAdapter

from recspark.gates.base import Gate
from recspark.gates.registry import AnyGate
from recspark.gates.verdict import judge_run
from recspark.job.earlier_runs import beside_earlier, noted_dates, notes_for_later, runs_to_read
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.tables import CheckRow, MetricRow, Tables, Verdict, verdict_of
from recspark.stats.estimates import Moments, ratio_of_sums

COUNTRIES = np.array([0.42, 0.21, 0.12, 0.08, 0.06, 0.04, 0.03, 0.02, 0.012, 0.006, 0.0015, 0.0005])
"""Each country's share of the users. Among 2,000, the last ones come and go."""
_QUALITY = np.array([1.05, 1.0, 0.95, 1.05, 0.9, 0.85, 1.0, 0.8, 0.9, 0.7, 1.0, 1.0])
_UNSERVED = 0.01


def gates_of(settings: Iterable[Mapping[str, Any]]) -> list[Gate]:
    """Gates from their keys in a config."""
    return TypeAdapter(list[AnyGate]).validate_python(list(settings))


def shipped_gates() -> list[Gate]:
    """The gates of jobs/nightly.yaml."""
    path = Path(__file__).parents[2] / "jobs" / "nightly.yaml"
    return gates_of(yaml.safe_load(path.read_text())["gates"])


@dataclass(frozen=True)
class World:
    """How a site's nights vary.

    Attributes:
        users: The users with a relevant item on a weekday.
        weekend_users: Those of Saturday and Sunday, as a share of that.
        weekend_value: The same for the metric.
        noise: The standard deviation from day to day of the true value, as a share of it.
        traffic_noise: The same for the number of users.
    """

    users: int
    weekend_users: float = 1
    weekend_value: float = 1
    noise: float = 0
    traffic_noise: float = 0

    def night(self, rng: np.random.Generator, day: dt.date, rate: float) -> Tables:
        """A run in which each user scores 1 or 0, which is the noisiest metric with this mean."""
        is_weekend = day.weekday() >= 5
        size = self.users * (self.weekend_users if is_weekend else 1)
        users = rng.poisson(size * rng.normal(1, self.traffic_noise) * COUNTRIES)
        served = rng.binomial(users, 1 - _UNSERVED)
        rate *= (self.weekend_value if is_weekend else 1) * rng.normal(1, self.noise)
        hits = rng.binomial(served, rate * _QUALITY / (_QUALITY @ COUNTRIES) / (1 - _UNSERVED))
        total, with_list = int(users.sum()), int(served.sum())
        metrics = [_row("all", "all", total, with_list, int(hits.sum()))]
        for number, sizes in enumerate(zip(users, served, hits, strict=True)):
            if sizes[0]:
                metrics.append(_row("country", f"c{number}", *map(int, sizes)))
        counts = {
            "users_evaluated": total,
            "users_with_truth": total,
            "truth_relevant": total + int(rng.negative_binomial(total, 1 / 3)),
            "list_rows": 100 * with_list,
            "users_without_list": total - with_list,
        }
        checks = [
            CheckRow("live", name, count, min(count / total, 1), "info", "")
            for name, count in counts.items()
        ]
        return Tables(metrics, checks)


def _row(segment: str, value: str, users: int, served: int, hits: int) -> MetricRow:
    found = ratio_of_sums(
        Moments(users, hits, hits, hits, hits, hits, users, hits, users, hits), (0, 1)
    )
    cells: dict[str, Any] = vars(found) | {"lists": users, "served": served}
    return MetricRow("live", segment, value, "ndcg", 10, "macro", **cells)


@dataclass
class Job:
    """The runs of one name, with the latest first."""

    gates: Sequence[Gate]
    runs: list[RunSnapshot] = field(default_factory=list)

    def run(self, day: dt.date, tables: Tables, **fields: Any) -> Verdict | None:
        """Judge a night against the runs that the job would read, and keep it."""
        now = replace(RunSnapshot(day, {}, {}, tables.metrics, tables.checks), **fields)
        count = runs_to_read(self.gates)
        noted = noted_dates([run.config for run in self.runs[:count]])
        earlier = self.runs[:count] + [run for run in self.runs[count:] if run.date in noted]
        finished = beside_earlier(tables, now, earlier)
        outcomes = judge_run(finished, self.gates, None, ())
        config = {**now.config, **notes_for_later(now, earlier, self.gates)}
        self.runs.insert(
            0, replace(now, config=config, checks=finished.tables.checks, gates=outcomes)
        )
        return verdict_of(outcomes)

    def accept(self) -> None:
        """Accept the latest run."""
        self.runs[0] = replace(self.runs[0], accepted=True)

    def branch(self) -> "Job":
        """A job with the same past, for another future."""
        return Job(self.gates, list(self.runs))
