"""How a run says that it has stopped: the evidence, and the line to write for each meaning."""

import json
from collections.abc import Iterable

from recspark.spec.errors import InputError


def convention(meaning: str, name: str, value: str | float) -> str:
    """A meaning that a convention states. `meaning` is such as "If those are no candidates"."""
    return argument(
        meaning,
        python=f"conventions=rs.Conventions({name}={json.dumps(value)})",
        yaml=f"conventions: {{{name}: {value}}}",
    )


def role(meaning: str, name: str, column: str | None) -> str:
    """A meaning that a role of `Columns` states."""
    plain = column is not None and column.isidentifier()
    return argument(
        meaning,
        python=f"columns=rs.Columns({name}={'None' if column is None else json.dumps(column)})",
        yaml=f"columns: {{{name}: {column if plain else json.dumps(column)}}}",
    )


def argument(meaning: str, *, python: str, yaml: str) -> str:
    """A meaning, with the argument of `evaluate` and the line of a config that state it."""
    return f"{meaning}: {python}  or in YAML  {yaml}"


def ambiguity(evidence: str, *meanings: str) -> str:
    """The message for an input that can mean several things."""
    return "\n  - ".join([evidence, *meanings])


def part_of(count: int, total: int, noun: str) -> str:
    """Such as `700 of 1,000 rows (70%)`."""
    return f"{count:,} of {total:,} {noun} ({100 * count / total:.3g}%)"


def refuse(problems: Iterable[str]) -> None:
    """Stop with all the problems, if there are any, so that one rerun can settle them."""
    found = list(dict.fromkeys(problems))
    if len(found) == 1:
        raise InputError(found[0])
    if found:
        listed = (f"{number}. {problem}" for number, problem in enumerate(found, 1))
        raise InputError("\n".join([f"The inputs have {len(found)} problems.", *listed]))
