"""Find the lines of a CSV file that end inside a quoted field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F


@dataclass(frozen=True)
class Quoting:
    """The marks that delimit a file's fields."""

    separator: str
    quote: str
    escape: str

    def ends_open(self, line: Column) -> Column:
        """Whether a line that starts a row leaves a quoted field open."""
        separator, quote, escape = map(re.escape, (self.separator, self.quote, self.escape))
        inside = rf"(?:{escape}{quote}|{quote}{quote}|[^{quote}])*+"
        start = rf"(?: *+{quote}{inside}{quote}|(?! *+{quote}))"
        field = rf"{start}(?:(?!{separator}).)*+{separator}"
        pattern = rf"(?s)^(?:{field})*+ *+{quote}{inside}$"
        return line.contains(self.quote) & line.rlike(pattern)

    def count(self, line: Column) -> Column:
        """The quotes that open or close a field, and so not the inch mark in `5" disk`."""
        quote = re.escape(self.quote)
        text = rf"[^{re.escape(self.separator)}{quote}\s\ufeff]"
        plain = F.replace(line, F.lit(self.escape + self.quote))
        plain = F.regexp_replace(plain, rf"(?<={text}){quote}(?= *{text})", "")
        return F.length(plain) - F.length(F.replace(plain, F.lit(self.quote)))


def joined_rows(lines: Sequence[str], quote: str) -> list[str]:
    """A file's first lines, with those of one row as one."""
    rows: list[str] = []
    for line in lines:
        if rows and rows[-1].count(quote) % 2:
            rows[-1] += f"\n{line}"
        else:
            rows.append(line)
    return rows
