"""Hold what a task cannot pass on yet: in memory while it is small, and else on local disk."""

import os
import pickle
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, Generic, Protocol, TypeVar, cast

from recspark.spec.errors import SetupError
from recspark.spec.task_settings import ENCRYPTS_DISK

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
        self._file: _File[Part] | None = None
        self.nbytes = 0
        for part in parts:
            self.nbytes += part.nbytes
            if not self.on_disk:
                self._held.append(part)
                continue
            if self._file is None:
                self._file = _EncryptedFile() if ENCRYPTS_DISK.get() else _File()
            self._file.append(part)

    @property
    def on_disk(self) -> bool:
        """Whether the parts are too large for memory."""
        return self.nbytes > MEMORY_BYTES

    def __iter__(self) -> Iterator[Part]:
        yield from self._held
        yield from self._file or ()


class _File(Generic[Part]):
    """Parts in a temporary file, in any one of Spark's local directories."""

    def __init__(self) -> None:
        folder = secrets.choice(os.environ.get("SPARK_LOCAL_DIRS", "").split(",")) or None
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets: list[int] = []

    def append(self, part: Part) -> None:
        self._offsets.append(self._file.tell())
        pickle.dump(self._encoded(part), self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Part]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield self._decoded(pickle.load(self._file))

    def _encoded(self, part: Part) -> Any:
        return part

    def _decoded(self, stored: Any) -> Part:
        return cast(Part, stored)

    def __del__(self) -> None:
        self._file.close()


class _EncryptedFile(_File[Part]):
    """The same under AES-GCM, with a key that only this process's memory has."""

    def __init__(self) -> None:
        super().__init__()
        try:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError:
            raise SetupError(
                "spark.io.encryption.enabled is set, and a task must hold rows on its local disk. "
                "Install the package cryptography on the executors, so that it can encrypt them."
            ) from None
        self._cipher = AESGCM(AESGCM.generate_key(256))

    def _encoded(self, part: Part) -> Any:
        nonce = secrets.token_bytes(12)
        return nonce, self._cipher.encrypt(nonce, pickle.dumps(part, pickle.HIGHEST_PROTOCOL), None)

    def _decoded(self, stored: Any) -> Part:
        nonce, encrypted = stored
        return cast(Part, pickle.loads(self._cipher.decrypt(nonce, encrypted, None)))
