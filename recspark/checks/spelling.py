"""Whether ids are respelled, as `ab12` for `AB12` or `7.0` for 7, so that inputs miss each other.

The pass notes whether any id could have another spelling. Only then are the tables compared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recspark.aggregators.base import Aggregator
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, Found, Reach, check, refusal
from recspark.checks.questions import Respellings
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.core.batch import Batch
from recspark.core.sums import Sums
from recspark.core.text import Spelling, spelling_of
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.errors import private


@dataclass(eq=False)
class Spellings(Aggregator):
    """For each kind of id that is text, the `Spelling`s in the pass. The key is their bits."""

    roles: Sequence[str]

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        yield cls([] if run.number else list(run.spelled))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for role in self.roles:
            bits = np.array(_spellings_in(batch.context.batch, role), np.int64)
            yield Sums.of(role, bits, np.ones((len(bits), 1), np.int64))


def _spellings_in(batch: Batch, role: str) -> list[int]:
    if role == "user":
        return [spelling_of(batch.users.unique() if batch.requests else batch.users)]
    if role == "request":
        return [spelling_of(batch.requests.ids)] if batch.requests else []
    noted = (rows.columns.get("spelling") for rows in batch.rows.values())
    return [np.bitwise_or.reduce(bits) for bits in noted if bits is not None]


def _may_miss_shared_tables(evidence: Evidence, role: str) -> bool:
    """Whether a table without users may spell ids otherwise, since the pass does not see its text.

    If that table is `items` and it has every id of the other inputs, it cannot.
    """
    shared, items = evidence.run.spelled[role], evidence.run.inputs.get("items")
    if role != "item" or items is None or shared != [items.label]:
        return bool(shared)
    overlap = evidence.overlap
    return any(overlap.shared(name, "items") < overlap.size(name) for name in overlap.names)


@refusal
def ids_spelled_differently(evidence: Evidence) -> Iterator[str]:
    """Two inputs in which over 1% of the rows match only once their ids are normalised."""
    aggregator, sums = evidence.totals.of(Spellings)
    bits = {role: int(np.bitwise_or.reduce(keys)) for role, keys, _ in sums.by_group()}
    for role in aggregator.roles:
        spelling = Spelling(bits.get(role, 0))
        if not (spelling.may_differ or _may_miss_shared_tables(evidence, role)):
            continue
        for found in evidence.answer(Respellings(role, spelling)):
            # Items are shown in ASCII, so that two forms of one letter look different.
            first, second = ((ascii if role == "item" else private)(t[:100]) for t in found.example)
            yield ambiguity(
                f"{found.label} spells {role} ids otherwise than {found.other_label} does, such as "
                f"{first} for {second}, in {part_of(found.rows, found.of_rows, 'rows')}. They "
                "match only after trimming, ignoring case, or writing accents and numbers alike.",
                convention("If they are the same ids", "ids", "normalized"),
                convention("If they are different ids", "ids", "exact"),
            )


@check("warning", "Ids that look respelled", Reach.ALL_INPUTS)
def suspect_ids(evidence: Evidence) -> Found:
    """Ids that look as if a tool had respelled them."""
    tables = {each.label: each for each in (*evidence.model.tables, *evidence.run.inputs.values())}
    found = [odd for table in tables.values() for odd in table.odd_ids]
    message = " ".join(dict.fromkeys(sentence for _, sentence in found))
    return Found(sum(rows for rows, _ in found), message=message)
