"""A logistic regression for each user, many users at a time."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from pycbf.models.algebra import heaviest
from pycbf.models.ridge import MAX_COEFFICIENTS
from pycbf.vectors import Vectors

NEGATIVES = 50  # random items that stand for all those that a user did not choose
_STEPS = 25


def examples(weights: csr_array, items: int, random: np.random.Generator) -> csr_array:
    """Each user's weights, and random other items that weigh as much, below 0, as the user's likes."""
    users = weights.shape[0]
    drawn = (np.repeat(np.arange(users), NEGATIVES), random.integers(items, size=users * NEGATIVES))
    shares = np.repeat(weights.maximum(0).sum(axis=1) / NEGATIVES, NEGATIVES)
    negatives = csr_array((shares, drawn), shape=weights.shape)
    return (weights - negatives + negatives * (weights != 0)).astype(np.float32)


def logistic_coefficients(examples: csr_array, vectors: Vectors, penalty: float) -> Vectors:
    """Minimise, for each row y, the sum of |y| log(1 + exp(-sign(y) <theta, v>)) + penalty |theta|^2 / 2.

    At the optimum theta is a weighted sum of the examples' vectors, so accelerated gradient descent runs
    on those weights.
    """
    owners = np.repeat(np.arange(examples.shape[0]), np.diff(examples.indptr))
    rows = vectors[examples.indices]
    # A column for each user and feature keeps the users apart within one product.
    keys = np.repeat(owners, np.diff(rows.sparse.indptr)) * rows.sparse.shape[1] + rows.sparse.indices
    distinct, columns = np.unique(keys, return_inverse=True)
    design = csr_array((rows.sparse.data, columns, rows.sparse.indptr), shape=(len(rows), len(distinct)))

    def margins(shares: np.ndarray) -> np.ndarray:
        by_user = csr_array((shares, np.arange(len(rows)), examples.indptr), (examples.shape[0], len(rows)))
        dense = np.einsum("ij,ij->i", rows.dense, (by_user @ rows.dense)[owners])
        return np.asarray(design @ (design.T @ shares) + dense)

    signs = np.sign(examples.data)
    curvature = penalty + abs(examples).sum(axis=1)[owners] / 4
    momentum = (np.sqrt(curvature) - penalty**0.5) / (np.sqrt(curvature) + penalty**0.5)
    shares = ahead = np.zeros(len(rows), np.float32)
    for _ in range(_STEPS):
        gradient = penalty * ahead - examples.data * expit(-signs * margins(ahead))
        shares, before = ahead - gradient / curvature, shares
        ahead = shares + momentum * (shares - before)
    solved = vectors.summed(csr_array((shares, examples.indices, examples.indptr), examples.shape))
    return Vectors(heaviest(solved.sparse, MAX_COEFFICIENTS).sorted_indices(), solved.dense)
