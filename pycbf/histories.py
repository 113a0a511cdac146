"""What users did with items, one entry for each pair, as the SQL function `history` weighs it."""

from collections.abc import Iterable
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
    # The options that `without` needs.
    half_life: float | None = None  # in seconds
    max_history: int | None = None

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def stacked(cls, blocks: Iterable[Self]) -> Self:
        """The users of one or more blocks, in order."""
        first, *others = blocks
        parts, users = [first], first.shape[0]
        for block in others:
            parts.append(replace(block, users=block.users + np.int32(users)))
            users += block.shape[0]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in first._columns()
        }
        return replace(first, shape=(users, first.shape[1]), **columns)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """The chosen pairs, with the same row numbers."""
        columns: dict[str, Any] = {name: value[keep] for name, value in self._columns().items()}
        return replace(self, **columns)

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def without(self, held_out: NDArray[np.bool_]) -> Self:
        """The other pairs, weighed as SQL would if those had never been, so that the weights give none away."""
        rest = self.where(~held_out)
        weights = rest.weights.astype(np.float64)
        if self.half_life is not None:
            gaps = np.nan_to_num(self._newest() - rest._newest())[rest.users]
            weights *= 2 ** np.minimum(gaps / self.half_life, 100)
        if self.max_history is not None and rest.times is not None:
            order = np.lexsort((rest.items, -rest.times, weights == 0, rest.users))
            places = np.arange(len(rest)) - np.searchsorted(rest.users, rest.users)
            weights[order[places >= self.max_history]] = 0
        return replace(rest, weights=weights.astype(np.float32))

    def _newest(self) -> NDArray[np.float64]:
        newest = np.full(self.shape[0], np.nan)
        if self.times is not None:
            np.fmax.at(newest, self.users, self.times)
        return newest

    def matrix(self, values: NDArray[Any]) -> csr_array:
        """Users by items, holding the non-zero ones of the pairs' `values`."""
        held = values != 0
        return csr_array((values[held], (self.users[held], self.items[held])), shape=self.shape)
