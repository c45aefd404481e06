"""Delete the rows of `per_user` that have been kept for long enough."""

from collections.abc import Iterable
from datetime import date, timedelta

from recspark.spark.sql import text
from recspark.store.location import Location
from recspark.store.reader import Stored
from recspark.store.tables import RunKey
from recspark.store.writer import committed, repeat_ids


def expire_per_user(location: Location, key: RunKey, days: int) -> None:
    """Those of the key's name, and of its repeats, that are over `days` older than its date."""
    if location.read("per_user") is None:
        return
    first = key.run_date - timedelta(days)
    own = f"name = {text(key.name)} OR run_id IN ({_listed(_repeats(location, key.name, first))})"
    rows = location.identifier("per_user")
    statement = f"DELETE FROM {rows} WHERE ({own}) AND run_date < DATE '{first}'"
    committed(lambda: location.spark.sql(statement).collect())


def _repeats(location: Location, name: str, first: date) -> set[str]:
    """The ids of the name's repeats that still have rows from before a date."""
    rows, runs = location.read("per_user"), Stored(location, name).named("runs")
    if rows is None or runs is None:
        return set()
    old = rows.where(f"startswith(name, {text(name + '[')}) AND run_date < DATE '{first}'")
    days = [str(day) for (day,) in old.select("run_date").distinct().collect()]
    chosen = runs.where(f"string(run_date) IN ({_listed(days)})")
    return repeat_ids(chosen.collect()) if days else set()


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(text, ["", *values]))
