"""bpref, for a truth that judges only some of the items (Buckley and Voorhees, 2004)."""

import numpy as np

from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric


@metric("bpref", cut="none", needs="judged")
def bpref(ranks: RelevantRanks) -> Fraction:
    """How seldom an item that was judged not relevant stands above a relevant one.

    As in trec_eval, a hit below n of the N such items counts 1 - min(n, R) / min(N, R). In a tie
    with t of them, each number from 0 to t is equally likely to come first.
    """
    judged = ranks.judged or ranks
    hits = judged.hits
    owner = hits.shape.owner
    is_other = hits.gain == 0
    others_before = np.append(0, np.cumsum(is_other))
    list_start = hits.shape.starts[owner]
    tie_start = list_start + hits.relevant_above
    above = others_before[tie_start] - others_before[list_start]
    orders = others_before[tie_start + hits.relevant_tied] - others_before[tie_start] + 1

    # The mean of min(n, R) over the t + 1 `orders`, in which n counts up from `above`.
    relevant = ranks.relevant[owner]
    uncapped = np.clip(relevant - above, 0, orders)
    lost = (uncapped * (above + (uncapped - 1) / 2) + (orders - uncapped) * relevant) / orders
    most = np.minimum(judged.shape.lengths[owner] - relevant, relevant)
    return hits.total(np.where(is_other, 0, 1 - lost / np.maximum(most, 1))), ranks.relevant
