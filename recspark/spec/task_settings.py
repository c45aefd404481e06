"""Settings of the session that a Python task must obey, and that Spark does not hand to it."""

from contextvars import ContextVar

ENCRYPTS_DISK = ContextVar("encrypts_disk", default=False)
"""Whether temporary files must be encrypted, as under `spark.io.encryption.enabled`."""
