"""Merge the tables of a funnel's retrieval channels into one table of candidates."""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.io.ids import Ids
from recspark.io.selection import Value
from recspark.io.shapes.normalize import is_unordered, normalize_lists
from recspark.io.sources import Source, as_text, column
from recspark.spark.frames import union
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError

_VERSION_ROLES = ("model", "repeat")


def merge_channels(label: str, channels: Mapping[str, Source]) -> Source:
    """Stack the channels' tables, with each channel's name in the column `channel`.

    An item's rank is its place in its channel, since two channels' scores do not compare. If any
    channel has no order, the candidates have none.
    """
    if not channels or not all(isinstance(name, str) and name for name in channels):
        raise ConfigError(f"{label} must have a table for each channel's name.")
    sources = {name: _as_retrieval(source) for name, source in channels.items()}
    ordered = not any(map(is_unordered, sources.values()))
    parts = [
        _ranked_rows(source, ordered).withColumn("channel", F.lit(n))
        for n, source in sources.items()
    ]
    if len({"request" in part.columns for part in parts}) > 1:
        raise InputError(f"{label}: only some of the channels name requests. Give all the column.")
    ids = Ids.of(parts, ordered=False)
    rows = union(ids.comparable(part) for part in parts)
    names = Columns(
        user="user", item="item", request="request" if "request" in rows.columns else None
    )
    return Source(rows, label, names, is_retrieval=True)


def _as_retrieval(source: Source) -> Source:
    """Mark a source as candidates. If it has requests and no users, each request is a user."""
    source = replace(source, is_retrieval=True)
    names = source.columns
    if source.find(names.user) or not source.find(names.request):
        return source
    return source.with_roles(user=names.request, request=None)


def _ranked_rows(source: Source, ordered: bool) -> DataFrame:
    """One row for each candidate of a channel and, if `ordered`, its `rank` in its list."""
    fields = {role: source.find(getattr(source.columns, role)) for role in _VERSION_ROLES}
    versions = {
        role: Value(as_text(column(f), f.dataType) if f else F.lit(None).cast("string"))
        for role, f in fields.items()
    }
    rows = normalize_lists(source).plus(versions).frame
    keys = [name for name in ("user", "request", *_VERSION_ROLES) if name in rows.columns]
    by = next((name for name in ("rank", "score") if name in rows.columns), None)
    if "array" in dict(rows.dtypes)["item"]:
        exploded = F.posexplode("item").alias("place", "item")
        if by is None:
            rows = rows.select(*keys, exploded).withColumn("rank", F.col("place"))
        else:
            rows = rows.select(*keys, by, exploded).withColumn(by, F.expr(f"get({by}, place)"))
    if not ordered:
        return rows.select(*keys, "item")
    order = F.nanvl(F.expr("-score" if by == "score" else "double(rank)"), F.lit(None))
    place = F.rank().over(Window.partitionBy(*keys).orderBy(order.asc_nulls_last()))
    return rows.select(*keys, "item", F.when(order.isNotNull(), place).alias("rank"))
