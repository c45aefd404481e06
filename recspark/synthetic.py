"""Seeded ratings and impressions, for the demo and the notebooks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.ragged import Array

START, DAYS = "2025-01-01", 104


@dataclass(frozen=True)
class World:
    """Generated tables, with recspark's default column names."""

    events: pd.DataFrame
    users: pd.DataFrame
    items: pd.DataFrame


def generate(
    seed: int,
    users: int = 2000,
    items: int = 600,
    categories: int = 12,
    *,
    exposure_bias: float = 12,
    popularity_spread: float = 1,
    ratings: tuple[int, int] | None = None,
    noise: float = 0.7,
) -> World:
    """Generate ratings, with a table of their users and one of their items.

    Each user likes two categories, and rates their items around 4.3 and all others around 2.6.
    Some users join late, and so are cold.

    Args:
        seed: The same seed gives the same tables.
        users: The number of users.
        items: The number of items.
        categories: The number of categories, which share the items evenly.
        exposure_bias: How many times as likely a user is to meet an item of a liked category.
        popularity_spread: The standard deviation of the log of an item's exposure.
        ratings: The fewest and the most ratings of a user. By default, activity is log-normal.
        noise: The standard deviation of a rating, before it is rounded to 1 to 5.
    """
    rng = np.random.default_rng(seed)
    category = np.arange(items) % categories
    favourites = rng.random((users, categories)).argsort(axis=1)[:, :2]
    liked = (favourites[:, :, None] == category).any(axis=1)

    exposure = rng.lognormal(0, popularity_spread, items) * np.where(liked, exposure_bias, 1)
    # The largest Gumbel-perturbed log weights are a weighted draw without replacement.
    draw_order = (-np.log(exposure) - rng.gumbel(size=liked.shape)).argsort(axis=1).argsort(axis=1)
    activity = (
        rng.integers(*ratings, users, endpoint=True) if ratings else rng.lognormal(2.9, 0.8, users)
    )
    user, item = np.nonzero(draw_order < activity[:, None])

    rating = np.where(liked[user, item], 4.3, 2.6) + rng.normal(0, noise, len(user))
    joined = np.where(rng.random(users) < 0.2, rng.uniform(0, DAYS, users), 0)
    day = rng.uniform(joined[user], DAYS)
    seconds = pd.Timestamp(START, tz="UTC").timestamp() + day * 86_400
    return World(
        events=pd.DataFrame(
            {
                "user_id": user,
                "item_id": item,
                "relevance": rating.round().clip(1, 5),
                "timestamp": seconds.astype(np.int64),
            }
        ),
        users=pd.DataFrame(
            {"user_id": np.arange(users), "platform": rng.choice(["android", "ios", "web"], users)}
        ),
        items=pd.DataFrame({"item_id": np.arange(items), "category": category}),
    )


def feed_log(seed: int, users: int = 1500, items: int = 400, shown: int = 8) -> pd.DataFrame:
    """Impressions of a feed, with clicks, revenue and two models' click probabilities.

    Users differ in how often they come and how much they click. `p_new` knows more than `p_old`
    about what they like, but predicts too many clicks on the surface `search`.
    """
    rng = np.random.default_rng(seed)
    visitor = np.repeat(np.arange(users), rng.geometric(0.15, users))
    surface = rng.choice(["home", "search"], len(visitor), p=[0.7, 0.3])
    request = np.repeat(np.arange(len(visitor)), shown)
    first = rng.integers(items, size=len(visitor))
    item = (first[request] + np.tile(np.arange(shown), len(visitor))) % items
    # The log-odds of a click: a part that both models know, one that only `p_new` knows, and the
    # user's usual level.
    known, subtle = rng.normal(0, 0.7, (2, len(request)))
    usual = rng.normal(-2.2, 0.6, users)[visitor[request]]

    def chance(log_odds: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-log_odds)))

    clicked = rng.random(len(request)) < chance(usual + known + subtle)
    bought = clicked & (rng.random(len(request)) < 0.3)
    return pd.DataFrame(
        {
            "user_id": visitor[request],
            "request_id": request,
            "surface": surface[request],
            "item_id": item,
            "clicked": clicked.astype(np.int32),
            "revenue": bought * (5.0 + item % 20),
            "p_old": chance(0.91 * (usual + known)),
            "p_new": chance(usual + known + subtle + 0.5 * (surface[request] == "search")),
        }
    )
