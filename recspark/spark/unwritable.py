"""Name the cause when Spark cannot write, as on storage that is full or read-only."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.redaction import hide_secrets
from recspark.spec.errors import SetupError

_REFUSAL = re.compile(
    r"No space left on device|Disk quota exceeded|Read-only file system|Permission denied"
    r"|Operation not permitted|The \w+ quota [^\n]*? is exceeded|Name node is in safe mode"
    r"|Access ?Denied|PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS"
)
"""The words in which the operating system, HDFS, an object store or a catalog refuses a write."""
_NOT_CREATED = re.compile(
    r"(?:Mkdirs failed to create|Cannot create|create its directory|mkdir of) "
    r"(?:file:)?(.+?)(?: \(exists=| failed$|\.?$)",
    re.MULTILINE,
)
"""The messages that name a folder which could not be created, and do not say why."""


@contextmanager
def explaining_unwritable(place: str) -> Iterator[None]:
    """Raise a short `SetupError` if the storage refuses what the block writes to `place`."""
    try:
        yield
    except SPARK_ERRORS as error:
        if refusal := _REFUSAL.search(str(error)):
            cause = refusal[0]
        elif folder := _NOT_CREATED.search(str(error)):
            cause = _why_unwritable(folder[1]) or f"{folder[1]} could not be created"
        else:
            raise
        message = (
            f"{place} cannot be written to: {cause}. Make sure that its storage has room and that "
            "the job may write there, and run again."
        )
        raise SetupError(hide_secrets(message)) from None


def _why_unwritable(folder: str) -> str | None:
    """The system's reason for refusing a file in a local folder, or in the nearest one above it."""
    if not os.path.isabs(folder):
        return None
    nearest = next(path for path in (Path(folder), *Path(folder).parents) if os.path.exists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return error.strerror
    return None
