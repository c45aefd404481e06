"""Seeded ratings from users with tastes, for the demo."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

START, DAYS = "2025-01-01", 104


@dataclass(frozen=True)
class World:
    """Generated tables, with recspark's default column names."""

    events: pd.DataFrame
    users: pd.DataFrame
    items: pd.DataFrame


def generate(seed: int, users: int = 2000, items: int = 600, categories: int = 12) -> World:
    """Users who each like two categories, and so both see more of them and rate them higher.

    Items differ in popularity and users in activity. Some users join late, and so are cold.
    """
    rng = np.random.default_rng(seed)
    category = np.arange(items) % categories
    favourites = rng.random((users, categories)).argsort(axis=1)[:, :2]
    liked = (favourites[:, :, None] == category).any(axis=1)

    exposure = rng.lognormal(0, 1, items) * np.where(liked, 12, 1)
    # The largest Gumbel-perturbed log weights are a weighted draw without replacement.
    turn = (-np.log(exposure) - rng.gumbel(size=liked.shape)).argsort(axis=1).argsort(axis=1)
    user, item = np.nonzero(turn < rng.lognormal(2.9, 0.8, users)[:, None])

    rating = np.where(liked[user, item], 4.3, 2.6) + rng.normal(0, 0.7, len(user))
    joined = np.where(rng.random(users) < 0.2, rng.uniform(0, DAYS, users), 0)
    day = rng.uniform(joined[user], DAYS)
    seconds = pd.Timestamp(START, tz="UTC").timestamp() + day * 86_400
    return World(
        pd.DataFrame(
            {
                "user_id": user,
                "item_id": item,
                "relevance": rating.round().clip(1, 5),
                "timestamp": seconds.astype(np.int64),
            }
        ),
        pd.DataFrame(
            {"user_id": np.arange(users), "platform": rng.choice(["android", "ios", "web"], users)}
        ),
        pd.DataFrame({"item_id": np.arange(items), "category": category}),
    )
