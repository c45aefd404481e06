"""Splits as one Delta table, so that all parts and repeats are replaced in one commit."""

import json
from collections.abc import Mapping
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.inputs.sources import Source
from recspark.spec.errors import InputError
from recspark.splits.notes import split_note, with_note
from recspark.splits.parts import Split, parts_of

PART, REPEAT = "split_part", "split_repeat"

_NOTES = "recspark.splits"


def as_table(splits: Mapping[str, Split], settings: Mapping[str, Any], label: str) -> DataFrame:
    """All events with their part and repeat. Notes and settings are the metadata of `PART`."""
    notes, frames = {}, []
    for repeat, split in splits.items():
        if taken := {PART, REPEAT} & {name.casefold() for name in split.train.columns}:
            raise InputError(f"{label} has a column {taken.pop()!r}, which a stored split uses.")
        notes[repeat] = {name: split_note(part) for name, part in parts_of(split).items()}
        for name, part in parts_of(split).items():
            frames.append(part.select("*", F.lit(repeat).alias(REPEAT), F.lit(name).alias(PART)))
    rows = with_note(reduce(lambda a, b: a.union(b), frames), REPEAT, {})
    return rows.withMetadata(PART, {_NOTES: json.dumps({"settings": settings, "notes": notes})})


def stored_in(source: Source) -> dict[str, Any]:
    """What `as_table` noted. Any other table is refused."""
    part = source.find(PART)
    if part is None or _NOTES not in part.metadata:
        raise InputError(f"{source.label} holds a table that recspark split did not write.")
    return dict(json.loads(part.metadata[_NOTES]))


def from_table(source: Source, settings: Mapping[str, Any]) -> dict[str, Split]:
    """The stored splits, which must have been made with these settings."""
    stored = stored_in(source)
    for key in sorted(stored["settings"].keys() | settings.keys()):
        if (old := stored["settings"].get(key)) != (new := settings.get(key)):
            raise InputError(
                f"{source.label} was split with {key} {old!r}, and the config has {new!r}. "
                "Run recspark split again, and train on the new split."
            )
    carrier = source.required("user").name

    def events(repeat: str, name: str) -> DataFrame:
        chosen = (F.col(REPEAT) == F.lit(repeat)) & (F.col(PART) == F.lit(name))
        return source.frame.where(chosen).drop(REPEAT, PART)

    return {
        repeat: Split(**{n: with_note(events(repeat, n), carrier, t) for n, t in notes.items()})
        for repeat, notes in stored["notes"].items()
    }
