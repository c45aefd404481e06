"""Follow each relevant item through the stages of a funnel, and try other orders on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recspark.core.groups import OVERALL
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.funnel.reordering import Reordering, upper_half
from recspark.funnel.stages import Funnel
from recspark.metrics.ranking import recall
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.segments import ALL
from recspark.stats.estimates import Estimate, Moments, moment_terms, ratio_of_sums, user_means


class Key(NamedTuple):
    """A measure, the number of its stage, and any channel or model that it is about."""

    measure: str
    stage: int = 0
    of: str | None = None


_Ratios = dict[Key, tuple[Array, Array]]
"""Each list's numerator and denominator."""

_SIGNED = ("loss", "gain", "over_random", "depth", "order_before", "upper_half", "lead", "cost")


@dataclass(frozen=True)
class StageSums:
    """Each measure's sums, by the number of a segment and its value."""

    sums: Mapping[tuple[int, str], Mapping[Key, Moments]]

    def estimate(self, key: Key, group: tuple[int, str] = (OVERALL, ALL)) -> Estimate:
        """A measure's value in one group, with its confidence interval over users."""
        return ratio_of_sums(self.sums[group][key], (-1 if key.measure in _SIGNED else 0, 1))

    def mean(self, measure: str, stage: int = 0, of: str | None = None) -> float:
        """The overall value."""
        own = self.sums[OVERALL, ALL][Key(measure, stage, of)]
        return own.x / own.y if own.y else 0.0

    def total(self, key: Key) -> float:
        """The sum of the numerators."""
        return self.sums[OVERALL, ALL][key].x


@dataclass(eq=False)
class StageMeasures(Accumulator[EvaluatedBatch]):
    """A label is (key, segment, value). Retrieval's rows have a bit for each channel."""

    funnel: Funnel
    channels: Sequence[str]
    others: Sequence[str]
    """The models that may be tried in a stage's place."""
    depth: int = 0

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        trials = Reordering(
            [batch.models[name] for name in self.funnel.stages], self.funnel.n, self.depth
        )
        last = trials.stages[-1]
        over = np.maximum(recall(last.relevant_ranks, trials.n)[1], 1)
        weights = last.context.weights
        hits = self._reach(trials) | self._orders(trials)
        for name in self.others:
            hits |= self._of_other(trials, name, batch.models[name])
        ratios = {key: (weights * values / over, weights) for key, values in hits.items()}
        ratios |= self._lists(trials, trials.hits(last.relevant_ranks) / over) | self._items(trials)
        terms = [np.array([pair[side] for pair in ratios.values()], float) for side in (0, 1)]
        for users, (x, y), _ in last.context.user_sums("funnel", last.members, terms):
            moments = moment_terms(user_means(x, y, y), x, y)
            for number, key in enumerate(ratios):
                yield from users.sums(key, [term[number : number + 1] for term in moments])

    def result(self, total: Sums) -> StageSums:
        """The sums by group."""
        found: dict[tuple[int, str], dict[Key, Moments]] = {}
        for (key, *group), _, sums in total.by_group():
            found.setdefault(tuple(group), {})[Key(*key)] = Moments(*sums[0].tolist())
        return StageSums(found)

    def _reach(self, trials: Reordering) -> dict[Key, Array]:
        """The hits that a perfect order would get before each stage, and what the stage loses."""
        shape, last = trials.relevant.shape, trials.stages[-1].relevant_ranks
        found = [shape.lengths, *(shape.count(trials.found_in(own)) for own in trials.items[:-1])]
        reach = [*(np.minimum(count, trials.n) for count in found), trials.hits(last)]
        losses = {Key("loss", s): reach[s] - reach[s + 1] for s in range(len(trials.stages))}
        return losses | {Key("best"): reach[0], Key("ceiling"): reach[1], Key("recall"): reach[-1]}

    def _orders(self, trials: Reordering) -> dict[Key, Array]:
        """Differences in hits between the stages' own orders, where the last stage has a list."""
        last, found = trials.stages[-1], {}
        tops = [trials.hits(stage.relevant_ranks) for stage in trials.stages]
        served = last.ranked.served
        # A ranker that stores only its top has nothing to fill the places of lost items with. Its
        # lowest places stand in for what it would have put there.
        tail = trials.n - (head := trials.n * 2 // 3)
        filler = (tops[-1] - trials.hits(last.relevant_ranks, head)) / tail
        for s, items in enumerate(trials.items[:-1]):
            half, chance = upper_half(items), trials.hits_by_chance(items)
            placed = trials.placed(last, half)
            empty = np.minimum(half.shape.lengths, trials.n) - np.minimum(placed.scored, trials.n)
            empty = np.minimum(empty, np.minimum(last.relevant_ranks.scored, trials.n))
            found[Key("depth", s)] = tops[-1] - trials.hits(placed) - empty * filler
            first, every = (
                trials.relevant.shape.count(trials.found_in(own)) for own in (half, items)
            )
            share = half.shape.lengths / np.maximum(items.shape.lengths, 1)
            found[Key("upper_half", s)] = np.clip(first - every * share, -trials.n, trials.n)
            found[Key("gain", s + 1)] = tops[s + 1] - tops[0]
            found[Key("order_before", s + 1)] = (tops[s] - tops[s + 1]) * served
            found[Key("over_random", s + 1)] = (tops[s + 1] - chance) * served
            found[Key("random", s + 1)] = chance * served
            found[Key("perfect", s + 1)] = np.minimum(every, trials.n) * served
        return found

    def _of_other(self, trials: Reordering, name: str, model: ModelValues) -> dict[Key, Array]:
        """Its `lead` over the last stage with each stage's input, and each stage's `cost` to it."""
        last = trials.stages[-1]
        placed = [trials.placed(model, items) for items in (None, *trials.items[:-1])]
        hits, served = [trials.hits(each) for each in placed], last.ranked.served
        found = {}
        for s, own in enumerate(hits):
            found[Key("lead", s, name)] = (own - trials.hits(last.relevant_ranks)) * served
            if s + 1 < len(hits):
                found[Key("cost", s, name)] = (own - hits[s + 1]) * served
        # The ratio of these two tells a model that scores the candidates from a mere top list.
        size = np.minimum(trials.items[-2].shape.lengths, trials.n) * (placed[0].scored > 0)
        found[Key("places", 0, name)] = size / trials.n
        found[Key("filled", 0, name)] = np.minimum(placed[-1].scored, size) / trials.n
        return found

    def _lists(self, trials: Reordering, shown: Array) -> _Ratios:
        """Who has a list, and how long it is."""
        weights, served = trials.context.weights, trials.stages[-1].ranked.served
        found, left = {Key("served"): (weights * shown * served, weights * served)}, ~served
        for s, (stage, items) in enumerate(zip(trials.stages, trials.items, strict=True)):
            found[Key("dropped", s)] = weights * (left & ~stage.ranked.served), weights
            left = left & stage.ranked.served
            foreign = items.shape.count(~items.within(trials.items[0]))
            found[Key("foreign", s)] = foreign, items.shape.lengths
            found[Key("listed", s)] = items.shape.lengths, np.ones(len(served))
        return found

    def _items(self, trials: Reordering) -> _Ratios:
        """The fates of the relevant items, and the channels that found them."""
        context, last = trials.context, trials.stages[-1].relevant_ranks
        shape, retrieved = last.shape, trials.found_in(trials.items[0])
        shown = np.zeros(len(retrieved))
        shown[last.hits.source] = last.hits.slots(trials.n) / last.hits.tied
        fates = {
            "never_retrieved": (1 - shown) * ~retrieved,
            "ranked_below_n": (1 - shown) * retrieved,
        }
        found: _Ratios = {}
        for name, fate in (fates | {"shown": shown}).items():
            items = np.bincount(shape.owner, fate, len(shape.lengths))
            found[Key(name, len(trials.stages) - 1)] = items, shape.lengths
        first = trials.stages[0].context
        rows = first.usable(first.input_name or "")
        finds = np.zeros((len(self.channels), len(shown)), bool)
        for c in range(len(self.channels)):
            own = context.set_of(rows.where(rows.columns["channels"] >> c & 1 == 1))
            finds[c] = context.relevant.within(own) & retrieved
        for channel, mask in zip(self.channels, finds, strict=True):
            for name, own_mask in (("recall", mask), ("alone", mask & (finds.sum(0) == 1))):
                count = shape.count(own_mask)
                share = count / np.maximum(shape.lengths, 1)
                found[Key(f"channel_{name}", 0, channel)] = context.weights * share, context.weights
                found[Key(f"items_{name}", 0, channel)] = count, shape.lengths
        return found
