"""Matrix steps that the models share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array, csr_matrix
from sparse_dot_topn import sp_matmul_topn

from pycbf.vectors import Vectors

Matrix = NDArray[np.float32]

BLOCK_CELLS = 8_000_000  # the size of a dense block of work


def inverse(gram: Matrix, penalties: NDArray[Any] | float) -> Matrix:
    """The inverse of a Gram matrix with `penalties` added to its diagonal."""
    if not len(gram):
        return gram
    penalised = gram.astype(np.float32)
    # Without a floor that grows with the matrix, rounding in float32 could leave it indefinite.
    penalised[np.diag_indices(len(gram))] += np.maximum(penalties, 1e-4 * gram.diagonal())
    factor, failed = lapack.spotrf(penalised, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
    lower, _ = lapack.spotri(factor, lower=True, overwrite_c=True)
    whole: Matrix = np.ascontiguousarray(lower + np.tril(lower, -1).T)
    return whole


def every_entry(rows: Matrix) -> csr_array:
    """A dense matrix as a sparse one, without the cost of looking for zeros."""
    height, width = rows.shape
    columns = np.tile(np.arange(width, dtype=np.int32), height)
    return csr_array((rows.ravel(), columns, np.arange(height + 1, dtype=np.int32) * width), shape=rows.shape)


def heaviest(rows: csr_array, count: int) -> csr_array:
    """Keep the `count` entries of each row that are furthest from 0."""
    kept = rows.copy()
    for row in np.flatnonzero(np.diff(kept.indptr) > count):
        values = kept.data[kept.indptr[row] : kept.indptr[row + 1]]
        values[np.argpartition(np.abs(values), -count)[:-count]] = 0
    kept.eliminate_zeros()
    return kept


def largest_products(left: csr_array, right: csr_array, count: int, threads: int = 1) -> csr_array:
    """The `count` largest positive entries of each row of left @ right, without making the rest."""
    return csr_array(sp_matmul_topn(csr_matrix(left), csr_matrix(right), count, threshold=0, n_threads=threads))


def products(queries: Vectors, items: Vectors) -> Matrix:
    """The inner product of every query with every item."""
    scores: Matrix = queries.dense @ items.dense.T
    if not queries.sparse.nnz:
        return scores
    met = np.bincount(queries.sparse.indices, minlength=queries.sparse.shape[1])
    sample = items.sparse.indices[:: 1 + items.sparse.nnz // 100_000]
    if met[sample].sum() < len(queries) * len(sample) / 50:
        scores += (queries.sparse @ items.sparse.T).toarray()
        return scores
    # When queries meet many entries anyway, dense queries are quicker, a cache's worth at a time.
    left, right = queries.sparse[:, np.flatnonzero(met)], items.sparse[:, np.flatnonzero(met)]
    for start in range(0, len(queries), 64):
        scores[start : start + 64] += (right @ left[start : start + 64].toarray(order="F").T).T
    return scores


def blocks(rows: int, width: int) -> list[slice]:
    """Slices of the rows of a matrix that is too large to make at once. There is at least one."""
    size = max(1, BLOCK_CELLS // max(width, 1))
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]
