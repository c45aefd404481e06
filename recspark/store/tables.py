"""The stored form of a run. docs/results.md describes it for readers."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from typing import Any

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

import recspark
from recspark.spark.redaction import without_secrets
from recspark.spark.sql import in_wide_select
from recspark.spec.errors import ConfigError
from recspark.spec.tables import Outcome, Tables, Verdict

FORMAT_VERSION = 1
DEFAULT_NAME = "default"


@dataclass(frozen=True)
class RunKey:
    """A run's name and date. Writing a run replaces the stored one with the same key."""

    name: str
    run_date: date

    @classmethod
    def parse(cls, name: str, run_date: str | date) -> "RunKey":
        """Check a name and a date as users give them."""
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"A run's name must be text, not {name!r}.")
        if isinstance(run_date, datetime):
            run_date = run_date.date()
        try:
            return cls(name, date.fromisoformat(str(run_date)))
        except ValueError:
            raise ConfigError(f"run_date {run_date!r} is not a date such as 2024-03-31.") from None

    def stamp(self, rows: DataFrame, run_id: str) -> DataFrame:
        """The rows with `name`, `run_date` and `run_id` in front."""
        return rows.select(
            F.lit(self.name).alias("name"),
            F.lit(self.run_date.isoformat()).cast("date").alias("run_date"),
            F.lit(run_id).alias("run_id"),
            "*",
        )


@dataclass(frozen=True)
class RunInfo:
    """A run's settings, inputs and verdict: what is stored about it beside its result tables."""

    started_at: datetime
    default_date: date
    """The run's date if the caller gives none."""
    segments: Sequence[str]
    conventions: Mapping[str, Any]
    config: Mapping[str, Any]
    inputs: Mapping[str, Any] = field(default_factory=dict)
    verdict: Verdict | None = None
    gates: Sequence[Outcome] = ()
    requests: bool = False
    """Whether `per_user` has a row for each request, and so a request column."""


@dataclass(frozen=True)
class RunRows:
    """One run to store, with its tables by name."""

    key: RunKey
    tables: Mapping[str, DataFrame]
    info: RunInfo
    fingerprint: str | None = None
    """Set if the user gave no name. The run then replaces only one with the same fingerprint."""
    verify: Callable[[DataFrame | None], None] | None = None
    """Called before the run counts as stored, with its stored rows of `per_user` if it has any.

    If it raises, the run's rows are deleted and the earlier run stays.
    """


def fingerprint_of(results: Mapping[str, tuple[Tables, RunInfo]]) -> str:
    """A hash of the results' values, counts and gates, to tell whether two results are the same.

    Floats are rounded, since Spark may add them up in another order.
    """

    def rounded(row: Sequence[object]) -> str:
        return repr([f"{cell:.9g}" if isinstance(cell, float) else cell for cell in row])

    lines = []
    for label, (tables, run) in results.items():
        lines += [label, json.dumps(run.conventions, default=str)]
        rows = [*tables.metrics, *tables.comparisons, *tables.checks, *run.gates]
        lines += sorted(map(rounded, rows))
    return hashlib.sha256(json.dumps(lines).encode()).hexdigest()


def stored_per_user(per_user: DataFrame, run: RunInfo) -> DataFrame:
    """`per_user` in a schema that fits every run: ids as text, segments and metrics as maps."""
    # The columns are the model, the user, any request, the segments, and then the metrics.
    key_count = 3 if run.requests else 2
    keys = per_user.columns[:key_count]
    labels = per_user.columns[key_count + len(run.segments) :]
    # The others are renamed by position, since their names may differ only in case.
    numbered = [f"c{number}" for number in range(len(per_user.columns) - key_count)]
    rows = per_user.toDF(*keys, *numbered)

    def as_map(names: Sequence[str], first: int, value_type: str) -> Column:
        entries = []
        for number, name in enumerate(names, first):
            entries += [F.lit(name), F.col(f"c{number}")]
        return F.create_map(*entries).cast(f"map<string,{value_type}>")

    return rows.select(
        "model",
        F.expr(in_wide_select("string(user_id)")).alias("user_id"),
        as_map(run.segments, first=0, value_type="string").alias("segments"),
        as_map(labels, first=len(run.segments), value_type="double").alias("metrics"),
        *(F.col(request).cast("string") for request in keys[2:]),
    )


def stored_per_item(per_item: DataFrame) -> DataFrame:
    """`per_item` in a schema that fits every run: ids as text, and always an `objective`."""
    objective = F.col("objective") if "objective" in per_item.columns else F.lit(None)
    return per_item.withColumns(
        {"item_id": F.col("item_id").cast("string"), "objective": objective.cast("string")}
    )


def _as_json(run: RunInfo) -> dict[str, str]:
    """The JSON columns of `runs`, without secrets."""
    values: dict[str, Any] = {
        "config": run.config,
        "conventions": run.conventions,
        "inputs": run.inputs,
        "gates": [gate._asdict() for gate in run.gates],
    }
    return {name: json.dumps(without_secrets(value), default=str) for name, value in values.items()}


def unwritten_row(key: RunKey, run: RunInfo) -> Row:
    """A stand-in for a run's row of `runs`, so that its report can be made before it is stored."""
    return Row(
        name=key.name,
        run_date=key.run_date,
        verdict=run.verdict,
        recspark_version=recspark.__version__,
        **_as_json(run),
    )


def runs_row(spark: SparkSession, run: RunInfo) -> DataFrame:
    """The row of `runs`, without its key."""
    return spark.range(0, 1, 1, 1).select(
        F.lit(run.started_at.isoformat()).cast("timestamp").alias("started_at"),
        F.lit(datetime.now(timezone.utc).isoformat()).cast("timestamp").alias("finished_at"),
        F.lit(run.verdict).cast("string").alias("verdict"),
        *(F.lit(value).alias(name) for name, value in _as_json(run).items()),
        F.lit(recspark.__version__).alias("recspark_version"),
        F.lit(spark.version).alias("spark_version"),
        F.lit(FORMAT_VERSION).alias("format_version"),
    )
