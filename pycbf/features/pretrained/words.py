"""The mean of a text's word vectors, from a word2vec, fastText or GloVe file."""

import gzip
from collections.abc import Iterator
from functools import cached_property
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pycbf.errors import CbfError
from pycbf.features.dense import Matrix
from pycbf.features.fields import Text
from pycbf.features.text import text_bag

MAX_WORDS = 500_000  # such files list the commonest words first


class WordVectors:
    def __init__(self, file: Path, digest: str) -> None:
        self.identity = f"WordVectors:{digest}"
        self._file = file

    def encode(self, contents: list[bytes]) -> Matrix:
        bag = text_bag(Text(stem=False), [content.decode() for content in contents])
        absent = np.zeros_like(next(iter(self._vectors.values())))
        rows = np.array([self._vectors.get(term, absent) for term in bag.terms], np.float32)
        sums: Matrix = bag.counts @ rows.reshape(-1, len(absent))  # the encoder scales every row anyway
        return sums

    @cached_property
    def _vectors(self) -> dict[str, Matrix]:
        """By lower-case word; of several spellings, the first."""
        vectors: dict[str, Matrix] = {}
        entries = _binary_entries if ".bin" in self._file.suffixes else _text_entries
        try:
            with gzip.open(self._file) if self._file.suffix == ".gz" else self._file.open("rb") as stream:
                for word, vector in islice(entries(stream), MAX_WORDS):
                    vectors.setdefault(word.decode(errors="replace").lower(), vector)
            if len({len(vector) for vector in vectors.values()}) != 1:
                raise ValueError
        except (ValueError, OSError, EOFError):
            # The cause would quote the file, which whoever wrote the options may not be allowed to read.
            raise CbfError(
                f"{self._file.name} is not a whole file of word vectors",
                "Give GloVe or fastText text (.txt, .vec) or binary word2vec (.bin), gzipped or not.",
            ) from None
        return vectors


def _text_entries(stream: BufferedIOBase) -> Iterator[tuple[bytes, Matrix]]:
    first = stream.readline().removeprefix(b"\xef\xbb\xbf")
    cells = first.split()
    has_header = len(cells) == 2 and cells[0].isdigit()
    width = int(cells[1]) if has_header else len(cells) - 1
    if width < 1:
        return
    for line in filter(bytes.strip, stream if has_header else chain([first], stream)):
        word, *numbers = line.rsplit(maxsplit=width)  # GloVe has words with spaces in them
        yield word, np.array(numbers, np.float32)


def _binary_entries(stream: BufferedIOBase) -> Iterator[tuple[bytes, Matrix]]:
    count, width = map(int, stream.readline(100).split())
    for _ in range(count):
        word = bytearray()
        while (byte := stream.read(1)) not in (b" ", b""):
            word += byte
        yield bytes(word.lstrip(b"\n")), np.frombuffer(stream.read(4 * width), "<f4", width)
