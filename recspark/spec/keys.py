"""`MetricKey`: the parts of a name such as `recall[brand=acme][objective=click]@10`.

This is the only place that writes such names, and the only one that takes them apart.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

_CUTOFF = re.compile(r"(?s)(.*)@([0-9]+)")
_OBJECTIVE = re.compile(r"(?s)(.*)\[objective=([^\[\]@]+)\]")
_BRACKETS = re.compile(r"(?s)(\w+)\[(.*)\]")


@dataclass(frozen=True)
class MetricKey:
    """Identifies one value that a run reports for each model and group of users.

    Attributes:
        name: The metric, such as `ndcg`.
        k: Its cut-off, if it has one.
        options: Pairs such as `("clip", "10")`, with the values as the user wrote them.
        item_group: For recall or exposure of some items, the column and the value that select them.
        channel: For a funnel's measure of one retrieval channel, that channel.
        objective: The objective whose labels the metric is taken on.
    """

    name: str
    k: int | None = None
    options: tuple[tuple[str, str], ...] = ()
    item_group: tuple[str, str] | None = None
    channel: str | None = None
    objective: str | None = None

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(label: str) -> "MetricKey":
        """Read a name from a user or from a stored table. Unknown text stays in `name`."""
        k = None
        if with_cutoff := _CUTOFF.fullmatch(label):
            label, k = with_cutoff[1], int(with_cutoff[2])
        label, objective = split_objective(label)
        if (with_brackets := _BRACKETS.fullmatch(label)) is None:
            return MetricKey(label, k, objective=objective)

        name, inside = with_brackets.groups()
        key = MetricKey(name, k, objective=objective)
        column, _, value = inside.partition("=")
        if name in ("recall", "exposure"):
            return replace(key, item_group=(column, value))
        if column == "channel":
            return replace(key, channel=value)
        options = (option.partition("=") for option in inside.split(","))
        return replace(key, options=tuple((option, value) for option, _, value in options))

    @property
    def without_k(self) -> str:
        """The text for the column `metric` of the result tables, which keep k apart."""
        pairs = list(self.options)
        if self.item_group:
            pairs.append(self.item_group)
        if self.channel is not None:
            pairs.append(("channel", self.channel))
        inside = ",".join(f"{name}={value}" for name, value in pairs)
        return with_objective(f"{self.name}[{inside}]" if pairs else self.name, self.objective)

    @property
    def requested(self) -> "MetricKey":
        """The entry of a run's `metrics` that this key comes from."""
        return MetricKey(self.name, self.k, self.options)

    def for_objective(self, objective: str | None) -> "MetricKey":
        """The same metric, taken on the labels of that objective."""
        return replace(self, objective=objective)

    def __str__(self) -> str:
        return self.without_k if self.k is None else f"{self.without_k}@{self.k}"


def is_objective_name(name: object) -> bool:
    """Whether a name can stand for an objective inside a metric's."""
    return isinstance(name, str) and split_objective(with_objective("", name)) == ("", name)


def with_objective(name: str, objective: str | None) -> str:
    """A metric's or a check's name as the result tables have it under an objective."""
    return name if objective is None else f"{name}[objective={objective}]"


def split_objective(name: str) -> tuple[str, str | None]:
    """The reverse of `with_objective`."""
    found = _OBJECTIVE.fullmatch(name)
    return (found[1], found[2]) if found else (name, None)
