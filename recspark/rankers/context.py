"""What all models share about a batch: the truth, and which items count for each list."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from recspark.core.batch import Batch, Rows
from recspark.core.clusters import ByUser, UserSums
from recspark.core.groups import Groups, Members
from recspark.core.itemsets import ItemSet, with_codes
from recspark.core.predictions import Labels
from recspark.core.ragged import Array, Ragged, find
from recspark.metrics.spec import MetricSpec
from recspark.rankers.catalogue import BARRED, IN_POOL, Catalogue
from recspark.rankers.segmenting import Segmenting, describes, varies


@dataclass(frozen=True)
class BatchContext:
    """A batch under a run's conventions. An input that the run lacks has no rows."""

    batch: Batch
    spec: MetricSpec
    catalogue: Catalogue
    segmenting: Segmenting
    by_user: ByUser = field(default_factory=ByUser)
    whole: "BatchContext | None" = None
    """The scope that this one was made from."""
    changed: Mapping[str, Rows] = field(default_factory=dict)
    """The inputs whose rows differ from those of `whole`."""
    feed: str | None = None
    """In one model's scope, the name of its rows."""
    own: Array | bool = True
    """A mask of the lists that the model is asked for. Others are other models' requests."""
    asked: Array | bool = False
    """Lists that the population `all` takes in, though the model may not serve them."""
    labels: Labels = field(default_factory=Labels)
    unlabelled: ItemSet | None = None
    """Items whose rows of the truth have no grade, and which so leave the lists."""
    _sets: dict[Any, ItemSet] = field(default_factory=dict)

    def having(self, changed: Mapping[str, Rows] | None = None, **others: Any) -> "BatchContext":
        """The same batch with other rows for some inputs, or other values in some fields."""
        return replace(self, whole=self, changed=changed or {}, _sets={}, **others)

    def of_log(self, number: int, feed: str) -> "BatchContext":
        """With that log's labels alone as the truth."""
        rows = self.rows("truth")
        own = rows.where(rows.columns["log"] == number)
        return self.having({"truth": replace(own, without_ids=self.rows(feed).without_ids)})

    def of_objective(self, number: int, by_user: ByUser, labels: Labels) -> "BatchContext":
        """With that objective's grades, and its scores where a model has one for each."""
        changed = {}
        for name in self.batch.rows:
            rows = self.rows(name)
            own = {
                column: rows.columns[f"{column}_{number}"]
                for column in ("value", "label")
                if f"{column}_{number}" in rows.columns
            }
            if own:
                changed[name] = replace(rows, columns={**rows.columns, **own})
        return self.having(changed, by_user=by_user, labels=labels)

    def without_unlabelled(self) -> "BatchContext":
        """One model's scope without the rows that have no grade, as if they were never shown."""
        truth = self.rows("truth")
        if "value" not in truth.columns or not (missing := np.isnan(truth.columns["value"])).any():
            return self
        unlabelled, changed = self.set_of(truth.where(missing)).without(self.items("truth")), {}
        rows = self.rows(self.feed or "")
        if self.feed and "label" in rows.columns:
            changed[self.feed] = rows.where(np.isfinite(rows.columns["label"]))
        elif self.feed and "item" in rows.columns:
            changed[self.feed] = rows.where(find(unlabelled.keys, self.keys(rows)) < 0)
        return self.having(changed, unlabelled=unlabelled)

    def of_requests(self, feed: str, peers: Sequence[str]) -> "BatchContext":
        """With the requests that the truth, the candidates or the `peers` name.

        A user without any has one list. So no other model's requests change a model's values.
        """
        if (requests := self.batch.requests) is None:
            return self
        own = np.zeros(len(self.batch), bool)
        for name in {"truth", "candidates", *peers} & set(requests.inputs):
            own |= self.rows(name).shape.lengths > 0
        own[requests.is_last] = ~self.by_user.any(("requests", feed), self.batch, [own])[0]
        copied = {"truth", feed} & self.batch.rows.keys() - set(requests.inputs)
        return self.having({name: _of_lists(self.rows(name), own) for name in copied}, own=own)

    def rows(self, name: str) -> Rows:
        """An input's rows but for padding, with a `code` for each item."""
        if name in self.changed:
            return self.changed[name]
        if self.whole:
            return self.whole.rows(name)
        if name not in self.batch.rows:
            zeros, nothing = np.zeros(len(self.batch), np.int64), np.empty(0, np.int64)
            return Rows(Ragged(zeros), {"item": nothing, "code": nothing}, zeros, zeros)
        return self._coded[0][name]

    def usable(self, name: str) -> Rows:
        """An input's rows, less those whose `value` is missing."""
        rows = self.rows(name)
        return rows.where(~np.isnan(rows.columns["value"])) if "value" in rows.columns else rows

    def items(self, name: str) -> ItemSet:
        """An input's usable rows as sets. Without values, arrays are in order, best first."""
        if self.whole and name not in self.changed:
            return self.whole.items(name)
        if name not in self._sets:
            rows = self.usable(name)
            values = rows.columns.get("value")
            if values is None and "position" in rows.columns:
                values = -rows.columns["position"].astype(np.float32)
            self._sets[name] = self.set_of(rows, values)
        return self._sets[name]

    def set_of(self, rows: Rows, values: Array | None = None) -> ItemSet:
        """Any of the inputs' rows as sets."""
        if self.whole:
            return self.whole.set_of(rows, values)
        # A log's labels and scores are columns of the same rows, which are sorted once.
        codes = rows.columns["code"]
        known = self._sets.get(id(codes))
        if known is None or values is None or len(known.keys) < len(codes):
            found = self._sets[id(codes)] = ItemSet.of(rows, self._coded[1], values)
            return found
        return replace(known, values=values.take(known.origin), columns=rows.columns)

    def keys(self, rows: Rows) -> Array:
        """The key that each row has in an `ItemSet`."""
        if self.whole:
            return self.whole.keys(rows)
        return np.asarray(rows.shape.owner * self._coded[1] + rows.columns["code"])

    @cached_property
    def _coded(self) -> tuple[dict[str, Rows], int]:
        inputs, padding = dict(self.batch.rows), self.catalogue.sources.padding
        for name, rows in inputs.items():
            if padding is not None and "item" in rows.columns:
                inputs[name] = rows.where(rows.columns["item"] != padding)
        return with_codes(inputs, len(self.batch))

    @property
    def own_candidates(self) -> bool:
        """Whether each user has candidates of their own."""
        return "candidates" in self.batch.rows

    @cached_property
    def seen(self) -> ItemSet:
        """The training items, and any more in the input `seen`, that leave lists and truth."""
        if self.whole:
            return self.whole.seen
        if self.spec.conventions.seen == "keep":
            return self.items("")
        return self.items("train").union(self.items("seen"))

    @cached_property
    def blocked(self) -> ItemSet:
        """Each user's own blocked items that are not among `seen`."""
        return self._barred.without(self.seen)

    @cached_property
    def _barred(self) -> ItemSet:
        blocked = self.items("blocked")
        return blocked if self.unlabelled is None else blocked.union(self.unlabelled)

    def allowed(self, items: ItemSet) -> ItemSet:
        """Those of the items that the candidates and the block list let the user be shown."""
        items = items.without(self._barred)
        if self.catalogue.restricts:
            items = items.where(self.catalogue.status(items.ids) != BARRED)
        return items.where(items.within(self.items("candidates"))) if self.own_candidates else items

    def shown(self, items: ItemSet) -> ItemSet:
        """Those of the items that are unseen and allowed."""
        return self.allowed(items.without(self.seen))

    @cached_property
    def truth_steps(self) -> list[ItemSet]:
        """The truth's items: all, those with a high enough grade, the unseen, and the relevant."""
        truth, conventions = self.items("truth"), self.spec.conventions
        if self.whole and "truth" not in self.changed and self.spec is self.whole.spec:
            return self.whole.truth_steps
        graded = truth.where(
            (truth.values > 0) & (truth.values >= (conventions.min_relevance or 0))
        )
        unseen = graded.without(self.seen)
        dropping = conventions.outside_candidates == "drop"
        return [truth, graded, unseen, self.allowed(unseen) if dropping else unseen]

    @property
    def relevant(self) -> ItemSet:
        """The truth's relevant items."""
        return self.truth_steps[-1]

    @cached_property
    def reachable(self) -> ItemSet:
        """The relevant items that may be shown."""
        return self.allowed(self.relevant)

    @cached_property
    def relevant_in_pool(self) -> Array:
        """A mask of the relevant items that are in the user's pool."""
        in_pool = self.catalogue.status(self.relevant.ids) == IN_POOL
        if self.reachable is not self.relevant:
            in_pool &= self.relevant.within(self.reachable)
        return np.asarray(in_pool)

    @cached_property
    def pool_size(self) -> Array:
        """How many items of the pool each user may be shown."""
        if self.own_candidates:
            return self.shown(self.items("candidates")).shape.lengths
        hidden = (self.seen, self.blocked)
        gone = sum(s.shape.count(self.catalogue.status(s.ids) == IN_POOL) for s in hidden)
        return np.asarray(self.catalogue.pool_size - gone)

    def evaluated(self, served: Array) -> Array:
        """A mask of the lists in the population, given those that a model serves."""
        has_truth = self.relevant.shape.lengths > 0
        masks = {
            "with_truth": has_truth,
            "served": has_truth & served,
            "all": has_truth | served | self.asked,
        }
        return np.asarray(masks[self.spec.conventions.population] & self.own)

    def pooled(self, served: Array) -> Array:
        """A mask of the lists on the curve of a pooled AUC: also those with labels and no hit."""
        if not self.spec.pooled:
            return self.evaluated(served)
        is_asked = served | (self.spec.conventions.population != "served")
        return np.asarray(self.evaluated(served) | (self._is_judged & is_asked))

    @cached_property
    def _is_judged(self) -> Array:
        """A mask of the lists with a labelled item that may be shown."""
        return np.asarray((self.shown(self.items("truth")).shape.lengths > 0) & self.own)

    @cached_property
    def wanted(self) -> Array:
        """A mask of the lists that baselines serve: under `all`, those with any event."""
        if self.spec.conventions.population == "all":
            return np.asarray((self.rows("truth").shape.lengths + self.train_events > 0) & self.own)
        has_truth = self.relevant.shape.lengths > 0
        return np.asarray(has_truth | self._is_judged if self.spec.pooled else has_truth)

    @cached_property
    def train_events(self) -> Array:
        """Each user's number of training events. Rows with a `value` stand for so many."""
        train = self.rows("train")
        if "value" not in train.columns:
            return train.shape.lengths
        return np.bincount(train.shape.owner, train.columns["value"], len(self.batch))

    @cached_property
    def described(self) -> dict[str, Rows]:
        """The inputs that may have segment values and weights. A model's own table goes first."""
        models = [name for name in self.batch.rows if name.startswith(model_input(""))]
        models = [name for name in models if describes(self.batch.rows[name])]
        names = ["users", "truth", *([self.feed] if self.feed in models else models)]
        return {name: self.rows(name) for name in names}

    @cached_property
    def groups(self) -> Groups:
        """The groups of the lists."""
        if self.whole and self.described.keys() == self.whole.described.keys():
            return self.whole.groups
        return self.segmenting.groups(list(self.described.values()), self.train_events)

    @cached_property
    def weights(self) -> Array:
        """The weight of each list. Where its rows' weights differ, it is their mean."""
        return self.segmenting.weights(list(self.described.values()))

    @cached_property
    def has_row_weights(self) -> Array:
        """A mask of the lists whose rows differ in their weights."""
        each = [varies(rows, "weight") for name, rows in self.described.items() if name != "users"]
        return np.asarray(np.any(each, axis=0))

    def relative_weights(self, lists: Array, weights: Array | None) -> Array:
        """Rows' weights over those of their `lists`."""
        if weights is None or not self.has_row_weights.any():
            return np.ones(len(lists))
        of_lists = self.weights[lists]
        return np.asarray(np.divide(weights, of_lists, out=np.ones(len(lists)), where=of_lists > 0))

    def user_sums(
        self, key: Hashable, members: Members, terms: Sequence[Array]
    ) -> Iterator[UserSums]:
        """See `ByUser.sums`."""
        return self.by_user.sums(key, self.batch, members, terms)


def _of_lists(rows: Rows, lists: Array) -> Rows:
    return replace(rows.where(lists[rows.shape.owner]), arrays=rows.arrays * lists)


def model_input(model: str) -> str:
    """The name of a model's rows in a batch, and of its items among the shared tables."""
    return f"model {model}"
