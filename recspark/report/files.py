"""Check a report's path and write the file, locally or to remote storage."""

import os
import re
from pathlib import Path

from recspark.spark.redaction import hide_secrets
from recspark.spec.errors import ConfigError, SetupError

FORMS = (".html", ".md", ".json")
_REMOTE_SCHEMES = ("s3", "s3a", "s3n", "gs", "abfs", "abfss", "hdfs", "viewfs")


def form_of(path: str | os.PathLike[str]) -> str:
    """The form that a report's path asks for: one of `FORMS`. An unusable path is refused."""
    name = os.fspath(path)
    if (ending := Path(name).suffix.lower()) not in FORMS:
        raise ConfigError(
            f"A report's path must end in {', '.join(FORMS)}. Got {hide_secrets(name)!r}."
        )
    if (scheme := _scheme(name)) not in (None, "file", "dbfs", *_REMOTE_SCHEMES):
        raise ConfigError(
            f"A report cannot be written to {scheme}:. Give a local path, or one that starts with "
            f"{'://, '.join(_REMOTE_SCHEMES)}://."
        )
    return ending


def local_file(path: str | os.PathLike[str]) -> Path | None:
    """The local file that a path names, or None if the path is in remote storage."""
    name = os.fspath(path)
    if _scheme(name) in _REMOTE_SCHEMES:
        return None
    name = re.sub("^file:/+", "/", name)
    # Databricks mounts volumes at their own path, and the rest under /dbfs.
    name = re.sub("^dbfs:/+(?=Volumes/)", "/", name)
    name = re.sub("^dbfs:/+", "/dbfs/", name)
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
