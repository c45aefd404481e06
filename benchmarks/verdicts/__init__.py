"""How often the gates are right, on simulated runs with a known truth. See docs/verdicts.md."""

from collections.abc import Callable, Iterable

from benchmarks.verdicts import candidates, nights, whole_runs

SIZES = (2_000, 20_000, 500_000)

SCENARIOS: list[Callable[[int], Iterable[tuple[str, str, str]]]] = [
    nights.rows,
    candidates.rows,
    whole_runs.rows,
]
"""For a number of users, each gives rows of the table: what is measured, its target and result."""


def main() -> None:
    """Print the table in Markdown."""
    print("| Scenario | To reach | " + " | ".join(f"{users:,} users" for users in SIZES) + " |")
    print("| --- " * (2 + len(SIZES)) + "|")
    for scenario in SCENARIOS:
        for cells in zip(*map(scenario, SIZES), strict=True):
            name, target, _ = cells[0]
            results = " | ".join(result for _, _, result in cells)
            print(f"| {name} | {target} | {results} |", flush=True)
