"""Bring what the metrics need to know about items to the driver, from `train` and `items`."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.core.facts import POPULARITY, TIERS, ItemFacts, Traits
from recspark.core.ragged import Array, Ragged
from recspark.inputs.sources import column
from recspark.metrics.beyond import recall_among
from recspark.metrics.request import Request
from recspark.spec.errors import InputError
from recspark.stages.labels import UNKNOWN
from recspark.stages.prepare import Prepared
from recspark.stages.tidy import tidy_ids

MAX_ITEMS = 5_000_000
MAX_VECTOR_ENTRIES = 10_000_000
MAX_GROUP_VALUES = 100

_LARGEST = 1e100


def collect_items(rows: DataFrame, reader: str) -> pd.DataFrame:
    """Rows with an `item`, on the driver and in its order."""
    found = rows.repartition(1).limit(MAX_ITEMS + 1).toPandas()
    if len(found) > MAX_ITEMS:
        raise InputError(
            f"{reader} takes up to {MAX_ITEMS:,} items. Narrow them with items or candidates, or "
            "leave it out (in a config, baselines: false turns the default baselines off)."
        )
    text = dict(rows.dtypes)["item"] == "string"
    return found.astype({"item": object if text else np.int64}).sort_values("item")


def item_values(data: Prepared, field: T.StructField) -> DataFrame:
    """The distinct pairs of `item` and `value` in a column of `items`, which may hold arrays."""
    kind, values = field.dataType, column(field)
    if isinstance(kind, T.ArrayType):
        kind, values = kind.elementType, F.explode_outer(values)
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
        raise data.items.wrong_type(field, "a plain value, or an array of them, for each item")
    rows = data.items.frame.select(*tidy_ids(data.items, "item"), values.alias("value"))
    rows = rows.selectExpr("item", "nullif(string(value), '') AS value").where("item IS NOT NULL")
    return data.ids.apply(rows).distinct()


def with_facts(request: Request, data: Prepared) -> Request:
    """The request with its facts, and with recall for each value of each item group."""
    columns = {
        f"group {name}": data.items.named(name, "named in item_groups")
        for name in request.item_groups
        if name != POPULARITY
    }
    if request.needing("category"):
        columns["category"] = data.items_field("category")
    values = {
        name: collect_items(item_values(data, field).dropna(), f"The column {field.name!r}")
        for name, field in columns.items()
    }
    if request.needing("vector"):
        values["vector"] = _vectors(data)
    counts, train_users = None, 0
    if request.needing(POPULARITY):
        counts, train_users = _popularity(data)
    known = [rows["item"].to_numpy() for rows in (counts, *values.values()) if rows is not None]
    if not known:
        return request

    ids = np.unique(np.concatenate(known))
    events, users = np.zeros((2, len(ids) + 1), np.int64)
    if counts is not None:
        index = np.searchsorted(ids, counts["item"].to_numpy())
        events[index], users[index] = counts["events"], counts["users"]
    traits: dict[str, Traits] = {}
    names: dict[str, list[str]] = {POPULARITY: list(TIERS)}
    for name, rows in values.items():
        owner = np.searchsorted(ids, rows["item"].to_numpy())
        if name == "vector":
            traits[name] = _dense(owner, rows["value"], len(ids) + 1)
        else:
            traits[name], names[name] = _sparse(owner, rows["value"], len(ids) + 1)

    size = 0
    if any(metric.definition.name == "serendipity" for metric in request.metrics):
        size = data.shared["catalogue"].dropna().distinct().count()
    facts = ItemFacts(ids, events, users, train_users, size, request.head_share, traits)
    return _with_groups(replace(request, facts=facts), names)


def _with_groups(request: Request, names: dict[str, list[str]]) -> Request:
    cuts = [metric.k or 0 for metric in request.metrics if metric.definition.name == "recall"]
    metrics = list(request.metrics)
    for group in request.item_groups:
        grouping = None if group == POPULARITY else f"group {group}"
        codes = {value: code for code, value in enumerate(names[grouping or POPULARITY])}
        if len(codes) > MAX_GROUP_VALUES:
            raise InputError(
                f"The item group {group!r} has {len(codes):,} values, and a run takes "
                f"{MAX_GROUP_VALUES}. Group its values into fewer."
            )
        if grouping and UNKNOWN in codes:
            raise InputError(
                f"The item group {group!r} has the value {UNKNOWN!r}, which stands for items "
                "without one. Rename it, or make it null."
            )
        codes |= {UNKNOWN: -1} if grouping else {}
        metrics += [
            recall_among(f"{group}={value}", grouping, code, k)
            for k in cuts
            for value, code in codes.items()
        ]
    return replace(request, metrics=tuple(metrics))


def _popularity(data: Prepared) -> tuple[pd.DataFrame, int]:
    """Each item's training `events` and `users`, and the number of all training users."""
    train = data.shared["train"].dropna()
    counts = train.groupBy("item").agg(
        F.count("*").alias("events"), F.count_distinct("user").alias("users")
    )
    users = train.select("user").distinct().count()
    if not users:
        raise InputError("train is empty, so no item has a popularity.")
    return collect_items(counts, "A metric of popularity"), users


def _vectors(data: Prepared) -> pd.DataFrame:
    items, field = data.items, data.items_field("vector")
    kind = field.dataType
    if not (isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType)):
        raise items.wrong_type(field, "arrays of numbers")
    vector = column(field).cast("array<double>")
    unsound = F.exists(vector, lambda x: ~F.coalesce(F.abs(x) < _LARGEST, F.lit(False)))
    items.refuse(field, unsound, "with a null, a NaN or an infinite value. Fix such vectors.")
    rows = items.frame.select(*tidy_ids(items, "item"), vector.alias("value")).dropna().distinct()
    found = rows.selectExpr(
        "count(*) - count(DISTINCT item)", "min(size(value))", "max(size(value))", "count(*)"
    )
    repeats, shortest, longest, count = found.collect()[0]
    where = f"{items.label}: the column {field.name!r}"
    if not longest:
        raise InputError(f"{where} holds no vector.")
    if repeats:
        raise InputError(f"{where} gives some items several vectors. Keep one for each.")
    if shortest != longest:
        raise InputError(f"{where} has vectors of unequal length: {shortest} and {longest}.")
    if count * longest > MAX_VECTOR_ENTRIES:
        raise InputError(
            f"{where} holds {count * longest:,} numbers, and vector_diversity takes "
            f"{MAX_VECTOR_ENTRIES:,}. Use shorter vectors."
        )
    return collect_items(data.ids.apply(rows), "vector_diversity")


def _dense(owner: Array, vectors: pd.Series, size: int) -> Traits:
    """Unit vectors. An item whose vector is all zeros has no direction, and so none."""
    matrix = np.array(vectors.tolist(), np.float64).reshape(len(owner), -1)
    norms = np.linalg.norm(matrix, axis=1)
    units = matrix[norms > 0] / norms[norms > 0, None]
    lengths = np.bincount(owner[norms > 0], minlength=size) * matrix.shape[1]
    codes = np.tile(np.arange(matrix.shape[1], dtype=np.int32), len(units))
    return Traits(Ragged(lengths), codes, units.ravel())


def _sparse(owner: Array, values: pd.Series, size: int) -> tuple[Traits, list[str]]:
    """Sets of values as unit vectors, and the value of each code."""
    codes, names = pd.factorize(values, sort=True)
    shape = Ragged.of(owner, size)
    codes = codes[np.lexsort((codes, owner))]
    return Traits(shape, codes, shape.lengths[owner] ** -0.5), list(names)
