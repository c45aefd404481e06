"""Order the events of a session that have equal times, or refuse them if too many are tied."""

from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.numbers import is_number
from recspark.io.sources import Source, column
from recspark.io.text.times import Times, instant_of, read_times
from recspark.spec.errors import InputError
from recspark.splits.sessions import KEY, TIME
from recspark.splits.temporal import Timeline

ORDER, IN_WINDOW = "_recspark_order", "_recspark_in_window"

_INTEGER = r"^[+-]?\d{1,38}$"
_CLOCK = r"^(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_MAX_TIED_SHARE = 0.25
"""The share of the cases that equal times may spoil."""
_FEW_TIES, _MAX_SHARE_OF_FEW_TIES = 10, 0.5
"""Where fewer cases than this are spoiled, they may be a larger share."""


def order_values(source: Source, name: str, times: Times, zone: ZoneInfo) -> Column:
    """The column `order` as sortable values. Text is parsed, so that `9` comes before `10`."""
    field = source.named(name, "set by order")
    if field == source.required("time"):
        return times.micros
    values = column(field)
    text = F.trim(values.cast("string"))
    reason = "so its event has no place in the order. Filter or fill such rows."
    source.refuse(field, text.isNull() | text.isin("", "NaN"), reason)
    if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
        raise source.wrong_type(field, "numbers or times")
    if not isinstance(field.dataType, T.StringType):
        return values

    def holds_always(condition: Column) -> bool:
        return source.frame.where(~condition).isEmpty()

    if holds_always(text.rlike(_INTEGER)):
        return text.cast("decimal(38)")
    if holds_always(text.rlike(_CLOCK)):
        hours, minutes, seconds = (
            F.concat(F.lit("0"), F.regexp_extract(text, _CLOCK, group)).cast("double")
            for group in (1, 2, 3)
        )
        return hours * 3600 + minutes * 60 + seconds
    if holds_always(is_number(text, ".") | is_number(text, ",")):
        return source.number(field)
    as_time = source.with_roles(time=name)
    return read_times(as_time, zone, None, None).micros


def refuse_equal_times(
    source: Source, rows: DataFrame, timeline: Timeline, order: str | None, noun: str = "events"
) -> None:
    """Refuse events whose equal times would spoil many of the next-item cases.

    An event at its session's first time is no case. Where times are only dates, an event of a later
    day also lacks that day's items in its history. `rows` has `KEY`, `TIME`, `ORDER`, `IN_WINDOW`.
    """
    time = source.required("time")
    zone = timeline.windows.zone
    if order is not None and source.find(order) == time:
        return
    item = column(source.required("item"))
    step = F.struct(TIME, ORDER)
    in_order = Window.partitionBy(*KEY).orderBy(TIME, ORDER, item)
    is_tied = (step == F.lag(step).over(in_order)) & (item != F.lag(item).over(in_order))
    clock = F.unix_micros(F.from_utc_timestamp(F.timestamp_micros(TIME), zone.key))
    events = rows.select(
        F.col(TIME).alias("at"),
        (F.col(IN_WINDOW) & (F.row_number().over(in_order) > 1)).alias("follows"),
        is_tied.alias("tied"),
        (step == F.first(step).over(in_order)).alias("opens"),
        (clock % (24 * 3600 * 10**6) == 0).alias("midnight"),
    )
    totals = events.where("follows").selectExpr(
        "count(*) AS events",
        "count_if(tied) AS tied",
        "count_if(tied AND opens) AS lost",
        "bool_and(midnight) AS only_dates",
        "min(if(tied, at, NULL)) AS example",
    )
    found = totals.collect()[0]
    affected = found.tied if found.only_dates and order is None else found.lost
    max_share = _MAX_TIED_SHARE if affected >= _FEW_TIES else _MAX_SHARE_OF_FEW_TIES
    if affected <= max_share * found.events:
        return
    dates = ", which has dates and no time of day" if found.only_dates else ""
    also = f" and equal values of {order!r}" if order else ""
    raise InputError(
        f"{source.label}: {found.tied:,} of the {found.events:,} held-out {noun} that follow "
        f"another in their session have equal times{also}, such as "
        f"{instant_of(found.example, zone).isoformat()} in the column {time.name!r}{dates}. So "
        "nothing says which came first. Name a column that orders them with order='COLUMN' (in a "
        f"config, split.order: COLUMN). The events have: {', '.join(source.frame.columns)}. If "
        f"they did happen at once, write order={time.name!r} (split.order: {time.name}). To "
        "make one case of each basket, name its column with basket."
    )
