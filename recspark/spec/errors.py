"""The errors that recspark raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecsparkError(Exception):
    """The root of recspark's errors."""


class ConfigError(RecsparkError):
    """An argument or config value is wrong, whatever the data holds."""


class InputError(RecsparkError):
    """An input is missing, empty, or holds something that cannot be evaluated."""


class MissingInputError(InputError):
    """An input's path or table does not exist."""


class SetupError(RecsparkError):
    """Java, Spark or Delta is missing or does not start."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, then all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(word).casefold(), by_folded, n=1)
    guess = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(by_folded.values())}."
