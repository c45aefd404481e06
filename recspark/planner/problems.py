"""Gather what is wrong with each input, so that one stop lists it all."""

from collections.abc import Iterator
from contextlib import contextmanager

from recspark.checks.refusals import refuse
from recspark.spec.errors import ConfigError, InputError


class Problems:
    """The errors that planning has met, by the key of the input, such as `models.als`."""

    def __init__(self) -> None:
        self.by_key: dict[str, ConfigError | InputError] = {}

    @contextmanager
    def of(self, key: str) -> Iterator[None]:
        """Keep the block's error under that key, and carry on after the block."""
        try:
            yield
        except (ConfigError, InputError) as error:
            self.by_key.setdefault(key, error)

    def raise_any(self) -> None:
        """Stop if there is a problem. A single one keeps its own class."""
        errors = list(self.by_key.values())
        if len({str(error) for error in errors}) == 1:
            raise errors[0]
        refuse(error.marked for error in errors)
