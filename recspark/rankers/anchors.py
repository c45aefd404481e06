"""The item that each list of related items belongs to, which is never a candidate for that list."""

import numpy as np
import pyarrow as pa

from recspark.core.batch import Batch, Rows
from recspark.core.ragged import Ragged
from recspark.core.text import as_integers, hash_text

ANCHORS = "anchors"
"""The name under which a batch's context has these rows, like those of any input."""


def anchors_of(batch: Batch, *, text_items: bool) -> Rows:
    """A row for each list, whose `item` is the key of the id that names the list.

    The ids of lists and of items are compared apart, so one may be text and the other an integer.
    """
    ids = batch.requests.ids if batch.requests else batch.users
    if not (text_items or pa.types.is_integer(ids.type)):
        ids = as_integers(ids)
    lengths = ids.is_valid().to_numpy(zero_copy_only=False).astype(np.int64)
    ids = ids.drop_null()
    if text_items:
        keys = hash_text(ids.cast(pa.large_string())).view(np.int64)
    else:
        keys = ids.cast(pa.int64()).to_numpy()
    zeros = np.zeros_like(lengths)
    return Rows(Ragged(lengths), {"item": keys}, without_ids=zeros, arrays=zeros)
