"""The rows of the table `funnel`. See docs/funnel.md."""

from typing import NamedTuple

FUNNEL_SCHEMA = (
    "model string, measure string, k int, channel string, value double, ci_low double, "
    "ci_high double, items double, message string"
)
FUNNEL_MEASURES = {
    "retrieval": "recall@{k}",
    "control": "recall@{k} in its own order",
    "ceiling": "the best recall@{k} that its candidates allow",
    "top_n": "recall@{k}",
    "gain": "recall@{k} against retrieval's own order",
    "loss": "recall@{k} lost in this stage",
    "over_random": "recall@{k} against a random order of its input",
    "depth": "final recall@{k} that comes from its lower half",
    "dropped": "share of users who lose their list here",
    "lead": "lead of {channel} over the funnel, on this stage's input",
    "potential": "final recall@{k} that a change here is shown to gain",
    "never_retrieved": "share of relevant items never retrieved",
    "ranked_below_n": "share retrieved, but not in the top {k}",
    "shown": "share shown",
    "channel_recall": "recall of the channel {channel}",
    "channel_alone": "recall from {channel} alone",
}
"""How each measure of `funnel` reads."""


class FunnelRow(NamedTuple):
    """A row of `funnel`."""

    model: str | None
    measure: str
    k: int | None = None
    channel: str | None = None
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    items: float | None = None
    message: str | None = None
