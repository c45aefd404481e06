"""Pack lists that came as arrays without taking them apart, which spares most of the JVM's work."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import Source, column
from recspark.stages.ids import Ids, id_type
from recspark.stages.limits import RowCount
from recspark.stages.tidy import entry_fields, list_column, tidy_ids


def pack_arrays(source: Source, ids: Ids) -> DataFrame | None:
    """What `pack_lists` makes of the source's tidy rows, if it has arrays ordered by numbers."""
    lists = list_column(source)
    rows = None if lists is None else _parallel_arrays(source, lists)
    if rows is None:
        return None
    if ids.text_items:
        rows = rows.withColumn("items", F.expr(f"transform(items, item -> {ids.item_key})"))
    # With a null in the array and no match, array_contains gives null.
    clean = (
        f"NOT array_contains(items, CAST(-1 AS {ids.item_type})) "
        "AND NOT array_contains(ordering, float('nan')) AS clean"
    )
    rows = ids.apply(rows).selectExpr("*", clean, "greatest(size(items), 0) AS length")
    usable = "(entry, i) -> items[i] IS NOT NULL AND ordering[i] <= double('inf')"
    count = RowCount("counted")
    rows = rows.selectExpr(
        "user",
        "length",
        count.entry_for("length", "if(clean, length, greatest(size(array_compact(items)), 0))"),
        *(
            f"CASE WHEN user IS NULL OR length = 0 THEN NULL WHEN clean THEN {name} "
            f"ELSE filter({name}, {usable}) END AS {name}"
            for name in ("items", "ordering")
        ),
    )
    return rows.groupBy("user").agg(
        F.expr("flatten(collect_list(items)) AS list_items"),
        F.expr("flatten(collect_list(ordering)) AS list_values"),
        F.expr(f"{count.rows} AS list_rows"),
        F.expr(f"{count.with_ids} AS list_rows_with_ids"),
        F.expr("count_if(length > 0) AS list_arrays"),
    )


def _parallel_arrays(source: Source, lists: T.StructField) -> DataFrame | None:
    """`user`, `items`, and `ordering`, in which higher is better."""
    assert isinstance(lists.dataType, T.ArrayType)
    entry, items = lists.dataType.elementType, column(lists)
    if isinstance(entry, T.StructType):
        item, rank, score = entry_fields(source, lists)
        order = rank or score
        if order is None or not isinstance(order.dataType, T.NumericType):
            return None
        kind = "float" if isinstance(order.dataType, T.FloatType) else "double"
        ordering = items.getField(order.name).cast(f"array<{kind}>")
        ordering = F.transform(ordering, lambda place: -place) if rank else ordering
        entry, items = item.dataType, items.getField(item.name)
    else:
        # Every place up to the limit on a user's rows is exact in 32 bits.
        last = 1 - F.greatest(F.size(items), F.lit(1))
        ordering = F.sequence(F.lit(0), last, F.lit(-1)).cast("array<float>")
    items = items.cast(f"array<{id_type(entry)}>")
    user = tidy_ids(source, "user")
    return source.frame.select(*user, items.alias("items"), ordering.alias("ordering"))
