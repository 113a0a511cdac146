"""Exact search by plain matrix products, for jobs that are over before compiled code would have loaded."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.models.search.matches import Matches, gather
from pycbf.progress import Advance
from pycbf.vectors import Vectors

CELLS = 4_000_000  # the most scores that a thread holds at a time


def seconds(queries: int, items: Vectors) -> float:
    """Roughly the processor time that `search` takes."""
    return float(queries * (10 * len(items) + 0.3 * items.sparse.nnz + 0.03 * items.dense.size) * 1e-9)


def search(
    queries: Vectors, items: Vectors, k: int, allowed: NDArray[np.bool_], hidden: csr_array, advance: Advance
) -> Matches:
    """Score every item for every query."""

    def search_block(block: NDArray[np.int32]) -> Matches:
        asked = queries[block]
        features = np.unique(asked.sparse.indices)
        scores = asked.dense @ items.dense.T
        scores += (items.sparse[:, features] @ asked.sparse[:, features].T.toarray(order="C")).T
        scores *= allowed
        scores[hidden[block].nonzero()] = 0
        return _best(scores, k)

    size = int(np.clip(CELLS // max(1, len(items)), 1, 64))
    everyone = np.arange(len(queries), dtype=np.int32)
    return gather(search_block, everyone, size, Matches.none(len(queries), k), advance)


def _best(scores: NDArray[np.float32], k: int) -> Matches:
    found = Matches.none(len(scores), k)
    for query, row in enumerate(scores):
        floor = np.partition(row, -k)[-k] if len(row) > k else 0
        best = np.flatnonzero(row >= floor if floor > 0 else row > 0).astype(np.int32)
        best = best[np.argsort(-row[best], kind="stable")[:k]]
        found[query, : len(best)] = Matches(best, row[best])
    return found
