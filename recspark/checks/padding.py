"""Find an id that stands for no item, and only fills up short lists or the truth, such as -1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recspark.aggregators.base import Aggregator, holds_shared_tables
from recspark.aggregators.by_item import ByItem, as_columns, by_item
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, Found, Reach, check, refusal
from recspark.checks.questions import ItemText
from recspark.checks.refusals import ambiguity, convention, part_of
from recspark.core.ragged import Array, distinct
from recspark.core.sums import Sums
from recspark.rankers.context import BatchContext, model_input
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.conventions import FEW_ROWS

BLANK_IDS = "", "-1", "-100", "0"
"""The ids that are often used as padding. Of these, only 0 is also common as a real id."""
_PLAIN_SHARE, _PLAIN_COUNT = 0.1, 20
"""Any other id is taken for padding if no catalogue has it, and it has this share of the lists or
of the truth's rows, and at least this many."""
_STANDS_OUT, _OTHER_IDS = 5, 10
"""The id 0 pads the truth if it is so many times as common as the others. Without `items`, it must
outdo each of them, and there must be so many."""
_KEPT = 3
_TRUTH, _TRAIN, _ITEMS, _LISTED, _ALL_TRUTH = "truth", "train", "items", "listed", "all of truth"


class InLists(NamedTuple):
    """The lists of one model that an id opens or ends."""

    key: int
    ends: int
    repeats: int
    """Those of them that have it several times."""
    opens: int
    alone: int
    """Those that hold nothing else."""


class InTruth(NamedTuple):
    """The rows of the truth that have an id, and whether other inputs show it to be real."""

    key: int
    rows: int
    is_blank: int
    in_items: int
    listed: int
    """Above 0 if it is a blank id, and the models' lists have it without repeating it."""


@dataclass(eq=False)
class CommonIds(ByItem, Aggregator):
    """The ids that could be padding: those that open or end lists, and those of the truth."""

    models: Sequence[str]
    """The names of the inputs that are lists."""
    blanks: Mapping[int, str]
    """`BLANK_IDS` by their keys."""
    is_asked: bool = True

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        models = [model_input(name) for name, model in run.models.items() if model.lists]
        # The ids are the same under every objective, and the truth has every item of a log.
        yield cls(models, run.blank_ids, is_asked=run.number == 0 and not run.is_labelled)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        if not self.is_asked:
            return
        context = batch.context
        shared = [name for name in (_ITEMS, _TRAIN) if name in context.catalogue.tables]
        yield by_item(_TRUTH, context.rows(_TRUTH).columns["item"])
        if _TRAIN not in shared:
            yield by_item(_TRAIN, distinct(context.rows(_TRAIN).columns["item"]))
        if _ITEMS in shared and holds_shared_tables(context):
            yield by_item(_ITEMS, context.catalogue.index([_ITEMS]).ids)
        zero = np.array([key for key, text in self.blanks.items() if text == "0"], np.int64)
        for name in self.models:
            ids, *terms = _ends(context, name)
            is_unknown = np.all([context.catalogue.index([of]).find(ids) < 0 for of in shared], 0)
            for number, term in enumerate(terms):
                yield by_item((name, number), ids, term & is_unknown)
            if len(zero):
                times = context.rows(name).shape.count(context.rows(name).columns["item"] == zero)
                yield by_item(_LISTED, zero, np.array([(times == 1).sum() - (times > 1).sum()]))

    def shrink(self, total: Sums) -> Sums:
        """The few most common ids of the truth, and each model's few most common unknown ones."""
        keys, sums = as_columns(total)

        def most_common(label: str, among: Array, *columns: Array, most: int = _KEPT) -> Sums:
            rows = np.flatnonzero(among)
            rows = rows[np.argsort(-columns[0][rows], kind="stable")[:most]]
            return Sums.of(label, keys[rows], np.column_stack(columns)[rows].astype(np.int64))

        rows, in_items, is_blank = sums[_TRUTH], sums[_ITEMS] > 0, np.isin(keys, list(self.blanks))
        truth = rows, is_blank, in_items, sums[_LISTED] > 0
        parts = [
            most_common(_TRUTH, (rows > 0) & in_items, *truth),
            most_common(_TRUTH, (rows > 0) & ~in_items & ~is_blank, *truth),
            most_common(_TRUTH, (rows > 0) & ~in_items & is_blank, *truth, most=len(BLANK_IDS)),
        ]
        in_all = [[np.count_nonzero(rows), rows.sum(), rows[in_items].sum(), 0]]
        parts.append(Sums.of(_ALL_TRUTH, np.zeros(1, np.int64), np.array(in_all, np.int64)))
        is_unknown = rows + sums[_TRAIN] == 0
        for name in self.models:
            closes, repeats, opens, alone = (sums[name, number] for number in range(4))
            ends = opens + closes
            parts.append(most_common(name, is_unknown & (ends > 1), ends, repeats, opens, alone))
        return Sums.total(parts)

    def in_lists(self, total: Sums, model: str, lists: int, *, catalogue: bool) -> InLists | None:
        """The id that pads most of a model's `lists` lists."""
        found = [InLists(*row) for row in _rows(total, model_input(model))]
        for each in sorted(found, key=lambda each: (-each.repeats, -each.ends, each.key)):
            many = catalogue and each.ends >= max(_PLAIN_SHARE * lists, _PLAIN_COUNT)
            if each.ends >= FEW_ROWS * lists and (each.repeats or many or each.key in self.blanks):
                return each
        return None

    def in_truth(self, total: Sums, *, has_items: bool) -> InTruth | None:
        """The id that pads the truth, if no catalogue or model shows it to be a real item."""
        found = sorted((InTruth(*row) for row in _rows(total, _TRUTH)), key=lambda row: -row.rows)
        for _, ids, rows, rows_in_items, _ in _rows(total, _ALL_TRUTH):
            for each in found:
                if each.in_items or each.rows <= max(FEW_ROWS * rows, 1):
                    continue
                is_never_real = self.blanks.get(each.key, "0") != "0"
                if has_items and rows_in_items > 0.9 * (rows - each.rows):
                    least = max(_PLAIN_SHARE * rows, _PLAIN_COUNT)
                    if each.is_blank:
                        least = min(_PLAIN_SHARE, _STANDS_OUT / ids) * rows
                    if is_never_real or each.rows >= least:
                        return each
                elif each.is_blank and ids > _OTHER_IDS:
                    others = max((other.rows for other in found if other is not each), default=0)
                    stands_out = each.rows >= _STANDS_OUT * others and not each.listed
                    if stands_out or is_never_real:
                        return each
        return None


def _rows(total: Sums, label: str) -> Iterator[list[int]]:
    for own, keys, sums in total.by_group():
        if own == label:
            yield from np.column_stack([keys, sums]).tolist()


def _ends(context: BatchContext, input_name: str) -> Sequence[Array]:
    """The items of each list's highest and lowest value, and four masks of those.

    They say whether the item closes its list, is in it several times, opens it, and is alone.
    """
    items, rows, found = context.items(input_name), context.usable(input_name), []
    shape, lists = items.shape, np.flatnonzero(items.shape.lengths)
    if not len(lists):
        return [np.empty(0, np.int64)]
    for extreme in (np.maximum, np.minimum):
        end = extreme.reduceat(items.values, shape.starts[lists])
        at_end = np.flatnonzero(items.values == np.repeat(end, shape.lengths[lists]))
        ids = items.columns["item"][items.origin[at_end]]
        found.append(np.minimum.reduceat(ids, np.searchsorted(at_end, shape.starts[lists])))
    repeated = np.zeros((2, len(lists)), bool)
    if len(rows.columns["item"]) > len(items.keys):
        same = [rows.columns["item"] == np.repeat(ids, rows.shape.lengths[lists]) for ids in found]
        times = np.array([rows.shape.count(mask)[lists] for mask in same])
        # In a table that was loaded twice, every item is repeated.
        repeated = (times > 1) & (times > times[::-1]) | (times > 1) & (found[0] == found[1])
    kept = np.append(np.ones(len(lists), bool), found[0] != found[1])
    opens = np.arange(len(kept)) < len(lists)
    alone = np.tile(shape.lengths[lists] == 1, 2)
    return [each[kept] for each in (np.concatenate(found), ~opens, repeated.ravel(), opens, alone)]


def _padding_of_lists(evidence: Evidence) -> InLists | None:
    ids, total = evidence.totals.of(CommonIds)
    catalogue = bool({_TRAIN, _ITEMS} & evidence.run.inputs.keys())
    return ids.in_lists(total, evidence.name, evidence.counts["lists_served"], catalogue=catalogue)


@check("warning", reach=Reach.LISTS)
def padded_lists(evidence: Evidence) -> Found | None:
    """Lists that are filled up with one unknown id."""
    if evidence.lists is None:
        return None
    if (found := _padding_of_lists(evidence)) is None:
        return Found(0, 0 if evidence.counts["lists"] else None)
    item = _text_of(found.key, evidence.name, evidence)
    return Found(
        found.ends,
        found.ends / evidence.counts["lists"],
        f"Lists with the id {item!r} at an end, which neither the truth nor a catalogue has. It "
        f"counts as a recommendation. If it is padding, set conventions.padding to {item!r}.",
    )


@refusal
def lists_of_padding(evidence: Evidence) -> Iterator[str]:
    """Padding at the end of a list takes no item's place. At its start, or alone, it does."""
    if evidence.lists is None or (found := _padding_of_lists(evidence)) is None:
        return
    lists, rows = evidence.counts["lists_served"], evidence.counts["rows_ranked"]
    blanks = evidence.totals.of(CommonIds)[0].blanks
    is_sure = found.repeats > FEW_ROWS * found.ends or blanks.get(found.key, "0") != "0"
    others_are_longer = rows - found.alone >= 2 * (lists - found.alone) > 0
    if found.alone > FEW_ROWS * lists and (is_sure or others_are_longer):
        where = f"as the only one in {part_of(found.alone, lists, 'lists')}, which count as served"
    elif found.opens > FEW_ROWS * lists and is_sure:
        where = f"at the top of {part_of(found.opens, lists, 'lists')}"
    else:
        return
    item = _text_of(found.key, evidence.name, evidence)
    evidence_text = f"{evidence.lists.label} has the id {item!r} {where}. No other input has it."
    yield ambiguity(evidence_text, *_meanings(item))


@refusal
def truth_of_padding(evidence: Evidence) -> Iterator[str]:
    """No model can hit padding, so it lowers every recall."""
    (ids, total), run = evidence.totals.of(CommonIds), evidence.run
    has_items = _ITEMS in run.inputs
    is_first = evidence.name == next(iter(evidence.run.models))
    if is_first and (found := ids.in_truth(total, has_items=has_items)):
        item = _text_of(found.key, None, evidence)
        rows = part_of(found.rows, next(_rows(total, _ALL_TRUTH))[2], "rows")
        yield ambiguity(
            f"{run.truth.label} has the item id {item!r} in {rows}"
            + (", and items lacks it." if has_items else "."),
            *_meanings(item),
        )


def _meanings(item: str) -> Sequence[str]:
    return (
        convention("If it is padding, and stands for no item", "padding", item),
        "If it is a real item: give items, a table of all items that has it too.",
    )


def _text_of(key: int, model: str | None, evidence: Evidence) -> str:
    """An id for a message. Text travels as its hash, so an unusual id is looked up."""
    blanks = evidence.run.blank_ids
    return blanks[key] if key in blanks else evidence.answer(ItemText(model, key))
