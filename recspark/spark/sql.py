"""Put users' names and values into SQL so that they stay names and values."""

import re

from recspark.spec.errors import ConfigError

_PART = r"`(?:[^`]|``)+`|[^.`]+"


def quoted(name: str) -> str:
    """One name as an identifier, whatever characters it holds."""
    return "`" + name.replace("`", "``") + "`"


def dotted(name: str) -> str:
    """A name such as `catalog.schema.table` as an identifier. Parts may be in backticks."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        raise ConfigError(f"{name!r} is not a name such as catalog.schema or catalog.schema.table.")
    parts = re.findall(_PART, name)
    return _refuse_variables(".".join(part if part[0] == "`" else quoted(part) for part in parts))


def parts_of(name: str) -> list[str]:
    """Split a name such as `catalog.schema.table` into its parts, without backticks."""
    parts = re.findall(_PART, name)
    return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in parts]


def literal(path: str) -> str:
    """A path as a string literal, for the places in SQL that take no expression."""
    return _refuse_variables("'" + re.sub(r"(['\\])", r"\\\1", path) + "'")


def literal_path(path: str) -> str:
    """Escape `*`, `[` and the like in a path, so that Spark does not read them as wildcards."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def delta_path(path: str) -> str:
    """The identifier of the Delta table at an absolute path."""
    return _refuse_variables(f"delta.{quoted(path)}")


def text(value: str) -> str:
    """SQL for a string, in hexadecimal so that no parser setting can read its content as SQL."""
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def _refuse_variables(identifier: str) -> str:
    if "${" in identifier:
        raise ConfigError(f"Spark would read '${{' in {identifier} as a variable. Rename it.")
    return identifier


def in_wide_select(sql: str) -> str:
    """Wrap an expression so that it stays fast in a select with many others.

    Spark would fuse that select into one Java method, and the JVM only interprets a method of over
    8,000 bytes. A lambda cannot be fused, so Spark writes many small methods instead.
    """
    return f"transform(array({sql}), same -> same)[0]"
