"""The parts of a split, and their cold users and items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.io.sources import Source, column
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, suggest
from recspark.splits.notes import split_note, with_note
from recspark.splits.visitors import session_users

Cold = Literal["keep", "drop"]

_VALIDATION = "_recspark_validation"
"""The attribute by which a split's other parts lead to it, since `evaluate` is given only those."""


@dataclass(frozen=True)
class Split:
    """The training events and the held-out parts. `validation` is None unless asked for."""

    train: DataFrame
    test: DataFrame
    validation: DataFrame | None = None

    def counts(self, columns: Columns | None = None) -> dict[str, dict[str, int]]:
        """Each part's rows, and its users and items that `train` lacks, kept or dropped."""
        train = Source(self.train, "train", columns or Columns())
        found = {"train": {"events": train.frame.count()}}
        for name, given in parts_of(self).items():
            if name != "train":
                part = Source(given, name, train.columns).frame
                note = split_note(part)
                found[name] = {"events": part.count(), **note.get("dropped", {})}
                no_users = "request" in note and not train.having(part).find(train.columns.user)
                for role in ("item",) if no_users else ("user", "item"):
                    found[name][f"cold_{role}s"] = _count_cold(part, train, _ids(train, role, note))
        return found


def parts_of(split: Split) -> dict[str, DataFrame]:
    """The parts that a split has, by name."""
    return {name: part for name, part in vars(split).items() if part is not None}


def finish(
    source: Source,
    parts: Mapping[str, DataFrame],
    notes: Mapping[str, Mapping[str, Any]],
    carrier: str,
    cold_users: Cold,
    cold_items: Cold,
) -> Split:
    """Drop what is cold, if asked, and give each part its note."""
    for name, choice in (("cold_users", cold_users), ("cold_items", cold_items)):
        if choice not in get_args(Cold):
            raise ConfigError(f"{name} cannot be {choice!r}. {suggest(choice, get_args(Cold))}")
    roles = [role for role, how in (("user", cold_users), ("item", cold_items)) if how == "drop"]
    train, noted = source.having(parts["train"]), {}
    for name, part in parts.items():
        note = dict(notes[name])
        if name == "test" and "validation" in parts:
            note["after_validation"] = True
        if roles and name != "train":
            ids = {role: _ids(train, role, note) for role in roles}
            dropped = {f"cold_{r}s_dropped": _count_cold(part, train, ids[r]) for r in roles}
            before = part.count()
            for role in roles:
                part = _against(part, train, ids[role], "semi")
            note["dropped"] = dropped | {"cold_events_dropped": before - part.count()}
        noted[name] = with_note(part, carrier, note)
    if "validation" in noted:
        for name in ("train", "test"):
            setattr(noted[name], _VALIDATION, noted["validation"])
    return Split(**noted)


def validation_beside(*parts: object) -> DataFrame | None:
    """The validation part of the split that returned any of these very DataFrames."""
    found = (getattr(part, "__dict__", {}).get(_VALIDATION) for part in parts)
    return next((validation for validation in found if validation is not None), None)


def _ids(train: Source, role: str, note: Mapping[str, Any]) -> Column:
    """The users or the items of any part, of which `note` is a held-out one's."""
    users = session_users(train, note) if role == "user" else None
    return column(train.required(role)) if users is None else users


def _against(part: DataFrame, train: Source, ids: Column, how: str) -> DataFrame:
    known = train.frame.select(ids.alias("_recspark_known")).distinct()
    return part.join(known, ids == F.col("_recspark_known"), how)


def _count_cold(part: DataFrame, train: Source, ids: Column) -> int:
    return _against(part, train, ids, "anti").select(ids).distinct().count()
