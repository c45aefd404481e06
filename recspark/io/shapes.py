"""The one reader of the shapes in which a row holds several items.

An array of ids, with or without parallel arrays; an array of structs; a map from item to number;
and numbered columns such as `item_1`, `item_2`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.ids import as_ids
from recspark.io.sources import Source, column, folded
from recspark.spec.errors import InputError


@dataclass(frozen=True)
class Kind:
    """What a kind of input keeps beside its items, and the names that it often has."""

    roles: Mapping[str, Sequence[str]]
    """Roles of `Columns`, each with other names for a struct's field. A map holds the first."""
    names: Sequence[str]
    """Of the column that holds the items."""


_TRUTHS = ("label", "labels", "truth", "ground_truth", "relevant")
LISTS = Kind({"score": ["rating"], "rank": []}, ("recommendations", "prediction", "predictions"))
TRUTH = Kind({"relevance": ["grade", "rating", "label", "score"], "time": []}, _TRUTHS)
EVENTS = Kind({"relevance": ["rating"], "time": []}, ("history",))
LOG = Kind({"relevance": []}, LISTS.names)
SETS = Kind({}, ("candidates", "blocked"))

_PREFIXES = ("item", "rec", "recommendation", "top", "rank")


@dataclass(frozen=True)
class Entries:
    """Parallel arrays by role, with `item` among them. Each field is that of one entry."""

    source: Source
    arrays: Mapping[str, tuple[Column, T.StructField]]
    taken: Sequence[str]
    """The columns that they came from."""

    @property
    def items(self) -> Column:
        """The arrays of ids."""
        values, field = self.arrays["item"]
        return as_ids(self.source, values, field, in_array=True)


def entries_of(source: Source, kind: Kind) -> Entries | None:
    """The items of each row, or None if a row is one item."""
    field = source.find(source.columns.item)
    if field is None and (wide := _of_numbered(source, kind)):
        return wide
    field = field or _only_collection(source, kind)
    values, shape = column(field), field.dataType
    if _is_keyed(shape):
        as_text = F.from_json(F.to_json(values), "map<string,string>")
        values, shape = as_text, T.MapType(T.StringType(), T.StringType())
    if isinstance(shape, T.MapType):
        arrays = {"item": (F.map_keys(values), T.StructField(field.name, shape.keyType))}
        if role := next(iter(kind.roles), None):
            arrays[role] = F.map_values(values), T.StructField(field.name, shape.valueType)
        return Entries(source, arrays, [field.name])
    if not isinstance(shape, T.ArrayType):
        return None
    if isinstance(shape.elementType, T.StructType):
        return _with_parallel(_of_structs(source, field, kind), kind)
    arrays = {"item": (values, T.StructField(field.name, shape.elementType))}
    return _with_parallel(Entries(source, arrays, [field.name]), kind)


def as_rows(source: Source, kind: Kind) -> Source:
    """The source with one row for each item, under the names of its `Columns`."""
    if (entries := entries_of(source, kind)) is None:
        return source
    arrays = {role: values for role, (values, _) in entries.arrays.items()}
    arrays["item"] = entries.items
    names = {role: name for role in arrays if (name := getattr(source.columns, role))}
    gone = {folded(name) for name in (*entries.taken, *names.values())}
    rest = [column(field) for field in source.frame.schema if folded(field.name) not in gone]
    zipped = F.arrays_zip(*(arrays[role].alias(role) for role in names))
    rows = source.frame.select(*rest, F.inline(zipped).alias(*names.values()))
    return source.having(rows)


def unused_numbers(source: Source) -> list[str]:
    """Arrays of fractions beside lists that only their own order ranks."""
    entries = entries_of(source, LISTS)
    if entries is None or len(entries.arrays) > 1 or source.columns.score is None:
        return []
    return [
        field.name
        for field in source.frame.schema
        if field.name not in entries.taken and _is_numbers(field)
        if folded(field.name) not in _TRUTHS
    ]


def _is_numbers(field: T.StructField) -> bool:
    if not isinstance(field.dataType, T.ArrayType):
        return False
    sounds_so = re.search("score|rating|prob|rank|distance", folded(field.name))
    return bool(sounds_so) or isinstance(field.dataType.elementType, T.FloatType | T.DoubleType)


def _is_keyed(kind: T.DataType) -> bool:
    """Whether a struct is an object from item to number, as Spark infers one from JSON."""
    return isinstance(kind, T.StructType) and all(
        isinstance(field.dataType, T.NumericType) for field in kind
    )


def _only_collection(source: Source, kind: Kind) -> T.StructField:
    """The column of items in a table that has no item column."""
    others = [source.find(getattr(source.columns, r)) for r in (*kind.roles, "channel", "user")]
    found = [
        field
        for field in source.frame.schema
        if isinstance(field.dataType, T.ArrayType | T.MapType) or _is_keyed(field.dataType)
        if field not in others
    ]
    found = [field for field in found if folded(field.name) in kind.names] or found
    found = [field for field in found if not _is_numbers(field)] or found
    per_row = [f for f in others[: len(kind.roles)] if f and kind is LISTS and not _is_numbers(f)]
    if len(found) == 1 and not per_row:
        return found[0]
    hint = ""
    if families := _families(source):
        first = next(iter(families))
        hint = f" If {first}1, {first}2 and so on hold a list, set columns.item to {first!r}."
    return replace(source, hint=source.hint + hint).required("item")


def _of_structs(source: Source, lists: T.StructField, kind: Kind) -> Entries:
    inner = replace(source, frame=source.frame.select(F.inline(column(lists))), incomplete={})

    def field(*names: str | None) -> T.StructField | None:
        return next((found for name in names if (found := inner.find(name))), None)

    fields = {
        role: found
        for role, others in kind.roles.items()
        if (name := getattr(source.columns, role)) or kind is LISTS
        if (found := field(name, *others))
    }
    rest = [field for field in inner.frame.schema if field not in fields.values()]
    item = field(source.columns.item, "item") or (rest[0] if len(rest) == 1 else None)
    item = item or field("id")
    role = "score" if kind is LISTS else "relevance"
    unread = [f for f in rest if f != item and isinstance(f.dataType, T.NumericType)]
    ungraded = kind is TRUTH and source.columns.relevance and role not in fields and unread
    if item is None or ungraded or (kind is LISTS and not fields):
        raise InputError(
            f"{source.label}: the structs in {lists.name!r} have the fields "
            f"{', '.join(inner.frame.columns)}. Name the item's with columns.item and the {role}'s "
            f"with columns.{role}" + (", or set that to null." if ungraded else ".")
        )
    arrays = {
        role: (column(lists)[f.name], T.StructField(f"{lists.name}.{f.name}", f.dataType))
        for role, f in {"item": item, **fields}.items()
    }
    return Entries(source, arrays, [lists.name])


def _with_parallel(entries: Entries, kind: Kind) -> Entries:
    """With the arrays that stand beside the items under a role's name."""
    source, arrays, taken = entries.source, dict(entries.arrays), list(entries.taken)

    def length(values: Column) -> Column:
        return F.coalesce(F.array_size(values), F.lit(0))

    for role in kind.roles:
        field = source.find(getattr(source.columns, role))
        if field and field.name not in taken and isinstance(field.dataType, T.ArrayType):
            source.refuse(
                field,
                length(column(field)) != length(arrays["item"][0]),
                f"which is not as long as its row's {taken[0]!r}. Give one entry for each item.",
            )
            arrays[role] = column(field), T.StructField(field.name, field.dataType.elementType)
            taken.append(field.name)
    return Entries(source, arrays, taken)


def _families(source: Source) -> dict[str, dict[int, T.StructField]]:
    """Numbered columns, by what comes before the number."""
    found: dict[str, dict[int, T.StructField]] = {}
    for field in source.frame.schema:
        if match := re.fullmatch(r"(?!_c\d)(.*?\D)(\d+)", folded(field.name)):
            found.setdefault(match[1], {})[int(match[2])] = field
    return {prefix: fields for prefix, fields in found.items() if len(fields) > 1}


def _of_numbered(source: Source, kind: Kind) -> Entries | None:
    """Columns such as `item_1` and `score_1`. An empty cell is no item."""
    families = {prefix.rstrip("_-. "): fields for prefix, fields in _families(source).items()}
    name = folded(source.columns.item).rstrip("_-. ")
    known = [p for p in (name, name.removesuffix("_id"), *_PREFIXES) if p in families]
    if not known or _has_arrays(source):
        return None
    items = families.pop(known[0])
    numbers = sorted(items)
    cells = {"item": [as_ids(source, column(items[n]), items[n]) for n in numbers]}
    taken = [field.name for field in items.values()]
    for role in kind.roles:
        if beside := families.get(folded(getattr(source.columns, role) or "").rstrip("_")):
            if sorted(beside) != numbers:
                raise InputError(f"{source.label} needs one {role} column for each item column.")
            cells[role] = [source.number(beside[n]).cast("double") for n in numbers]
            taken += [field.name for field in beside.values()]
    if len({kind for _, kind in source.frame.select(*cells["item"]).dtypes}) > 1:
        cells["item"] = [cell.cast("string") for cell in cells["item"]]
    structs = (F.struct(*(cells[r][i].alias(r) for r in cells)) for i in range(len(numbers)))
    filled = F.filter(F.array(*structs), lambda entry: entry["item"].isNotNull())
    fields = source.frame.select(F.inline(filled)).schema
    return Entries(source, {f.name: (filled[f.name], f) for f in fields}, taken)


def _has_arrays(source: Source) -> bool:
    return any(isinstance(field.dataType, T.ArrayType) for field in source.frame.schema)
