"""What `evaluate` returns."""

import os
from dataclasses import dataclass, field
from datetime import date

from pyspark.sql import DataFrame

from recspark.store.location import Location
from recspark.store.tables import RunInfo, RunKey, stored_per_user
from recspark.store.writer import write_run


@dataclass(frozen=True)
class Result:
    """The tables of one evaluation, as Spark DataFrames. See docs/results.md.

    `metrics` and `checks` are small and already computed. `per_user` is a query over the inputs,
    which each action on it runs again.
    """

    metrics: DataFrame
    per_user: DataFrame
    checks: DataFrame
    _run: RunInfo = field(repr=False)

    def write(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        schema: str | None = None,
        name: str = "default",
        run_date: str | date | None = None,
    ) -> str:
        """Store the result as Delta tables, in place of any run with the same name and date.

        Args:
            path: The folder that holds the tables.
            schema: In place of `path`, the catalog schema that holds them.
            name: What was evaluated, such as `homepage`.
            run_date: By default the date of the truth's `temporal_split` cutoff, else today in UTC.

        Returns:
            The run's id.
        """
        key = RunKey.parse(name, run_date or self._run.default_date)
        location = Location.of(self.metrics.sparkSession, path, schema)
        tables = {
            "per_user": stored_per_user(self.per_user, self._run.segments),
            "metrics": self.metrics,
            "checks": self.checks,
        }
        return write_run(location, key, tables, self._run)
