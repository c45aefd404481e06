"""Pooled AUC within a bound, for a model whose scores are too many to keep.

Fast bins are filled while ranking. Where they leave too large an error, as with many equal scores,
one more pass finds quantiles of the group's relevant scores, and another bins at those.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recspark.aggregators.base import FurtherPass, InPasses
from recspark.aggregators.pooled import Curve, Curves, ListTotals, flip_negatives
from recspark.core.groups import Group
from recspark.core.ragged import runs
from recspark.core.sums import Sums

MAX_ERROR = 1e-4

_QUANTILES = 8192
"""AUC is off by at most half the share of the relevant scores between two edges."""
_GROUPS_AT_ONCE = 400


def refined(
    model: str, curves: Mapping[Group, Curve], ranks: Mapping[Group, ListTotals]
) -> InPasses[list[Sums]]:
    """Better totals of `Curves` for the model's groups that are incomplete or miss `MAX_ERROR`."""

    def needs_refining(curve: Curve, scores: float) -> bool:
        relevant, other, _, error = curve
        return relevant + other != scores or error > MAX_ERROR * relevant * other

    own = (group for group in ranks if group[0] == model)
    groups = [g for g in own if needs_refining(curves.get(g, Curve()), ranks[g].ranked)]
    found = []
    for start in range(0, len(groups), _GROUPS_AT_ONCE):
        some = groups[start : start + _GROUPS_AT_ONCE]
        steps = {group: max(curves.get(group, Curve()).relevant // _QUANTILES, 1) for group in some}
        (quantiles,) = yield FurtherPass([_Quantiles(steps)], model)
        # With one edge always there, a group without relevant scores needs no case of its own.
        edges = np.unique(np.append(flip_negatives(quantiles.key).view(np.float64), 0))
        (better,) = yield FurtherPass([Curves()], model, edges.astype(np.float32))
        found.append(better[np.array([label in steps for label in better.labels])[better.group]])
    return found


@dataclass(eq=False)
class _Quantiles(Curves):
    """Finds quantiles of each given group's relevant scores, by keeping one in every `steps`."""

    steps: Mapping[Group, float]

    def shrink(self, total: Sums) -> Sums:
        step = np.array([self.steps.get(label, np.nan) for label in total.labels])[total.group]
        groups = runs(total.group)
        relevant = total.values[:, 0]
        before = np.cumsum(relevant) - relevant
        before -= before[groups.starts][groups.owner]
        return total[np.ceil(before / step) < np.ceil((before + relevant) / step)]
