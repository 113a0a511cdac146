"""The result of a search, and the gathering of results from all workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.progress import Advance, unwatched
from pycbf.workers import mapped


@dataclass(frozen=True)
class Matches:
    """For each query, the items that score above 0: best first, ties by lower row number."""

    rows: NDArray[np.int32]  # queries by k, padded with -1
    scores: NDArray[np.float32]  # inner products, padded with 0

    @classmethod
    def none(cls, queries: int, k: int) -> Self:
        """Nothing but padding."""
        return cls(np.full((queries, k), -1, np.int32), np.zeros((queries, k), np.float32))

    def __getitem__(self, where: Any) -> Self:
        return type(self)(self.rows[where], self.scores[where])

    def __setitem__(self, where: Any, other: Self) -> None:
        self.rows[where], self.scores[where] = other.rows, other.scores

    def matrix(self, items: int) -> csr_array:
        """The scores as queries by items."""
        held = self.rows >= 0
        starts = np.append(0, held.sum(axis=1).cumsum())
        starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)  # SciPy widens the rows to match
        return csr_array((self.scores[held], self.rows[held], starts), shape=(len(self.rows), items))

    def recall(self, exact: Self, depth: int) -> float:
        """The share of the `exact` matches that are here, in the first `depth` places of both."""
        ours, wanted = self.rows[:, :depth], exact.rows[:, :depth]
        missed = sum(np.isin(want[want >= 0], got, invert=True).sum() for got, want in zip(ours, wanted, strict=True))
        return float(1 - missed / max(1, (wanted >= 0).sum()))


def gather(
    search: Callable[[NDArray[np.int32]], Matches],
    queries: NDArray[np.int32],
    size: int,
    into: Matches,
    advance: Advance = unwatched,
) -> Matches:
    """Fill the `queries` rows of `into` by searching for `size` of them at a time."""
    tasks = split(queries, size)
    for task, found in zip(tasks, mapped(search, tasks), strict=True):
        into[task] = found
        advance(len(task))
    return into


def split(rows: NDArray[np.int32], size: int) -> list[NDArray[np.int32]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
