"""Blocks that wait on disk, so that a job's memory does not grow with the number of users."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

from pycbf.errors import CbfError

Block = TypeVar("Block")


@dataclass(frozen=True)
class Spool(Generic[Block]):
    """Can be read any number of times."""

    _file: IO[bytes]
    _offsets: list[int]

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Block]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)


@contextmanager
def spooled(blocks: Iterable[Block]) -> Iterator[Spool[Block]]:
    """The file has no name, so no other user can open it and no crash leaves it behind."""
    with tempfile.TemporaryFile() as file:
        offsets = []
        for block in blocks:
            offsets.append(file.tell())
            try:
                pickle.dump(block, file, 5)
                file.flush()
            except OSError as error:
                raise CbfError(
                    f"could not write a temporary file in {tempfile.gettempdir()}: {error.strerror}",
                    "Make room there, or set TMPDIR to another folder.",
                ) from None
            del block  # or it stays in memory while the next is made
        yield Spool(file, offsets)
