"""What stands in a report's place after an attempt that stored no run."""

import json
from datetime import date
from typing import NamedTuple

from recspark.report.files import form_of, save
from recspark.report.templating import fill


class Failure(NamedTuple):
    """The run's name and date, and what went wrong."""

    name: str
    run_date: date | str | None
    error: str

    def save(self, path: str) -> str:
        """Write it in the form that the path's ending picks."""
        values: dict[str, object] = {
            **self._asdict(),
            "run_id": None,
            "verdict": "error",
            "gates": [],
        }
        if (form := form_of(path)) == ".json":
            return save(path, json.dumps(values, indent=2, default=str) + "\n")
        return save(path, fill(f"failure{form}", values))
