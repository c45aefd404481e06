"""Splits as one Delta table, so that all parts and repeats are replaced in one commit."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.sources import Source
from recspark.spark.sql import quoted
from recspark.spec.errors import InputError
from recspark.splits.notes import split_note, with_note
from recspark.splits.origin import Origin
from recspark.splits.parts import Split, parts_of

PART, REPEAT = "split_part", "split_repeat"

_NOTES = "recspark.splits"


def as_table(
    splits: Mapping[str, Split],
    settings: Mapping[str, Any],
    label: str,
    origin: Origin | None = None,
) -> DataFrame:
    """All rows with their part and repeat. Notes, settings and origin are `PART`'s metadata.

    Where parts differ in their columns, the table has those of all, and notes which are whose.
    """
    kinds, layouts = _layouts(next(iter(splits.values())), label)
    notes, frames = {}, []
    for repeat, split in splits.items():
        notes[repeat] = {name: split_note(part) for name, part in parts_of(split).items()}
        for name, part in parts_of(split).items():
            own = {stored: F.col(quoted(given)) for given, stored in layouts[name].items()}
            values = (own.get(n, F.lit(None).cast(kind)).alias(n) for n, kind in kinds.items())
            frames.append(
                part.select(*values, F.lit(repeat).alias(REPEAT), F.lit(name).alias(PART))
            )
    rows = with_note(reduce(lambda a, b: a.union(b), frames), REPEAT, {})
    noted = {"settings": settings, "notes": notes, "origin": origin and asdict(origin)}
    if any(layout != layouts["train"] for layout in layouts.values()):
        noted["columns"] = layouts
    return rows.withMetadata(PART, {_NOTES: json.dumps(noted)})


def _layouts(split: Split, label: str) -> tuple[dict[str, T.DataType], dict[str, dict[str, str]]]:
    """The table's columns with their types, and for each part where its own columns go.

    A column whose name another part has with another type gets the prefix `split_`.
    """
    table: dict[str, T.StructField] = {}
    layouts: dict[str, dict[str, str]] = {}
    for name, part in parts_of(split).items():
        layout = layouts[name] = {}
        for field in part.schema:
            if (stored := field.name).casefold() in (PART, REPEAT):
                raise InputError(f"{label} has a column {stored!r}, which a stored split uses.")
            kind = field.dataType.simpleString()
            while table.get(stored.casefold(), field).dataType.simpleString() != kind:
                stored = f"split_{stored}"
            new = T.StructField(stored, field.dataType)
            layout[field.name] = table.setdefault(stored.casefold(), new).name
    return {field.name: field.dataType for field in table.values()}, layouts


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

    def part(repeat: str, name: str, note: Mapping[str, Any]) -> DataFrame:
        chosen = (F.col(REPEAT) == F.lit(repeat)) & (F.col(PART) == F.lit(name))
        rows = source.frame.where(chosen).drop(REPEAT, PART)
        if layout := stored.get("columns", {}).get(name):
            rows = rows.select(*(F.col(quoted(at)).alias(own) for own, at in layout.items()))
        events = source.having(rows)
        user = events.find(source.columns.user)
        return with_note(rows, (user or events.required("item")).name, note)

    return {
        repeat: Split(**{name: part(repeat, name, note) for name, note in notes.items()})
        for repeat, notes in stored["notes"].items()
    }
