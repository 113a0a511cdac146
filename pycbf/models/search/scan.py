"""Exact search by compiled code, a block of queries at a time."""

import threading
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg  # noqa: F401  numba calls SciPy's BLAS, whose threads can be limited only once it is loaded
from scipy.sparse import csr_array

from pycbf.models.search import kernels
from pycbf.models.search.kernels import Flags, Keys, Marks, Numbers, Parts, Rows
from pycbf.models.search.lanes import LANES
from pycbf.models.search.matches import Matches, gather, split
from pycbf.progress import Advance, unwatched
from pycbf.vectors import Vectors

TASK = 8 * LANES  # queries that a thread takes at a time
NO_LINKS = np.empty((0, 0), np.int32)

_thread = threading.local()


class Queries(NamedTuple):
    """What is searched for, and the items that each query must not match."""

    vectors: Parts
    hidden: Rows

    @classmethod
    def of(cls, vectors: Vectors, hidden: csr_array) -> Self:
        return cls(Parts.of(vectors), Rows.of(hidden))

    @property
    def rows(self) -> Numbers:
        return np.arange(len(self.vectors.dense), dtype=np.int32)


def blocks(rows: Numbers) -> list[Numbers]:
    """The rows, as many at a time as are scored together."""
    return split(rows, LANES)


class Catalogue:
    """The items, ready to be scanned."""

    def __init__(self, items: Vectors, allowed: Flags) -> None:
        self.items = items
        self.allowed = allowed
        self.parts = Parts.of(items)
        self.rows = np.flatnonzero(allowed).astype(np.int32)
        self.frequencies = kernels.column_counts(self.parts.sparse)

    @cached_property
    def _postings(self) -> csr_array:
        return self.items.sparse.astype(np.bool_).T.tocsr()

    def candidates(self, queries: Queries, block: Numbers) -> Numbers:
        """Rows that include every item that can score above 0 for the block."""
        features = kernels.columns_of(queries.vectors.sparse, block)
        if self.items.dense.size or self.frequencies[features].sum() > 2 * len(self.rows):
            return self.rows
        return np.asarray(self._postings[features].indices, np.int32)

    def score(
        self,
        queries: Queries,
        block: Numbers,
        seeds: Numbers,
        k: int,
        links: Numbers = NO_LINKS,
        effort: int = 0,
    ) -> tuple[Keys, int]:
        """`kernels.walk` over these items."""
        vectors, hidden = queries
        if getattr(_thread, "allowed", None) is not self.allowed:
            _thread.marks, _thread.allowed = Marks.of(self.allowed), self.allowed
        return kernels.walk(vectors, block, hidden, self.parts, _thread.marks, seeds, links, k, effort)

    def search(self, queries: Queries, k: int, task: Numbers) -> Matches:
        """The exact matches of some of the queries."""
        heaps = [self.score(queries, block, self.candidates(queries, block), k)[0] for block in blocks(task)]
        return kernels.ranked(np.vstack(heaps), k)

    def scan(self, queries: Queries, rows: Numbers, into: Matches, advance: Advance = unwatched) -> Matches:
        """Fill the `rows` of `into` with the exact matches."""
        return gather(partial(self.search, queries, into.rows.shape[1]), rows, TASK, into, advance)

    def sample(self, queries: Queries, rows: Numbers, k: int) -> Matches:
        """The exact matches of the `rows` alone."""
        places = np.arange(len(rows), dtype=np.int32)
        return gather(lambda task: self.search(queries, k, rows[task]), places, LANES, Matches.none(len(rows), k))
