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
    half_life: float | None = None  # in seconds, if `where` is to fade weights from each user's newest pair left

    def __len__(self) -> int:
        return len(self.users)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """The chosen pairs, with the same row numbers."""
        columns: dict[str, Any] = {
            name: value[keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        chosen = replace(self, **columns)
        if self.half_life is None:
            return chosen
        # Otherwise the weights would tell how much later the pairs that are gone came.
        gap = np.nan_to_num(self._newest() - chosen._newest())[chosen.users] / self.half_life
        return replace(chosen, weights=(chosen.weights * 2 ** np.minimum(gap, 100)).astype(np.float32))

    def _newest(self) -> NDArray[np.float64]:
        newest = np.full(self.shape[0], np.nan)
        if self.times is not None:
            np.fmax.at(newest, self.users, self.times)
        return newest

    def matrix(self, values: NDArray[Any]) -> csr_array:
        """Users by items, holding the non-zero ones of the pairs' `values`."""
        held = values != 0
        return csr_array((values[held], (self.users[held], self.items[held])), shape=self.shape)
