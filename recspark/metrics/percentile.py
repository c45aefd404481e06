"""The mean percentile rank (Hu, Koren and Volinsky, 2008)."""

import numpy as np

from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric


@metric("mean_percentile_rank", cut="none", needs="candidates", lower_is_better=True)
def mean_percentile_rank(p: RelevantRanks) -> Fraction:
    """Where the relevant items stand among the candidates, from 0 (first) to 1 (last), by gain.

    One that the model did not rank counts 1. Undefined without a relevant item.
    """
    hits, users = p.hits, len(p.relevant)
    last = np.maximum(p.scored + p.unscored_relevant + p.unscored_other - 1, 1)
    ranked = hits.total(hits.gain * (hits.above + (hits.tied - 1) / 2)) / last
    unranked = np.bincount(p.shape.owner, p.gain * (p.tied == 0), users)
    return np.where(p.relevant > 0, ranked + unranked, np.nan), p.total_gain
