"""The metrics that a funnel adds for its stages. `recspark.funnel` computes their values."""

from recspark.metrics.registry import Cut, define

_MEASURES: tuple[tuple[str, Cut, int, str], ...] = (
    ("funnel_ceiling", "required", 1, "The recall of a perfect ranker on retrieval's candidates."),
    (
        "funnel_loss",
        "required",
        -1,
        "By how much the stage lowers the recall that is within reach.",
    ),
    ("funnel_gain", "required", 1, "The stage's recall, less that of retrieval's own order."),
    ("funnel_over_random", "required", 1, "Its recall, less that of a random order of its input."),
    ("funnel_depth", "required", -1, "The final recall that comes from the stage's lower half."),
    ("funnel_dropped", "none", -1, "The share of users who lose their list in this stage."),
    ("channel_recall", "none", 1, "The recall of one channel's candidates."),
    ("channel_alone", "none", 1, "The recall of the candidates that no other channel found."),
)
NAMES = tuple(name for name, *_ in _MEASURES)

for _name, _cut, _direction, _summary in _MEASURES:
    define(_name, _summary, cut=_cut, views="funnel", direction=_direction)
