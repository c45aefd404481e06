"""The `recspark` command and the scheduled job."""

from recspark.cli.arguments import main

__all__ = ["main"]
