"""The mean percentile rank (Hu, Koren and Volinsky, 2008)."""

import numpy as np

from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric


@metric("mean_percentile_rank", cut="none", needs="candidates", lower_is_better=True)
def mean_percentile_rank(ranks: RelevantRanks) -> Fraction:
    """Where the relevant items stand among the candidates, from 0 (first) to 1 (last), by gain.

    MPR = sum(gain * (rank - 1) / (candidates - 1)) / sum(gain) (Hu, Koren and Volinsky, 2008). An
    item that the model did not rank counts 1. It is undefined without a relevant item.
    """
    hits = ranks.hits
    last = np.maximum(ranks.scored + ranks.unscored_relevant + ranks.unscored_other - 1, 1)
    ranked = hits.total(hits.gain * (hits.above + (hits.tied - 1) / 2)) / last
    unranked = np.bincount(ranks.shape.owner, ranks.gain * (ranks.tied == 0), len(ranks.relevant))
    return np.where(ranks.relevant > 0, ranked + unranked, np.nan), ranks.total_gain
