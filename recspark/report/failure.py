"""The page that is written in place of a report when the job fails."""

import json
from datetime import date
from typing import NamedTuple

from recspark.report.files import form_of, save
from recspark.report.templating import environment


class Failure(NamedTuple):
    """A failed attempt: the run's name and date, and the error's message."""

    name: str
    run_date: date | str | None
    error: str

    def save(self, path: str) -> str:
        """Write the page in the form that the path's ending picks. Returns the absolute path."""
        values: dict[str, object] = {
            **self._asdict(),
            "run_id": None,
            "verdict": "error",
            "gates": [],
        }
        if (form := form_of(path)) == ".json":
            return save(path, json.dumps(values, indent=2, default=str) + "\n")
        return save(path, environment(form).get_template(f"failure{form}").render(values))
