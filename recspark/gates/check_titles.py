"""The checks that a gate or a report can name: those of a pass, of funnels and on earlier runs."""

from recspark.checks.registry import all_checks
from recspark.funnel import diagnosis
from recspark.monitoring import volume_checks
from recspark.spec.keys import split_objective


def check_titles() -> dict[str, str]:
    """By name, what each check has found. A title is empty if the name says that already."""
    of_passes = {check.name: check.title for check in all_checks()}
    return of_passes | volume_checks.TITLES | diagnosis.TITLES


def check_title(check: str) -> str:
    """What a check has found, in plain words, with any objective."""
    name, objective = split_objective(check)
    text = check_titles().get(name) or name.replace("_", " ").capitalize()
    return f"{text} for {objective}" if objective else text
