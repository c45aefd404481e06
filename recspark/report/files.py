"""The file that a report goes to."""

import os
import re
from pathlib import Path

from recspark.spark.redaction import hide_secrets
from recspark.spec.errors import ConfigError, SetupError

FORMS = (".html", ".md", ".json")
_REMOTE = ("s3", "s3a", "s3n", "gs", "abfs", "abfss", "hdfs", "viewfs")


def form_of(path: str | os.PathLike[str]) -> str:
    """The ending of a report's path, which picks its form."""
    name = os.fspath(path)
    if (ending := Path(name).suffix.lower()) not in FORMS:
        raise ConfigError(
            f"A report's path must end in {', '.join(FORMS)}. Got {hide_secrets(name)!r}."
        )
    if (scheme := _scheme(name)) not in (None, "file", "dbfs", *_REMOTE):
        raise ConfigError(
            f"A report cannot be written to {scheme}:. Give a local path, or one that starts with "
            f"{'://, '.join(_REMOTE)}://."
        )
    return ending


def local_file(path: str | os.PathLike[str]) -> Path | None:
    """The file on this machine that a path names, if it names one."""
    name = os.fspath(path)
    if _scheme(name) in _REMOTE:
        return None
    # Databricks mounts volumes at their own path, and the rest under /dbfs.
    name = re.sub("^dbfs:/+", "/dbfs/", re.sub("^(file:/+|dbfs:/+(?=Volumes/))", "/", name))
    return Path(name).expanduser().absolute()


def save(path: str | os.PathLike[str], text: str) -> str:
    """Write a report, and return its absolute path."""
    file = local_file(path)
    try:
        if file is None:
            from recspark.spark.storage import write_file

            write_file(os.fspath(path), text.encode())
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        problem = f"The report cannot be written to {file or path}: {cause}."
        raise SetupError(hide_secrets(problem)) from None
    return str(file or path)


def _scheme(name: str) -> str | None:
    found = re.match(r"([A-Za-z][\w+.-]+):/", name)
    return found[1] if found else None
