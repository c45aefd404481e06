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
from recspark.splits.info import split_info, with_split_info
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
    """The rows of all splits in one table, with the columns `PART` and `REPEAT`.

    The parts' notes, the settings and the origin go in the metadata of `PART`. Where parts differ
    in their columns, the table has those of all, and the metadata says which belong to each part.
    """
    types, layouts = _layouts(next(iter(splits.values())), label)
    notes = {}
    frames = []
    for repeat, split in splits.items():
        notes[repeat] = {name: split_info(part) for name, part in parts_of(split).items()}
        for name, part in parts_of(split).items():
            present = {stored: F.col(quoted(given)) for given, stored in layouts[name].items()}
            columns = [
                present.get(stored, F.lit(None).cast(data_type)).alias(stored)
                for stored, data_type in types.items()
            ]
            frames.append(
                part.select(*columns, F.lit(repeat).alias(REPEAT), F.lit(name).alias(PART))
            )
    # An empty note clears the one that the first part brings into the union.
    rows = with_split_info(reduce(lambda a, b: a.union(b), frames), REPEAT, {})
    metadata = {"settings": settings, "notes": notes, "origin": origin and asdict(origin)}
    if any(layout != layouts["train"] for layout in layouts.values()):
        metadata["columns"] = layouts
    return rows.withMetadata(PART, {_NOTES: json.dumps(metadata)})


def _layouts(split: Split, label: str) -> tuple[dict[str, T.DataType], dict[str, dict[str, str]]]:
    """The stored table's column types, and for each part the stored name of each of its columns.

    A column whose name another part has with another type gets the prefix `split_`.
    """
    table: dict[str, T.StructField] = {}
    layouts: dict[str, dict[str, str]] = {}
    for name, part in parts_of(split).items():
        layout = layouts[name] = {}
        for field in part.schema:
            stored = field.name
            if stored.casefold() in (PART, REPEAT):
                raise InputError(f"{label} has a column {stored!r}, which a stored split uses.")
            kind = field.dataType.simpleString()
            while table.get(stored.casefold(), field).dataType.simpleString() != kind:
                stored = f"split_{stored}"
            new = T.StructField(stored, field.dataType)
            layout[field.name] = table.setdefault(stored.casefold(), new).name
    return {field.name: field.dataType for field in table.values()}, layouts


def stored_in(source: Source) -> dict[str, Any]:
    """The metadata that `as_table` wrote. A table without it is refused."""
    part = source.find(PART)
    if part is None or _NOTES not in part.metadata:
        raise InputError(f"{source.label} holds a table that recspark split did not write.")
    return dict(json.loads(part.metadata[_NOTES]))


def from_table(source: Source, settings: Mapping[str, Any], **facts: Any) -> dict[str, Split]:
    """The stored splits, which must have been made with these settings. `facts` join the notes."""
    stored = stored_in(source)
    for key in sorted(stored["settings"].keys() | settings.keys()):
        old, new = stored["settings"].get(key), settings.get(key)
        if old != new:
            raise InputError(
                f"{source.label} was split with {key} {old!r}, and the config has {new!r}. "
                "Run recspark split again, and train on the new split."
            )

    def part(repeat: str, name: str, note: Mapping[str, Any]) -> DataFrame:
        chosen = (F.col(REPEAT) == F.lit(repeat)) & (F.col(PART) == F.lit(name))
        rows = source.frame.where(chosen).drop(REPEAT, PART)
        if layout := stored.get("columns", {}).get(name):
            rows = rows.select(
                *(F.col(quoted(column)).alias(given) for given, column in layout.items())
            )
        events = source.with_frame(rows)
        user = events.find(source.columns.user)
        return with_split_info(rows, (user or events.required("item")).name, {**note, **facts})

    return {
        repeat: Split(**{name: part(repeat, name, note) for name, note in notes.items()})
        for repeat, notes in stored["notes"].items()
    }
