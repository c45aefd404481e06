"""One table for each of retrieval's channels, as one table of candidates."""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.io.ids import Ids
from recspark.io.normalize import is_unordered, normalize_lists
from recspark.io.sources import Source, as_text, column
from recspark.spark.frames import union
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError

_VERSIONS = ("model", "repeat")


def merge_channels(label: str, channels: Mapping[str, Source]) -> Source:
    """An item's rank is its place in its channel, since two channels' scores do not compare.

    If any channel has no order, the candidates have none.
    """
    if not channels or not all(isinstance(name, str) and name for name in channels):
        raise ConfigError(f"{label} must have a table for each channel's name.")
    sources = {name: _keyed(source) for name, source in channels.items()}
    ordered = not any(map(is_unordered, sources.values()))
    parts = [
        _rows(source, ordered).withColumn("channel", F.lit(n)) for n, source in sources.items()
    ]
    if len({"request" in part.columns for part in parts}) > 1:
        raise InputError(f"{label}: only some of the channels name requests. Give all the column.")
    rows = union(map(Ids.of(parts, ordered=False).comparable, parts))
    names = Columns(
        user="user", item="item", request="request" if "request" in rows.columns else None
    )
    return Source(rows, label, names, is_retrieval=True)


def _keyed(source: Source) -> Source:
    """Without users, requests stand in for them."""
    source, names = replace(source, is_retrieval=True), source.columns
    if source.find(names.user) or not source.find(names.request):
        return source
    return source.with_roles(user=names.request, request=None)


def _rows(source: Source, ordered: bool) -> DataFrame:
    fields = {role: source.find(getattr(source.columns, role)) for role in _VERSIONS}
    versions = [
        (as_text(column(f), f.dataType) if f else F.lit(None).cast("string")).alias(role)
        for role, f in fields.items()
    ]
    rows = normalize_lists(source, *versions)
    keys = [name for name in ("user", "request", *_VERSIONS) if name in rows.columns]
    by = next((name for name in ("rank", "score") if name in rows.columns), None)
    if "array" in dict(rows.dtypes)["item"]:
        rows = rows.select(*keys, *filter(None, [by]), F.posexplode("item").alias("place", "item"))
        rows = rows.withColumn(
            "rank" if by is None else by, F.expr(f"get({by}, place)" if by else "place")
        )
    if not ordered:
        return rows.select(*keys, "item")
    order = F.nanvl(F.expr("-score" if by == "score" else "double(rank)"), F.lit(None))
    place = F.rank().over(Window.partitionBy(*keys).orderBy(order.asc_nulls_last()))
    return rows.select(*keys, "item", F.when(order.isNotNull(), place).alias("rank"))
