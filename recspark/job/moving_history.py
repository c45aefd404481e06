"""Refuse a job that would store each night in a place of its own, where no later night looks."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from recspark.spec.errors import ConfigError

if TYPE_CHECKING:
    from recspark.gates.base import Gate


def refuse_moving_history(gates: Iterable["Gate"], dated_keys: Sequence[str]) -> None:
    """Stop if gates read earlier runs, and `name` or `output` is among the keys with the date."""
    kinds = dict.fromkeys(gate.kind for gate in gates if gate.reads_earlier_runs)
    if kinds and dated_keys:
        raise ConfigError(
            f"the gates on earlier runs ({', '.join(kinds)}) could never find one, since the date "
            f"is part of {' and '.join(dated_keys)}. Take it out: the runs of one name share an "
            "output, and are told apart by their date."
        )


def spells_date(value: object, day: date | None) -> bool:
    """Whether a value that a program filled in has that date in it, as in `home-2024-03-01`."""
    if day is None:
        return False
    return bool(re.search(rf"(?<!\d){day:%Y}\W?_?{day:%m}\W?_?{day:%d}(?!\d)", str(value)))
