"""Which stage to work on, by what there is evidence of gaining. See docs/funnel.md."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recspark.funnel.aggregator import Key, StageSums
from recspark.funnel.stages import Funnel
from recspark.spec.funnel import FunnelRow
from recspark.spec.tables import with_interval
from recspark.stats.estimates import Estimate
from recspark.stats.intervals import ENOUGH_USERS

WORTHWHILE = 0.05
"""A gain counts from this share of the final recall."""
_SAME = 0.9
"""From this share of another value up, a value is about as large."""
_NEAR_RANDOM = 0.25
"""An order is weak within this part of the way from a random to a perfect one, on a log scale."""
_STARVED, _USED, _LITTLE = 0.2, 0.4, 0.25
"""Retrieval starves the rest if under a fifth of the best recall is within reach and they show
over two fifths of that. That decides a tie, or where no trial raises the recall by a quarter."""


class Gain(NamedTuple):
    """Recall that a change to one stage would add, and the trial that shows it."""

    value: float
    low: float | None
    high: float | None
    trial: str


@dataclass(frozen=True)
class Evidence:
    """`others` are the models that were tried in the stages' places."""

    funnel: Funnel
    trace: StageSums
    others: Sequence[str]
    baselines: Collection[str]

    def verdict(self) -> FunnelRow:
        """The row `work_on`, without a model if no stage stands out."""
        stages, n = self.funnel.stages, self.funnel.n
        if all(abs(self.trace.mean("loss", s)) < 1e-9 for s in range(len(stages))):
            return FunnelRow(
                stages[0], "nothing_lost", n, message=f"No stage loses any recall@{n}."
            )
        stage, why = self._choice()
        start = "No clear bottleneck." if stage is None else f"Work on {stages[stage]}."
        return FunnelRow(
            None if stage is None else stages[stage], "work_on", n, message=f"{start} {why}"
        )

    def _choice(self) -> tuple[int | None, str]:
        stages, trace, mean = self.funnel.stages, self.trace, self.trace.mean
        first, second, *_ = sorted(range(len(stages)), key=lambda s: -self.potential(s).value)
        best, other = self.potential(first), self.potential(second)
        enough = trace.estimate(Key("best")).users >= ENOUGH_USERS
        guess = enough and not self._yardsticks
        weak = next((s for s in range(1, len(stages)) if guess and self._is_near_random(s)), None)
        reach, shown = mean("ceiling"), mean("served") * (1 - mean("dropped", 0))
        starved = guess and reach < _STARVED * mean("best") and shown > _USED * reach
        more = trace.estimate(Key("depth")).ci_high or 0
        is_flat = self._is_ordered(0) and more < WORTHWHILE * mean("recall")
        stands_out = other.value < max(best.low or 0, best.value / 2)
        is_tied = best.value > 0 and not stands_out and 0 in (first, second)
        is_little = best.value < _LITTLE * shown and (first if best.value else weak or not is_flat)
        if starved and (is_tied or is_little):
            return 0, (
                f"Its candidates allow a recall of {reach:.3g} at most, where {mean('best'):.3g} "
                f"is possible. The later stages already get {mean('recall'):.3g} of that."
            )
        if stands_out:
            return first, self._said(first)
        if best.value:
            said = " ".join(f"For {stages[s]}: {self._said(s)}" for s in (first, second))
            return None, f"Two stages have about as much to gain. {said}"
        if weak:
            over = _gain(trace.estimate(Key("over_random", weak)), "")
            return weak, (
                f"It is hardly better than a random order of its input, to which it adds "
                f"{with_interval(*over[:3])}. A perfect one would add "
                f"{mean('perfect', weak) - mean('random', weak):.3g}."
            )
        advice = " A model that ranks the whole catalogue would test each stage further." * guess
        return None, (
            f"No trial is shown to raise the final recall@{self.funnel.n} of {mean('recall'):.3g} "
            f"by {WORTHWHILE:.0%} or more.{advice}"
        )

    def _said(self, stage: int) -> str:
        gain = self.potential(stage)
        return (
            f"The final recall@{self.funnel.n} of {self.trace.mean('recall'):.3g} could rise by "
            f"{with_interval(*gain[:3])}: {gain.trial}."
        )

    def potential(self, stage: int) -> Gain:
        """What serving its dropped users and its best trial add, as far as each is clear."""
        least = WORTHWHILE * self.trace.mean("recall")
        clear = [gain for gain in self.trials(stage) if (gain.low or 0) > 0 and gain.value >= least]
        parts = [max(clear, key=lambda gain: gain.value)] if clear else []
        if ((dropped := self.dropped(stage)).low or 0) > 0 and dropped.value >= least:
            parts = sorted([*parts, dropped], key=lambda gain: -gain.value)
        sums = [sum(getattr(part, end) for part in parts) for end in ("value", "low", "high")]
        return Gain(sums[0], sums[1], sums[2], ", and ".join(part.trial for part in parts))

    def dropped(self, stage: int) -> Gain:
        """If the users whom a stage drops did as well as the others."""
        share, mean = (
            _gain(self.trace.estimate(key), "") for key in (Key("dropped", stage), Key("served"))
        )
        if not self.trace.estimate(Key("served")).users:
            mean = _gain(self.trace.estimate(Key("ceiling" if stage else "best")), "")
        low, high = (
            None if a is None or b is None else a * b
            for a, b in zip(share[1:3], mean[1:3], strict=True)
        )
        return Gain(
            share.value * mean.value,
            low,
            high,
            f"it leaves {share.value:.0%} of the users without a list",
        )

    def trials(self, stage: int) -> Iterator[Gain]:
        """Other orders in the stage's place, and more items from it."""
        stages, estimate, last = (
            self.funnel.stages,
            self.trace.estimate,
            len(self.funnel.stages) - 1,
        )
        if stage:
            trial = f"it does harm, since the order of {stages[stage - 1]} is better"
            yield _gain(estimate(Key("order_before", stage)), trial)
        if stage == last and self._is_ordered(last - 1):
            value, low, high, _ = _gain(estimate(Key("depth", last - 1)), "")
            trial = "it does better with only the first half of its input"
            yield Gain(-value, high and -high, low and -low, trial)
        cuts = not stage or self.trace.mean("listed", stage) < _SAME * self.trace.mean(
            "listed", stage - 1
        )
        if stage < last and cuts and self._is_ordered(stage) and not self._yardsticks:
            trial = "its lower half still adds that much, so more or better items should help"
            yield _gain(estimate(Key("depth", stage)), trial)
        for name in self.scoring:
            if stage == last:
                yield _gain(estimate(Key("lead", stage, name)), f"{name} orders its input better")
            else:
                trial = f"{name} does that much better without being held to its items"
                both = (_gain(estimate(Key(m, stage, name)), trial) for m in ("lead", "cost"))
                yield min(both, key=lambda gain: gain.value)

    @cached_property
    def scoring(self) -> list[str]:
        """The other models that have a score for nearly every candidate."""
        mean = self.trace.mean
        return [n for n in self.others if mean("filled", 0, n) > _SAME * mean("places", 0, n)]

    @cached_property
    def _yardsticks(self) -> list[str]:
        """Those that are about as good as the funnel, or better. Their trials are enough."""
        least = (_SAME - 1) * self.trace.mean("recall")
        own = (name for name in self.scoring if name not in self.baselines)
        return [name for name in own if self.trace.mean("lead", 0, name) >= least]

    def _is_ordered(self, stage: int) -> bool:
        """Whether the stage's first half is the better one. If not, it says nothing about depth."""
        return (self.trace.estimate(Key("upper_half", stage)).ci_low or 0) > 0

    def _is_near_random(self, stage: int) -> bool:
        random, perfect = (self.trace.mean(name, stage) for name in ("random", "perfect"))
        if not 0 < random < _SAME * perfect:
            return False
        own = random + self.trace.mean("over_random", stage)
        return bool(own / random < (perfect / random) ** _NEAR_RANDOM)


def _gain(found: Estimate, trial: str) -> Gain:
    return Gain(found.value or 0, found.ci_low, found.ci_high, trial)
