"""Rows of vectors with a sparse and a dense part, as items and profiles both have."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

MAX_NONZEROS = 16_000  # the most that a pgvector sparsevec holds, and the widest vector


@dataclass(frozen=True)
class Vectors:
    """The inner product of two rows is that of their sparse parts plus that of their dense parts.

    Both parts are float32 with the same number of rows; either may have no columns.
    """

    sparse: csr_array
    dense: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(self.sparse[rows], self.dense[rows])

    def filled(self) -> NDArray[np.bool_]:
        """Which rows are not empty, given that no zero is stored."""
        return np.asarray((np.diff(self.sparse.indptr) > 0) | self.dense.any(axis=1))

    def norms(self) -> NDArray[np.float64]:
        """The length of each row."""
        squares = self.sparse.power(2).sum(axis=1, dtype=np.float64)
        squares += np.einsum("ij,ij->i", self.dense, self.dense, dtype=np.float64)
        return np.asarray(np.sqrt(squares), np.float64)

    def scaled(self, factors: NDArray[np.floating[Any]]) -> Self:
        """Multiply each row by its factor."""
        factors = factors.astype(np.float32)
        sparse = self.sparse.copy()
        sparse.data *= np.repeat(factors, np.diff(sparse.indptr))
        sparse.eliminate_zeros()  # pgvector's binary format rejects stored zeros
        return type(self)(sparse, self.dense * factors[:, None])

    def unit(self) -> Self:
        """Scale each row to length 1; empty rows stay empty."""
        norms = self.norms()
        return self.scaled(np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0))

    def summed(self, weights: csr_array) -> Self:
        """One weighted sum of these rows for each row of `weights`."""
        weights = weights.astype(np.float32)
        return type(self)(weights @ self.sparse, weights @ self.dense)

    def storable(self) -> Self:
        """Keep the heaviest terms of each row that has more than pgvector holds, in column order."""
        sparse = self.sparse.sorted_indices()
        for row in np.flatnonzero(np.diff(sparse.indptr) > MAX_NONZEROS):
            values = sparse.data[sparse.indptr[row] : sparse.indptr[row + 1]]
            values[np.argsort(-np.abs(values), kind="stable")[MAX_NONZEROS:]] = 0
        sparse.eliminate_zeros()
        return type(self)(sparse, self.dense)


def stacked(parts: list[Vectors]) -> Vectors:
    """The rows of all parts."""
    return Vectors(vstack([p.sparse for p in parts], format="csr"), np.vstack([p.dense for p in parts]))


def joined(parts: list[Vectors]) -> Vectors:
    """The columns of all parts."""
    return Vectors(hstack([p.sparse for p in parts], format="csr"), np.hstack([p.dense for p in parts]))


def sparse_only(rows: csr_array) -> Vectors:
    return Vectors(rows, np.zeros((rows.shape[0], 0), np.float32))


def dense_only(rows: NDArray[np.float32]) -> Vectors:
    return Vectors(csr_array((len(rows), 0), dtype=np.float32), rows)
