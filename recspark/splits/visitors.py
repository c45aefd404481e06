"""Sessions that stand in for users: where events have no user column, or the user is null."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from recspark.io.ids import id_column
from recspark.io.sources import Source
from recspark.splits.sessions import session_ids


def visitor_note(events: Source, session: str | None) -> dict[str, Any]:
    """The keys of `SplitInfo` that say whether sessions stand in for users.

    `visitor_prefix` is chosen so that no real user's id starts with it.
    """
    if session is None:
        return {}
    if (field := events.optional("user")) is None:
        return {"session": session, "session_is_user": True}
    users = id_column(events, field).cast("string")
    if events.frame.where(users.isNull()).isEmpty():
        return {"session": session}
    prefix = "session:"
    while not events.frame.where(users.startswith(prefix)).isEmpty():
        prefix = f"_{prefix}"
    return {"session": session, "visitor_prefix": prefix}


def session_users(events: Source, note: Mapping[str, Any]) -> Column | None:
    """Each row's user id as text, with its session standing in where the note says so.

    None if sessions do not stand in for users, or if the rows lack a column for it.
    """
    session = events.find(note.get("session"))
    user = events.find(events.columns.user)
    if session and note.get("session_is_user"):
        return session_ids(events, session).cast("string")
    if session and user and (prefix := note.get("visitor_prefix")):
        visitor = F.concat(F.lit(prefix), session_ids(events, session).cast("string"))
        return F.coalesce(id_column(events, user).cast("string"), visitor)
    return None
