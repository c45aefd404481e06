"""Read the driver's `core-site.xml`, for the keys that Spark does not show among its settings."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

import pyspark

_VARIABLE = re.compile(r"\$\{(env\.)?([^}]+)\}")


def core_site() -> dict[str, str]:
    """The settings in the first such file on Spark's class path, if there is one."""
    for folder in _folders():
        try:
            properties = ElementTree.parse(Path(folder, "core-site.xml")).iter("property")
        except (OSError, ElementTree.ParseError):
            continue
        values = {
            each.findtext("name", "").strip(): each.findtext("value", "").strip()
            for each in properties
        }
        return {name: _expanded(value, values) for name, value in values.items()}
    return {}


def _folders() -> Iterator[str]:
    """The folders that spark-submit searches, in its order. On YARN they are in CLASSPATH."""
    home = os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent
    yield os.environ.get("SPARK_CONF_DIR") or os.path.join(home, "conf")
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH", "CLASSPATH"):
        yield from filter(None, os.environ.get(name, "").split(os.pathsep))


def _expanded(value: str, values: Mapping[str, str]) -> str:
    """Fill in `${another.setting}` and `${env.NAME}`."""

    def filled(variable: re.Match[str]) -> str:
        is_environment, name = variable.groups()
        return (os.environ if is_environment else values).get(name, variable[0])

    return _VARIABLE.sub(filled, value)
