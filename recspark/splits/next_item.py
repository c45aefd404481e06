"""Split event streams into cases: an event, and the items before it in its session."""

from typing import Literal, get_args

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.io.sources import Source, as_text, column, column_key
from recspark.io.tables import Events, as_source
from recspark.io.times import TimeUnit
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.splits.fingerprints import row_hash
from recspark.splits.ordering import IN_WINDOW, ORDER, order_values, refuse_equal_times
from recspark.splits.parts import Cold, Split, finish
from recspark.splits.sessions import KEY, TIME, Sessions, visitor_note
from recspark.splits.temporal import Timeline
from recspark.splits.windows import Cut, Cutoff, Duration

Cases = Literal["all", "last"]

_HISTORY = "history"
_LAST, _CONTENT = "_recspark_last", "_recspark_content"
_POSITION, _EARLIER = "_recspark_position", "_recspark_earlier"


def next_item_split(
    events: Events,
    cutoff: Cutoff,
    horizon: Duration | None = None,
    *,
    session: str | None = None,
    gap: Duration | None = None,
    order: str | None = None,
    cases: Cases = "all",
    max_history: int = 50,
    timezone: str = "UTC",
    train_window: Duration | None = None,
    validation_window: Duration | None = None,
    time_unit: TimeUnit | None = None,
    time_format: str | None = None,
    cold_users: Cold = "keep",
    cold_items: Cold = "keep",
    columns: Columns | None = None,
) -> Split:
    """Split events at a cutoff, and make a case of each held-out event that follows another.

    A case is the event's row with two more columns: `request_id`, or `columns.request`, which
    identifies it, and `history`, the strictly earlier items of its session, oldest first.

    Args:
        events: Rows with an item, a time and, unless `session` is given, a user.
        session: The column that names each event's session. Give this or `gap`. A session without
            a user is a user of its own.
        gap: A user's session ends at a pause longer than this, such as `30min`.
        order: A column that orders the events of a session that have equal times. The time column
            itself says that they happened at once.
        cases: `last` keeps only the events at each session's last time in the window.
        max_history: How many of the latest items a history holds.

    The other arguments are as in `temporal_split`.
    """
    if session is None and gap is None:
        raise ConfigError("Give either session, a column's name, or gap, such as '30min'.")
    sessions = Sessions.of(session, gap)
    if not isinstance(order, str | None):
        raise ConfigError(f"order must be a column's name, not {order!r}.")
    if cases not in get_args(Cases):
        raise ConfigError(f"cases cannot be {cases!r}. {suggest(cases, get_args(Cases))}")
    if not isinstance(max_history, int) or not 1 <= max_history < 2**31:
        raise ConfigError(f"max_history must be a whole number from 1 up, not {max_history!r}.")
    cut = Cut(
        cutoff=cutoff,
        horizon=horizon,
        timezone=timezone,
        train_window=train_window,
        validation_window=validation_window,
    )
    source = as_source(events, "events", columns)
    request = _request_name(source)
    timeline = Timeline.read(source, cut, time_unit, time_format)
    visitors = visitor_note(source, session)

    parts = {"train": timeline.during(timeline.windows.train)}
    notes = timeline.notes()
    for name, window in timeline.windows.held_out.items():
        so_far = source.with_frame(timeline.before(window.end))
        rows = sessions.mark(so_far, timeline.times.micros)
        place = order_values(so_far, order, timeline) if order else F.lit(None).cast("int")
        rows = rows.withColumns({ORDER: place, IN_WINDOW: timeline.since(window.start)})
        refuse_equal_times(source, rows, timeline, order)
        parts[name] = _cases(source, rows, request=request, cases=cases, max_history=max_history)
        notes[name] |= {"request": request, "history": _HISTORY, "order": order, **visitors}
    time = source.required("time").name
    return finish(source, parts, notes, carrier=time, cold_users=cold_users, cold_items=cold_items)


def _request_name(source: Source) -> str:
    """The name of the request column. Neither new column may replace one of the events'."""
    request = source.columns.request or "request_id"
    if column_key(request) == _HISTORY:
        raise ConfigError(f"columns.request cannot be {request!r}: that column holds the history.")
    for name, advice in ((request, ", or set columns.request to a new name"), (_HISTORY, "")):
        if source.find(name):
            raise InputError(
                f"{source.label} already has a column {name!r}, which a next-item split adds. "
                f"Rename or drop it{advice}."
            )
    return request


def _cases(
    source: Source, rows: DataFrame, request: str, cases: Cases, max_history: int
) -> DataFrame:
    """The held-out events that follow another in their session, with request id and history.

    `rows` has the columns `KEY`, `TIME`, `ORDER` and `IN_WINDOW`. Each costs `max_history` steps.
    """
    item = column(source.required("item"))
    session = Window.partitionBy(*KEY)
    step = F.struct(TIME, ORDER)
    rows = rows.withColumn(_LAST, F.max(F.when(F.col(IN_WINDOW), step)).over(session))
    rows = rows.where(F.col(_LAST).isNotNull()).withColumn(_CONTENT, row_hash(source.frame))

    # Only the first of the events at one time looks back. The others take over what it saw.
    # The content orders those with one item, so that each always gets the same request id.
    in_order = session.orderBy(F.col(TIME), F.col(ORDER), item, F.col(_CONTENT))
    position = F.row_number().over(in_order)
    items = F.collect_list(item).over(in_order.rowsBetween(-max_history, -1))
    is_first = step > F.lag(step).over(in_order)
    seen = F.when(is_first, F.struct(items.alias("items"), position.alias("position")))
    rows = rows.withColumns({_POSITION: position, _EARLIER: seen})
    running = in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    rows = rows.withColumn(_EARLIER, F.last(_EARLIER, ignorenulls=True).over(running))

    rows = rows.where(F.col(IN_WINDOW) & F.col(_EARLIER).isNotNull())
    if cases == "last":
        rows = rows.where(step == F.col(_LAST))
    # The request id is a hash of the session, the time, and the place among events of that time.
    among_equals = F.col(_POSITION) - F.col(_EARLIER)["position"]
    identity = [F.col(name).cast("string") for name in (*KEY, TIME)]
    identity.append(among_equals.cast("string"))
    order = as_text(F.col(ORDER), rows.schema[ORDER].dataType)
    name = F.concat_ws("", F.to_json(F.array(*identity)), order)
    return rows.select(
        *map(column, source.frame.schema),
        F.substring(F.sha2(name, 256), 1, 32).alias(request),
        F.col(_EARLIER)["items"].alias(_HISTORY),
    )
