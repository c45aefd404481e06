"""From a YAML file and the command's overrides to a checked config."""

import datetime as dt
import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import (
    GrammarParseError,
    InterpolationKeyError,
    InterpolationResolutionError,
    OmegaConfBaseException,
)
from pydantic import ValidationError

from recspark.spark.redaction import HIDDEN, hide_secrets, is_secret_setting
from recspark.spec.errors import ConfigError
from recspark.spec.sections import Section

Kind = TypeVar("Kind", bound=Section)


class _AsTyped(yaml.SafeLoader):
    """Keeps every value but null as text, and refuses a repeated key.

    Plain YAML reads the partition values `010`, `1.10` and `NO` as 8, 1.1 and false, and lets the
    second of two models with one name replace the first.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise ConfigError(f"duplicate key {key.value!r} in line {key.start_mark.line + 1}.")
        return super().construct_mapping(node, deep)


for _tag in ("bool", "int", "float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load_config(
    kind: type[Kind], path: Path, date: str | None = None, overrides: Sequence[str] = ()
) -> Kind:
    """Read a config, apply `key=value` overrides, fill in `${date}`, and check it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # OmegaConf 2.4 renames this, and 2.3 lacks the new name.
        OmegaConf.register_new_resolver("date_plus", _date_plus, replace=True)
    try:
        written = yaml.load(path.read_text(encoding="utf-8-sig"), _AsTyped)
        if not isinstance(written, dict):
            raise ConfigError("it must be a mapping of keys to values.")
        values = OmegaConf.create(written)
        for override in overrides:
            key, equals, value = override.partition("=")
            if not equals:
                raise ConfigError("--set takes key=value, and one of its arguments has no =.")
            OmegaConf.update(values, key, yaml.load(value, _AsTyped), merge=False)
        if date:
            values["date"] = date
        # Only what this command reads has to resolve: `history` needs no date.
        read = {key: values[key] if key in kind.model_fields else None for key in values}
        plain = {str(key): _plain(value) for key, value in read.items()}
        return kind.model_validate(plain)
    except ValidationError as error:
        problems = [*error.errors(), *_behind_broken_gates(kind, plain, error)]
        problem = "\n  ".join(["", *map(_describe, problems)])
    except InterpolationKeyError as error:
        hint = " Pass --date, or set date." if "'date'" in str(error) else ""
        problem = f" {error.full_key}: {str(error).splitlines()[0]}.{hint}"
        # A password with ${ in it is read as a key, which the error quotes.
        if is_secret_setting(error.full_key or "") and not hint:
            problem = f" {error.full_key}: its ${{...}} names no key. Write a plain ${{ as \\${{."
    except UnicodeDecodeError:
        problem = " it is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        problem = f" {error.strerror or error}."
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f" in line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = re.sub("'[^']{2,}'", HIDDEN, getattr(error, "problem", None) or "a bad character")
        problem = f" it is not valid YAML{place}: {cause}."
        if mark and mark.buffer and mark.buffer[mark.pointer - 1 : mark.pointer + 1] == "${":
            problem += "\nInside {...} or [...], put ${date} and the like in quotes."
    except InterpolationResolutionError as error:
        cause = str(error).splitlines()[0].rpartition("interpolation: ")[2]
        problem = f" {error.full_key}: {cause}"
    except GrammarParseError as error:
        problem = f" {error.full_key}: its ${{...}} cannot be read. Write a plain ${{ as \\${{."
    except (ConfigError, OmegaConfBaseException) as error:
        problem = f" {error}"
    raise ConfigError(hide_secrets(f"{path}:{problem}"))


def _behind_broken_gates(
    kind: type[Section], read: Mapping[str, Any], error: ValidationError
) -> list[Any]:
    """The errors of the other gates, which are only looked for once every gate can be read."""
    places = [found["loc"][:2] for found in error.errors()]
    if not all(len(place) == 2 and place[0] == "gates" for place in places):
        return []
    sound = [gate for n, gate in enumerate(read["gates"]) if ("gates", n) not in places]
    try:
        kind.model_validate({**read, "gates": sound})
    except ValidationError as other:
        return other.errors()
    return []


def _date_plus(days: object, form: str = "%Y-%m-%d", *, _root_: Any) -> str:
    """`${date_plus:-1}` is the day before `${date}`."""
    if "date" not in _root_:
        raise ConfigError("date_plus needs a date. Pass --date, or set date.")
    if not re.fullmatch(r"[+-]?\d{1,5}", str(days)):
        raise ConfigError(f"date_plus takes a number of days, such as -1, not {days!r}.")
    day = dt.date.fromisoformat(str(_root_["date"]))
    return (day + dt.timedelta(int(str(days)))).strftime(form)


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _quoted(value: object, place: Sequence[object]) -> str:
    """A wrong value for a message. Settings, and sections that may have some, can hold secrets."""
    if isinstance(value, Mapping | list):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    return "this value" if {"options", "spark"} & set(place) else repr(value)


def _describe(error: Mapping[str, Any]) -> str:
    where = ".".join(str(key) for key in error["loc"] if not str(key).startswith("("))
    message = error["msg"].removeprefix("Value error, ")
    given = _quoted(error["input"], error["loc"])
    if error["type"] == "missing":
        message = "this key is required."
    elif error["type"] in ("model_type", "dict_type"):
        message = f"must be a mapping of keys to values, not {given}."
    elif error["type"] != "value_error":
        message += f", not {given}."
    return f"{where}: {message}" if where else message
