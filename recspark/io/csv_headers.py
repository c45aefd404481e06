"""Find a CSV file's separator and the names of its columns, in its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from recspark.io.sources import folded
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, private

SPACES = " "
"""As a separator, this stands for any run of spaces and tabs."""

_USUAL, _RARE = (",", ";", "\t", "|"), ("::", SPACES)


@dataclass(frozen=True)
class Header:
    """`lines` are any titles and then the header, or empty if no line names an id column."""

    separator: str
    lines: Sequence[str]

    @property
    def names(self) -> list[str]:
        """The header's fields."""
        return [name.strip() for name in fields(self.lines[-1], self.separator)]

    @property
    def is_plain(self) -> bool:
        """Whether Spark can check it: no title stands above it, and each column has a name."""
        return not self.lines or (len(self.lines) == 1 and "" not in self.names)

    def refuse_rows_above(self, label: str) -> None:
        """A title has fewer fields than the header."""
        for title in self.lines[:-1]:
            if sum(map(bool, fields(title, self.separator))) >= sum(map(bool, self.names)):
                raise InputError(
                    f"{label} has {private(title[:200])} above its header, which may be a row of "
                    "data. Remove it, or move it below the header."
                )


def find_header(lines: Sequence[str], separator: str | None, columns: Columns) -> Header:
    """The first line that names the user or the item column under some separator."""
    wanted = {folded(columns.user), folded(columns.item)}
    for marks in [[separator]] if separator else (_USUAL, _RARE):
        for number, line in enumerate(lines):
            for mark in marks:
                if wanted & set(map(folded, fields(line, mark))):
                    return Header(mark, lines[: number + 1])
    return Header(separator or max(_USUAL, key="".join(lines).count), [])


def separator_for(names: Sequence[str], line: str, label: str) -> str:
    """The separator that cuts a line into one field for each name."""
    for mark in ("::", *_USUAL, SPACES):
        if len(fields(line, mark)) == len(names):
            return mark
    raise InputError(
        f"{label}: names has {len(names)} columns, and the line {private(line[:200])} does not. "
        "Name every column, in order, or set options.sep."
    )


def fields(line: str, separator: str) -> list[str]:
    """A line's fields."""
    if separator == SPACES and '"' not in line:
        return line.split()
    separator = "\t" if separator == r"\t" else separator
    if len(separator) > 1:
        return [field.strip('"') for field in line.split(separator)]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def headerless_hint(line: str) -> str:
    """What to add to an error about a missing column, if the first line looks like data."""
    if not re.search(r"(^|[,;|:\s])\d+([,;|:\s]|$)", line):
        return ""
    return (
        f" The first line is {private(line[:100])}. If the file has no header, name its columns "
        "with the input's key names, such as names: [user_id, item_id, relevance, timestamp]."
    )
