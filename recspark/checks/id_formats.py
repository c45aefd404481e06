"""Find ids that a tool has respelled, so that they no longer match those of other inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.aggregators.base import once
from recspark.checks.base import (
    Evidence,
    Found,
    check,
)
from recspark.io.shapes.normalize import how_to_split
from recspark.io.sources import Source
from recspark.io.text.lists import SEVERAL_IDS
from recspark.models.passes import Passes
from recspark.spark.frames import union
from recspark.spec.errors import InputError, private

_PATTERNS = {
    "rounded": r"^-?\d([.,]\d+)?[eE]\+\d+$",
    "float": r"^-?\d+[.,]0+$|^-?\d\.\d+E\d+$",
    "missing": r"^(?i:nan|none|null|<na>|#?n/a|\\N)$",
    "several": SEVERAL_IDS,
    "padded": r"^(0\d+|\+\d+|\s+\d+\s*|\d+\s+)$",
}
_NOT_MENDED = {kind: pattern for kind, pattern in _PATTERNS.items() if kind != "padded"} | {
    "float": r"^-\d+[.,]0+$|^-?\d\.\d+E\d+$"
}
"""What is still odd under the convention `ids: normalized`."""
_CAUSES = {
    "float": "a float, and does not match the same id as an integer. pandas writes integers so if "
    "one is missing: save the column with the type Int64",
    "missing": "a word for a missing value, but counts as an id. Leave such cells empty, or set "
    "options.nullValue",
    "several": "a list, but counts as one id. If it is one, {splitting}",
    "padded": "a number with zeros or spaces around it, and does not match the integers of "
    "another input. Give all inputs one type of id",
}


class Suspect(NamedTuple):
    """So many odd ids in one input, and what to say about them."""

    total: int
    message: str


@dataclass(frozen=True)
class IdColumns:
    """An input, and its normalized `user` and `item` before they are made comparable."""

    source: Source
    rows: DataFrame


def find_suspects(
    inputs: Sequence[IdColumns], *, normalized: bool = False
) -> Mapping[str, list[Suspect]]:
    """The odd ids of each input, by its label.

    Only text files are searched, and text that meets integers.
    Ids that a spreadsheet has rounded stop the run, since different ones have become equal.
    With `normalized`, the spellings that the convention mends are not odd.
    """
    numeric = {name for each in inputs for name, kind in each.rows.dtypes if "bigint" in kind}
    patterns = _NOT_MENDED if normalized else _PATTERNS
    parts = [
        part
        for number, each in enumerate(inputs)
        for part in _odd_ids(each, number, numeric, patterns)
    ]
    found: dict[str, list[Suspect]] = {}
    if not parts:
        return found
    counted = union(parts).groupBy("input", "role", "kind").agg(F.count("*"), F.min("id"))
    for number, role, kind, count, example in sorted(counted.collect()):
        source = inputs[number].source
        if kind == "rounded":
            raise InputError(
                f"{source.label} has {role} ids such as {private(example)}: long numbers that a "
                "spreadsheet or a float has rounded, so that different ids have become equal. "
                "Export them again, as text."
            )
        # A report names no user, so a user's id keeps only its form.
        shown = example[:50] if role == "item" else "".join(map(_masked, example[:50]))
        cause = _CAUSES[kind].format(splitting=how_to_split(source, getattr(source.columns, role)))
        message = f"{source.label} has {role} ids such as {shown!r}, which looks like {cause}."
        found.setdefault(source.label, []).append(Suspect(count, message))
    return found


@once
def suspects_of(passes: Passes) -> Mapping[str, list[Suspect]]:
    """`find_suspects` for all of a run's tables. The planner calls it, before any pass."""
    data = passes.data
    tables = [IdColumns(data.source(name), rows) for name, rows in data.given.items()]
    for model in data.inputs.models.values():
        tables += map(IdColumns, model.sources, model.normalized_tables())
    return find_suspects(tables, normalized=data.ids.normalized)


@check("warning", without_truth=True, for_policies=True, across_objectives=True)
def suspect_ids(evidence: Evidence) -> Found:
    """Ids that look as if a tool had respelled them."""
    sources = [*evidence.model.sources, *map(evidence.data.source, evidence.data.given)]
    by_label = suspects_of(evidence.totals.run.passes)
    labels = dict.fromkeys(source.label for source in sources)
    suspects = [suspect for label in labels for suspect in by_label.get(label, ())]
    message = " ".join(dict.fromkeys(suspect.message for suspect in suspects))
    return Found(sum(suspect.total for suspect in suspects), message=message)


def _masked(character: str) -> str:
    return "1" if character.isdigit() and character != "0" else character


def _odd_ids(
    each: IdColumns, number: int, numeric: set[str], patterns: Mapping[str, str]
) -> Iterator[DataFrame]:
    """A query for each column of ids that is in doubt."""
    for role, kind in each.rows.dtypes:
        if (
            role in ("user", "item")
            and "string" in kind
            and (each.source.from_text or role in numeric)
        ):
            kinds = [k for k in patterns if (k, role) != ("several", "user")]
            kinds = [k for k in kinds if k != "padded" or role in numeric]
            rows = each.rows.select((F.explode if "array" in kind else F.col)(role).alias("id"))
            rows = rows.where(F.col("id").rlike("|".join(f"(?:{patterns[k]})" for k in kinds)))
            which = F.coalesce(*(F.when(F.col("id").rlike(patterns[k]), k) for k in kinds))
            yield rows.select(
                F.lit(number).alias("input"), F.lit(role).alias("role"), which.alias("kind"), "id"
            )
