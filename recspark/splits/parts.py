"""The parts of a split, and their cold users and items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args
from weakref import WeakKeyDictionary

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.io.opening.tables import as_source
from recspark.io.sources import Source, column
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, suggest
from recspark.splits.info import split_info, with_split_info
from recspark.splits.sessions import session_users

Cold = Literal["keep", "drop"]

_VALIDATION: WeakKeyDictionary[DataFrame, DataFrame] = WeakKeyDictionary()
"""A split's validation part by its other two parts, for users who give `evaluate` only those."""


@dataclass(frozen=True)
class Split:
    """The training events and the held-out parts. `validation` is None unless asked for."""

    train: DataFrame
    test: DataFrame
    validation: DataFrame | None = None

    def counts(self, columns: Columns | None = None) -> dict[str, dict[str, int]]:
        """For each part, its number of events and of cold users and items, kept or dropped.

        A user or an item is cold if `train` has no event of it.
        """
        train = as_source(self.train, "train", columns)
        counts = {"train": {"events": train.frame.count()}}
        for name, given in parts_of(self).items():
            if name == "train":
                continue
            part = as_source(given, name, train.columns).frame
            note = split_info(part)
            counts[name] = {"events": part.count(), **note.get("dropped", {})}
            no_users = "request" in note and not train.with_frame(part).find(train.columns.user)
            roles = ["item"] if no_users else ["user", "item"]
            for role in roles:
                counts[name][f"cold_{role}s"] = _count_cold(part, train, _ids(train, role, note))
        return counts


def parts_of(split: Split) -> dict[str, DataFrame]:
    """The parts that a split has, by name."""
    return {name: part for name, part in vars(split).items() if part is not None}


def finish(
    source: Source,
    parts: Mapping[str, DataFrame],
    notes: Mapping[str, Mapping[str, Any]],
    *,
    carrier: str,
    cold_users: Cold,
    cold_items: Cold,
) -> Split:
    """Make a `Split` of parts: drop cold users and items if asked, and attach the notes.

    `notes` has each part's `SplitInfo`, which goes in the metadata of the column `carrier`.
    """
    for name, choice in (("cold_users", cold_users), ("cold_items", cold_items)):
        if choice not in get_args(Cold):
            raise ConfigError(f"{name} cannot be {choice!r}. {suggest(choice, get_args(Cold))}")
    roles = [role for role, how in (("user", cold_users), ("item", cold_items)) if how == "drop"]
    train = source.with_frame(parts["train"])
    finished = {}
    for name, part in parts.items():
        note = dict(notes[name])
        if name == "test" and "validation" in parts:
            note["after_validation"] = True
        if roles and name != "train":
            ids = {role: _ids(train, role, note) for role in roles}
            part, note["dropped"] = _drop_cold(part, train, ids)
            note.pop("has_events", None)
        finished[name] = with_split_info(part, carrier, note)
    if "validation" in finished:
        for name in ("train", "test"):
            _VALIDATION[finished[name]] = finished["validation"]
    return Split(**finished)


def _drop_cold(
    part: DataFrame, train: Source, ids: Mapping[str, Column]
) -> tuple[DataFrame, dict[str, int]]:
    """The part without rows whose `ids`, given by role, training lacks, and the dropped counts."""
    dropped = {f"cold_{role}s_dropped": _count_cold(part, train, ids[role]) for role in ids}
    events_before = part.count()
    for role in ids:
        part = _join_train_ids(part, train, ids[role], "semi")
    dropped["cold_events_dropped"] = events_before - part.count()
    return part, dropped


def validation_beside(truth: object, train: object) -> DataFrame | None:
    """The validation part of the split whose test part is the truth, if it has one.

    It is found only from the objects that the split returned, and not from any derived from them.
    """
    frames = [cast(DataFrame, part) for part in (truth, train) if hasattr(type(part), "selectExpr")]
    if frames and frames[0] is truth and split_info(frames[0]).get("after_validation"):
        return next((_VALIDATION[part] for part in frames if part in _VALIDATION), None)
    return None


def _ids(train: Source, role: str, note: Mapping[str, Any]) -> Column:
    """The expression for a part's user or item ids. `note` says if sessions stand in for users."""
    users = session_users(train, note) if role == "user" else None
    return column(train.required(role)) if users is None else users


def _join_train_ids(part: DataFrame, train: Source, ids: Column, how: str) -> DataFrame:
    known = train.frame.select(ids.alias("_recspark_known")).distinct()
    return part.join(known, ids == F.col("_recspark_known"), how)


def _count_cold(part: DataFrame, train: Source, ids: Column) -> int:
    return _join_train_ids(part, train, ids, "anti").select(ids).distinct().count()
