"""bpref, for a truth that judges only some of the items (Buckley and Voorhees, 2004)."""

import numpy as np

from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric


@metric("bpref", cut="none", needs="judged")
def bpref(p: RelevantRanks) -> Fraction:
    """How seldom an item that was judged not relevant stands above a relevant one.

    As in trec_eval, a hit below n of the N such items counts 1 - min(n, R) / min(N, R). In a tie
    with t of them, each number from 0 to t is equally likely to come first.
    """
    judged = p.judged or p
    hits = judged.hits
    other, owner = hits.gain == 0, hits.shape.owner
    running, start = np.append(0, np.cumsum(other)), hits.shape.starts[owner]
    tie = start + hits.relevant_above
    above = running[tie] - running[start]
    orders = running[tie + hits.relevant_tied] - running[tie] + 1
    relevant = p.relevant[owner]
    uncapped = np.clip(relevant - above, 0, orders)
    lost = (uncapped * (above + (uncapped - 1) / 2) + (orders - uncapped) * relevant) / orders
    most = np.minimum(judged.shape.lengths[owner] - relevant, relevant)
    return hits.total(np.where(other, 0, 1 - lost / np.maximum(most, 1))), p.relevant
