"""Normalize the tables of off-policy evaluation: action probabilities and predicted rewards."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.io.shapes.normalize import id_columns, list_key
from recspark.io.sources import Source
from recspark.spec.errors import InputError

PREDICTED = "predicted_rewards"


def normalize_actions(source: Source, number: str, *, needs_position: bool) -> DataFrame:
    """Select `item` and `value`, and `user`, `request` and `slot` where the table has them.

    Args:
        source: A table with a number for each item, perhaps by user, request or position.
        number: The name of the column that becomes `value`.
        needs_position: Whether the position column, which becomes `slot`, must be there.
    """
    key = list_key(source) if source.find(source.columns.user) else []
    if not key and source.find(source.columns.request):
        key = id_columns(source, "request")
    value = source.number(source.named(number, "its numbers")).cast("double").alias("value")
    field = source.find(source.columns.position)
    if needs_position and source.columns.position:
        field = source.required("position")
    slot = [source.number(field).cast("double").alias("slot")] if field else []
    return source.frame.select(*key, *id_columns(source, "item"), value, *slot)


def with_users(rows: DataFrame, label: str, truth: DataFrame) -> DataFrame:
    """Give normalized actions a `user`, by copying them to the users in the log if they lack it."""
    if "request" in rows.columns and "request" not in truth.columns:
        raise InputError(f"{label} depends on the request, and the log has no request column.")
    if "user" in rows.columns:
        return rows
    if "request" in rows.columns:
        return truth.select("user", "request").dropna().distinct().join(rows, "request")
    return truth.select("user").dropna().distinct().crossJoin(F.broadcast(rows))
