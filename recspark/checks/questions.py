"""What a check may ask about the inputs once it has found something wrong with them.

A check gets the answer from `Evidence.answer`. The queries are in `planner/lookups.py`.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from recspark.core.text import Spelling

Answer = TypeVar("Answer")


class Question(Generic[Answer]):
    """Plain data that describes one query."""


class Unanswered(Exception):
    """Its argument is a question that must be answered before the checks are run again."""


@dataclass(frozen=True)
class TellingColumns(Question[list[str]]):
    """In which columns do one user's repeated rows differ? Those that leave fewest come first."""

    model: str
    user: str


@dataclass(frozen=True)
class ItemText(Question[str]):
    """Which item of a model's table, or for None of the truth, has this key in the batches?"""

    model: str | None
    key: int


class Respelled(NamedTuple):
    """The rows of one table whose ids another table has only in another spelling."""

    label: str
    other_label: str
    rows: int
    of_rows: int
    example: tuple[str, str]


@dataclass(frozen=True)
class Respellings(Question[list[Respelled]]):
    """Which tables spell ids of this role differently? `found` is what the pass saw of them."""

    role: str
    found: Spelling
