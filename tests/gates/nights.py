"""Runs as the decisions over nights read them."""

import math
from dataclasses import replace
from datetime import date

from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.tables import CheckRow, MetricRow


def row(segment, name, users, hits, served=None):
    """A hit rate, with Wald's interval."""
    served, value = users if served is None else served, hits / users
    margin = 1.96 * math.sqrt(value * (1 - value) / users)
    mean = hits / served if served else None
    error = math.sqrt(mean * (1 - mean) / served) if served > 1 else None
    key = "m", segment, name, "hit_rate", 5, "macro"
    ends = value - margin, value + margin
    return MetricRow(*key, value, users, *ends, None, False, users, served, mean, error)


def rows(**lands):
    """From each land's users, hits and, if not all, served users."""
    full = {name: (*counts, counts[0])[:3] for name, counts in lands.items()}
    whole = row("all", "all", *map(sum, zip(*full.values(), strict=True)))
    return [whole, *(row("land", name, *counts) for name, counts in full.items())]


def night(day, metrics, a_user=2, **fields):
    users = metrics[0].users
    counts = dict.fromkeys(["users_evaluated", "users_with_truth"], users)
    counts |= {"truth_relevant": a_user * users, "list_rows": 5 * metrics[0].served}
    checks = [CheckRow("m", name, count, None, "info", "") for name, count in counts.items()]
    return replace(
        RunSnapshot(date(2024, 1, day), {}, {"seen": "exclude"}, metrics, checks), **fields
    )
