"""Each item's nearest neighbours and each user's shortlist, by inner product."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from pycbf.models.search.matches import Matches
from pycbf.progress import Advance
from pycbf.vectors import Vectors

__all__ = ["Matches", "best_matches", "neighbours"]


def best_matches(
    queries: Vectors,
    items: Vectors,
    k: int,
    *,
    allowed: NDArray[np.bool_] | None = None,
    hidden: csr_array | None = None,
    advance: Advance = lambda done: None,
) -> Matches:
    """Each query's k best items among those that are `allowed` and not among its `hidden` entries."""
    found = Matches.none(len(queries), k)
    postings = items.sparse.T.tocsr()
    size = max(1, 4_000_000 // max(1, len(items)))
    for start in range(0, len(queries), size):
        block = queries[start : start + size]
        scores = (block.sparse @ postings).toarray() + block.dense @ items.dense.T
        if allowed is not None:
            scores[:, ~allowed] = 0
        if hidden is not None:
            scores[hidden[start : start + size].nonzero()] = 0
        for query, row in enumerate(scores, start):
            floor = np.partition(row, -k)[-k] if len(row) > k else 0
            best = np.flatnonzero((row >= floor) & (row > 0))
            best = best[np.argsort(-row[best], kind="stable")[:k]]
            found.rows[query, : len(best)] = best
            found.scores[query, : len(best)] = row[best]
        advance(len(block))
    return found


def neighbours(
    items: Vectors, k: int, *, allowed: NDArray[np.bool_] | None = None, advance: Advance = lambda done: None
) -> Matches:
    """Each item's k best other items among those that are `allowed`."""
    itself = eye_array(len(items), dtype=np.bool_, format="csr")
    return best_matches(items, items, k, allowed=allowed, hidden=itself, advance=advance)
