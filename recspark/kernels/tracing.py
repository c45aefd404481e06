"""Follow each relevant item through the stages of a funnel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.itemsets import ItemRows, item_sets
from recspark.core.placements import Placements
from recspark.core.ragged import Array, Ragged
from recspark.core.ranking import Ranking
from recspark.kernels.batches import Cells, blocks, flatten, item_rows, to_frame, weights
from recspark.kernels.scope import Scope
from recspark.metrics.ranking import recall
from recspark.metrics.request import Request


@dataclass(frozen=True)
class Tracing:
    """Reads the users' sets, with each stage's list as `stage<number>`, and `stage0_channels`."""

    request: Request
    stages: int
    n: int
    channels: int

    @property
    def columns(self) -> list[str]:
        """What is returned for each user: counts of items, and the recall that they make."""
        each = [
            f"{name}_{s}" for s in range(self.stages) for name in ("reach", "listed", "foreign")
        ]
        for channel in range(self.channels):
            each += [f"{name}_{channel}" for name in ("found", "recall", "alone", "recall_alone")]
        return ["relevant", "best", "never", "below", "shown", *each]

    def __call__(self, cells: Cells) -> pd.DataFrame:
        traced = to_frame([self._trace(part) for part in blocks(cells, weights(cells))])
        return traced[self.columns].astype(np.float64)

    def _trace(self, cells: Cells) -> dict[str, Array]:
        # In id order, every stage has the relevant items in the same places.
        scopes = [
            Scope.of(_as_list(cells, f"stage{s}_"), self.request, in_id_order=True)
            for s in range(self.stages)
        ]
        placed = list(map(self._place, scopes))
        last, retrieved = placed[-1], placed[0].tied > 0
        users, over = last.shape, np.maximum(recall(last, self.n)[1], 1)
        shown = np.zeros(len(retrieved))
        shown[last.hits.source] = last.hits.slots(self.n) / last.hits.tied

        def total(values: Array) -> Array:
            return np.bincount(users.owner, values, len(users.lengths))

        result = {
            "relevant": last.relevant,
            "best": np.minimum(last.relevant, self.n) / over,
            "never": total((1 - shown) * ~retrieved),
            "below": total((1 - shown) * retrieved),
            "shown": total(shown),
        }
        lists = item_sets([scope.rows["list"] for scope in scopes], in_id_order=False)
        for s, (placements, items) in enumerate(zip(placed, lists, strict=True)):
            result[f"reach_{s}"] = np.minimum(placements.hits.shape.lengths, self.n) / over
            result[f"listed_{s}"] = items.shape.lengths
            result[f"foreign_{s}"] = items.shape.count(~items.within(lists[0]))
        finds = self._by_channel(cells, scopes[0]) & retrieved
        for c, (found, alone) in enumerate(zip(finds, finds & (finds.sum(0) == 1), strict=True)):
            result[f"found_{c}"], result[f"alone_{c}"] = total(found), total(alone)
            for name, items_found in ((f"recall_{c}", found), (f"recall_alone_{c}", alone)):
                result[name] = total(items_found) / np.maximum(last.relevant, 1)
        return result

    def _place(self, scope: Scope) -> Placements:
        unseen = scope.unseen(scope.sets["list"])
        ranking = Ranking(unseen.where(scope.allowed("list", unseen)), ties_by_id=True)
        return ranking.place(scope.relevant, self.request.conventions)

    def _by_channel(self, cells: Cells, scope: Scope) -> Array:
        """For each channel and relevant item, whether the channel retrieved it."""
        relevant, rows = scope.relevant, item_rows(cells, "stage0")
        sets = [ItemRows(relevant.shape, scope.ids("truth", relevant), relevant.values)]
        bits = flatten(cells["stage0_channels"]) if self.channels else np.empty(0, np.int64)
        for channel in range(self.channels):
            own = bits >> channel & 1 == 1
            sets.append(ItemRows(Ragged(rows.shape.count(own)), rows.items[own], rows.values[own]))
        wanted, *channels = item_sets(sets, in_id_order=True)
        found = np.array([wanted.within(items) for items in channels], bool)
        return found.reshape(self.channels, len(wanted.keys))


def _as_list(cells: Cells, prefix: str) -> Cells:
    return {name.replace(prefix, "list_"): column for name, column in cells.items()}
