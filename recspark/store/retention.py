"""Delete the rows of `per_user` that have been kept for long enough."""

from collections.abc import Iterable
from datetime import date, timedelta

from recspark.spark.sql import text
from recspark.store.location import Location
from recspark.store.reader import RunReader
from recspark.store.tables import RunKey
from recspark.store.writer import commit, repeat_ids


def expire_per_user(location: Location, key: RunKey, days: int) -> None:
    """Delete the `per_user` rows of a name and its repeats that are over `days` old.

    Their age is counted from the key's date.
    """
    if location.read("per_user") is None:
        return
    first_kept = key.run_date - timedelta(days)
    repeats = _expired_repeat_ids(location, key.name, first_kept)
    own = f"name = {text(key.name)} OR run_id IN ({_sql_list(repeats)})"
    table = location.identifier("per_user")
    statement = f"DELETE FROM {table} WHERE ({own}) AND run_date < DATE '{first_kept}'"
    commit(location, lambda: location.spark.sql(statement).collect())


def _expired_repeat_ids(location: Location, name: str, first_kept: date) -> set[str]:
    """The ids of the name's repeats that still have rows from before a date."""
    rows = location.read("per_user")
    runs = RunReader(location, name).named("runs")
    if rows is None or runs is None:
        return set()
    old = rows.where(f"startswith(name, {text(name + '[')}) AND run_date < DATE '{first_kept}'")
    days = [str(day) for (day,) in old.select("run_date").distinct().collect()]
    chosen = runs.where(f"string(run_date) IN ({_sql_list(days)})")
    return repeat_ids(chosen.collect()) if days else set()


def _sql_list(values: Iterable[str]) -> str:
    """Values for `IN (...)`. An empty text is added, since SQL has no empty list."""
    return ", ".join(map(text, ["", *values]))
