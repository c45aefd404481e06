"""Tables with a number for an item at a position: policies and predicted rewards."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.io.normalize import id_columns, list_key
from recspark.io.sources import Source
from recspark.spec.errors import InputError


def normalize_actions(source: Source, number: str, *, needs_position: bool) -> DataFrame:
    """`item`, the column `number` as `value`, and any of `user`, `request` and `slot`."""
    key = list_key(source) if source.find(source.columns.user) else []
    if not key and source.find(source.columns.request):
        key = id_columns(source, "request")
    value = source.number(source.named(number, "its numbers")).cast("double").alias("value")
    field = source.find(source.columns.position)
    if needs_position and source.columns.position:
        field = source.required("position")
    slot = [source.number(field).cast("double").alias("slot")] if field else []
    return source.frame.select(*key, *id_columns(source, "item"), value, *slot)


def by_list(rows: DataFrame, label: str, truth: DataFrame) -> DataFrame:
    """The rows with a user. Those without are copied to the users of the log that they are for."""
    if "request" in rows.columns and "request" not in truth.columns:
        raise InputError(f"{label} depends on the request, and the log has no request column.")
    if "user" in rows.columns:
        return rows
    if "request" in rows.columns:
        return truth.select("user", "request").dropna().distinct().join(rows, "request")
    return truth.select("user").dropna().distinct().crossJoin(F.broadcast(rows))
