"""Ridge regression from items' features onto many targets at once: users' likes, or items' factors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from pycbf.models.algebra import Matrix, every_entry, heaviest, inverse
from pycbf.vectors import Vectors

MAX_COEFFICIENTS = 1000  # sparse ones, for each user
_HEAD_FEATURES = 2000
_MAP_FEATURES = 20_000
_MAP_PENALTY = 2.0
_MAP_STEPS = 25


@dataclass(frozen=True)
class Ridge:
    """The inverse of V'V + penalty: whole for the commonest and the dense features, diagonal for the rest.

    Rare features seldom meet, so little is lost, and the cost does not grow with the vocabulary.
    """

    items: Vectors
    head: NDArray[np.int32]  # the commonest sparse features
    precision: Matrix  # for the head, then the dense features
    tail: NDArray[np.float32]  # for every sparse feature; 0 in the head

    @classmethod
    def fit(cls, items: Vectors, penalty: float) -> Self:
        counts = np.bincount(items.sparse.indices, minlength=items.sparse.shape[1])
        common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _HEAD_FEATURES)].astype(np.int32)
        head = items.sparse[:, common]
        cross = head.T @ items.dense
        gram = np.block([[(head.T @ head).toarray(), cross], [cross.T, items.dense.T @ items.dense]])
        tail = (1 / (items.sparse.power(2).sum(axis=0) + penalty)).astype(np.float32)
        tail[common] = 0
        return cls(items, common, inverse(gram, penalty), tail)

    def solve(self, sums: Vectors) -> Vectors:
        """The coefficients for targets y, given the rows of y'V."""
        head = self.head
        solved = np.hstack([sums.sparse[:, head].toarray(), sums.dense]) @ self.precision
        rest = sums.sparse.copy()
        rest.data *= self.tail[rest.indices]
        kept = heaviest(hstack([every_entry(solved[:, : len(head)]), rest], format="csr"), MAX_COEFFICIENTS)
        features = np.append(head, np.arange(rest.shape[1], dtype=np.int32))[kept.indices]
        coefficients = csr_array((kept.data, features, kept.indptr), shape=rest.shape)
        return Vectors(coefficients.sorted_indices(), solved[:, len(head) :].copy())

    def rate(self) -> float:
        """How far one more like moves the coefficients along its item's vector, for a typical item."""
        sample = self.items[:: 1 + len(self.items) // 200]
        solved = self.solve(sample)
        moves = (solved.sparse * sample.sparse).sum() + (solved.dense * sample.dense).sum()
        return float(moves / len(sample)) if moves > 0 else 1.0


@dataclass(frozen=True)
class ContentMap:
    """Predicts what an item would have learned from interactions, from its vector alone.

    It reads both the features' weights and their bare presence: a unit vector hides how fully an item is
    described, and that says much about its audience.
    """

    features: NDArray[np.int32]  # the sparse features that count
    sparse: Matrix  # a row for the weight of each of `features`, then one for the presence of each
    dense: Matrix  # a row for each dense dimension
    offset: NDArray[np.float32]

    @classmethod
    def fit(cls, items: Vectors, targets: Matrix) -> Self:
        """`targets` has each item's factors, then its prior."""
        counts = np.bincount(items.sparse.indices, minlength=items.sparse.shape[1])
        shared = min(np.count_nonzero(counts > 1), _MAP_FEATURES)
        features = np.argsort(-counts, kind="stable")[:shared].astype(np.int32)
        inputs = _weights_and_presence(items, features)
        # Presence is scaled to count as much as the weights.
        presence = np.sqrt(items.sparse.power(2).sum() / max(inputs.nnz // 2, 1))
        scales = np.repeat(np.array([1, presence], np.float32), len(features))
        inputs.data *= scales[inputs.indices]
        mean = targets.sum(axis=0) / max(len(targets), 1)
        shares = _dual_ridge(Vectors(inputs, items.dense), targets - mean)
        return cls(features, inputs.T @ shares * scales[:, None], items.dense.T @ shares, mean)

    def apply(self, vectors: Vectors) -> tuple[Matrix, Matrix, NDArray[np.float32]]:
        """The items' history factors, factors and prior."""
        values = _weights_and_presence(vectors, self.features) @ self.sparse
        values += vectors.dense @ self.dense + self.offset
        values[vectors.norms() == 0] = 0
        # An item without users is not damped in either role, so one set of factors serves both.
        return values[:, :-1], values[:, :-1], np.clip(values[:, -1], 0, 1)


def _weights_and_presence(vectors: Vectors, features: NDArray[np.int32]) -> csr_array:
    weights = vectors.sparse[:, features]
    return hstack([weights, weights != 0], format="csr", dtype=np.float32)


def _dual_ridge(rows: Vectors, targets: Matrix) -> Matrix:
    """Solve (rows rows' + _MAP_PENALTY) x = targets by conjugate gradients, all columns at once."""
    solution, residual, direction = np.zeros_like(targets), targets.copy(), targets
    error, tiny = (residual**2).sum(axis=0), np.float32(1e-20)
    for _ in range(_MAP_STEPS):
        image = rows.sparse @ (rows.sparse.T @ direction) + rows.dense @ (rows.dense.T @ direction)
        image += _MAP_PENALTY * direction
        step = error / ((direction * image).sum(axis=0) + tiny)
        solution += step * direction
        residual -= step * image
        error, before = (residual**2).sum(axis=0), error
        direction = residual + error / (before + tiny) * direction
    return solution
