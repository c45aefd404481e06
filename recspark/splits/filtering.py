"""Keep the users and the items that have enough events."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.io.ids import id_column
from recspark.io.tables import Events, as_source
from recspark.spark.frames import small_frame
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError

_USER, _ITEM, _COUNT = "_recspark_user", "_recspark_item", "_recspark_count"


def filter_events(
    events: Events,
    *,
    min_user_events: int = 1,
    min_item_events: int = 1,
    columns: Columns | None = None,
) -> DataFrame:
    """The largest part of the events in which every user and every item has at minimums so many.

    Dropping an item can leave a user short, and the reverse, so this takes one pass over the events
    for each round of drops. Events without a user or an item are dropped too.
    """
    minimums = {"min_user_events": min_user_events, "min_item_events": min_item_events}
    for name, number in minimums.items():
        if not isinstance(number, int) or number < 1:
            raise ConfigError(f"{name} must be a whole number from 1 up, not {number!r}.")
    source = as_source(events, "events", columns)
    user, item = (id_column(source, source.required(role)) for role in ("user", "item"))
    rows = source.frame.withColumns({_USER: user, _ITEM: item}).dropna(subset=[_USER, _ITEM])
    schema = f"{_ITEM} {dict(rows.dtypes)[_ITEM]}"

    # The dropped items decide which users stay. So they are all that a round hands to the next,
    # and the plan is as deep in the last round as in the second.
    dropped: list[tuple[object, ...]] = []
    while True:
        kept = rows
        if dropped:
            kept = kept.join(small_frame(rows.sparkSession, dropped, schema), _ITEM, "anti")
        if min_user_events > 1:
            kept = kept.withColumn(_COUNT, F.count("*").over(Window.partitionBy(_USER)))
            kept = kept.where(F.col(_COUNT) >= min_user_events)
        rare = kept.groupBy(_ITEM).count().where(F.col("count") < min_item_events).select(_ITEM)
        rare_items = rare.collect() if min_item_events > 1 else []
        if not rare_items:
            return kept.drop(_USER, _ITEM, _COUNT)
        dropped += rare_items
