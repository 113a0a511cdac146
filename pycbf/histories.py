"""What users did with items, one entry for each pair, as the SQL function `history` weighs it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


@dataclass(frozen=True)
class Histories:
    """Parallel arrays, sorted by user. Users and items are row numbers."""

    shape: tuple[int, int]  # users, items
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    weights: NDArray[np.float32]  # above 0 for a like, below 0 for a dislike, else 0
    hides: NDArray[np.bool_]  # whether the pair keeps the item out of the user's results
    ratings: NDArray[np.float32] | None = None  # None without a rating column; NaN for an unrated pair
    times: NDArray[np.float64] | None = None  # Unix time of the pair's newest row; None without a time column

    def __len__(self) -> int:
        return len(self.users)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """The chosen pairs, with the same row numbers."""
        columns = {name: value[keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **columns)

    def matrix(self, values: NDArray[Any]) -> csr_array:
        """Users by items, holding the non-zero ones of the pairs' `values`."""
        held = values != 0
        return csr_array((values[held], (self.users[held], self.items[held])), shape=self.shape)
