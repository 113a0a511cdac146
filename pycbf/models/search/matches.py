"""The result of a search, and the one order in which items are ranked."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Matches:
    """For each query, the items that score above 0: best first, ties by lower row number."""

    rows: NDArray[np.int32]  # queries by k, padded with -1
    scores: NDArray[np.float32]  # inner products, padded with 0

    @classmethod
    def none(cls, queries: int, k: int) -> Self:
        """Nothing but padding."""
        return cls(np.full((queries, k), -1, np.int32), np.zeros((queries, k), np.float32))
