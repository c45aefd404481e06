"""What a stored split was made from, to tell whether it still stands for a config's events."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import functions as F

from recspark.io.input import Input
from recspark.io.opening.reader import Opened
from recspark.spark.sql import quoted
from recspark.spec.conventions import FEW_ROWS
from recspark.splits.fingerprints import differing_rows, fingerprint
from recspark.splits.parts import Split, parts_of

_ROLES = ("user", "item", "time", "relevance", "request")


@dataclass(frozen=True)
class Origin:
    """The events behind a split. A path or an option may hold a secret, so only hashes are kept."""

    place: str
    """A hash of the table's name or path."""
    reading: str
    """A hash of the format and the options that it was read with."""
    partition: Mapping[str, Any]
    roles: Mapping[str, str | None]
    """The names of the user, item and other columns."""
    version: int | None
    """The Delta version, if it is a Delta table."""
    events: int
    """The number of rows."""
    content: str
    """The sum of the rows' hashes."""

    @classmethod
    def of(cls, spec: Input, opened: Opened) -> "Origin":
        """The origin of an input as it is now. This reads all of its rows."""
        events, content = fingerprint(opened.source.frame)
        return cls(
            place=_place(spec),
            reading=_digest([spec.format, spec.options, spec.names, spec.lists, spec.decimal]),
            partition=spec.partition,
            roles={role: getattr(opened.source.columns, role) for role in _ROLES},
            version=opened.version,
            events=events,
            content=content,
        )

    def is_named_by(self, spec: Input) -> bool:
        """Whether an input names these events, as far as that shows without reading them."""
        same_place = self.place == _place(spec) and self.partition == spec.partition
        return same_place and spec.version in (None, self.version)

    def differences(self, now: "Origin") -> list[str]:
        """What has changed since, as parts of a sentence."""
        found = []
        if self.place != now.place:
            found.append("its source was another path or table")
        elif self.version != now.version:
            found.append(f"the version was {self.version} and is {now.version}")
        if self.partition != now.partition:
            found.append(f"the partition was {self.partition} and is {now.partition}")
        if self.reading != now.reading:
            found.append("the input had another format or other options")
        found += [
            f"columns.{role} was {name!r} and is {now.roles[role]!r}"
            for role, name in self.roles.items()
            if name != now.roles[role]
        ]
        if (self.events, self.content) != (now.events, now.content):
            found.append(f"the content differs ({self.events:,} events then, {now.events:,} now)")
        return found


def compare_parts(stored: Mapping[str, Split], made: Mapping[str, Split]) -> tuple[int, str | None]:
    """How many rows differ between a stored split and a new one, and why that is too many, if so.

    Up to 1% of each part may differ, as when a few events arrive late. Columns that only the new
    split has do not count.
    """
    changed = 0
    for label, split in stored.items():
        for name, old in parts_of(split).items():
            new = getattr(made[label], name)
            if lacking := [column for column in old.columns if column not in new.columns]:
                return 0, f"its {name} part has the column {lacking[0]!r}, and the events do not"
            new = new.select(*(F.col(quoted(column)) for column in old.columns))
            differing = differing_rows(old, new)
            changed += differing
            if differing and differing > FEW_ROWS * (old_rows := old.count()):
                new_rows = new.count()
                others = "other ones" if old_rows == new_rows else f"{new_rows:,}"
                cause = f"its {name} part has {old_rows:,} rows, and would now have {others}"
                return changed, cause
    return changed, None


def _place(spec: Input) -> str:
    return _digest([spec.table, spec.path and spec.path.rstrip("/")])


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
