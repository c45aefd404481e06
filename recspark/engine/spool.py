"""Hold what a task cannot pass on yet: in memory while it is small, and else on local disk."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Generic, Protocol, TypeVar

MEMORY_BYTES = 48 * 2**20


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Part = TypeVar("Part", bound=_Sized)


class Spool(Generic[Part]):
    """All the parts of an iterable, to be read any number of times.

    A Python task that writes much while its input is unread can stall for good, when both sides
    of the worker's socket wait. So every stage reads its input to the end, into a spool.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._held: list[Part] = []
        self._file: IO[bytes] | None = None
        self._offsets: list[int] = []
        self.nbytes = 0
        for part in parts:
            self.nbytes += part.nbytes
            if not self.on_disk:
                self._held.append(part)
                continue
            if self._file is None:
                folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
                self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            self._offsets.append(self._file.tell())
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)

    @property
    def on_disk(self) -> bool:
        """Whether the parts are too large for memory."""
        return self.nbytes > MEMORY_BYTES

    def __iter__(self) -> Iterator[Part]:
        yield from self._held
        for offset in self._offsets:
            assert self._file is not None
            self._file.seek(offset)
            yield pickle.load(self._file)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
