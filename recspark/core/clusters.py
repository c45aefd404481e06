"""Sums over each user's lists, for confidence intervals that are clustered by user.

Users are independent of each other, but the lists of one user are not.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recspark.core.batch import Batch
from recspark.core.groups import Groups, Members
from recspark.core.ragged import Array, runs


class UserSums(NamedTuple):
    """Per-user sums, with an entry for each pair of a user and a group that they are in."""

    members: Members
    terms: Sequence[Array]
    """Each is `(..., entries)`, in the order of `members.lists`."""
    lists: Array
    """`(entries,)`: the index of one of the user's lists in the batch."""


class _Cells(NamedTuple):
    """Sums for each pair of a user and a segment value. `codes` are indices in `names`."""

    users: Array
    names: Sequence[str]
    codes: Array
    sums: Array


class ByUser:
    """Adds up per-list values by user, across the batches of one task.

    A user who continues in the next batch is held back until their last. So a caller picks a `key`
    for its running sums, and must call with it for every batch.
    """

    def __init__(self) -> None:
        self._unfinished: dict[Hashable, dict[str, Array]] = {}

    def sums(
        self, key: Hashable, batch: Batch, members: Members, terms: Sequence[Array]
    ) -> Iterator[UserSums]:
        """Add up terms of shape `(..., lists)` over each user's lists among `members`.

        A user whose lists have several values of a segment gets a sum for each value.
        """
        if batch.requests is None:
            chosen = [term.take(members.lists, axis=-1) for term in terms]
            yield UserSums(members, chosen, members.lists)
            return
        lists = np.sort(members.lists)
        values = np.stack([term.take(lists, axis=-1) for term in terms]).astype(float, copy=False)
        for number, names, codes in members.groups.levels():
            cells = self._add_up(
                (key, number), batch, lists=lists, names=names, codes=codes, values=values
            )
            groups = Groups.of_level(number, cells.names, cells.codes)
            users = groups.members(np.ones(len(cells.codes), bool))
            first_list = np.searchsorted(batch.requests.owner, cells.users[users.lists])
            yield UserSums(users, list(cells.sums.take(users.lists, axis=-1)), first_list)

    def any(self, key: Hashable, batch: Batch, masks: Sequence[Array]) -> Array:
        """Whether any of a user's lists is selected: from `(masks, lists)` to `(masks, users)`.

        The result has only the users who end in this batch.
        """
        if batch.requests is None:
            return np.array(masks)
        lists = np.arange(len(batch))
        flags = np.array(masks, bool)
        one_group = np.zeros_like(lists)
        cells = self._add_up(key, batch, lists=lists, names=[""], codes=one_group, values=flags)
        return cells.sums

    def _add_up(
        self,
        key: Hashable,
        batch: Batch,
        lists: Array,
        names: Sequence[str],
        codes: Array,
        values: Array,
    ) -> _Cells:
        """Sum `values` by user and segment value, and hold back a user who continues."""
        assert batch.requests is not None
        users, codes = batch.requests.owner[lists], codes[lists]
        if held := self._unfinished.pop(key, None):
            names = list(dict.fromkeys([*names, *held]))
            # The held user is this batch's first, and so has the number 0.
            code_of = {name: code for code, name in enumerate(names)}
            users = np.append(np.zeros(len(held), np.int64), users)
            codes = np.append([code_of[name] for name in held], codes)
            values = np.concatenate([np.stack(list(held.values()), axis=-1), values], axis=-1)
        cells = users * len(names) + codes
        if (cells[1:] < cells[:-1]).any():
            order = np.argsort(cells)
            cells, values = cells[order], values.take(order, axis=-1)
        starts = runs(cells).starts
        sums = (
            np.add.reduceat(values, starts, axis=-1, dtype=values.dtype) if len(cells) else values
        )
        users, codes = np.divmod(cells[starts], len(names))
        if not batch.continues:
            return _Cells(users, names, codes, sums)
        done = int(np.searchsorted(users, batch.requests.owner[-1]))
        self._unfinished[key] = {names[codes[i]]: sums[..., i] for i in range(done, len(users))}
        return _Cells(users[:done], names, codes[:done], sums[..., :done])
