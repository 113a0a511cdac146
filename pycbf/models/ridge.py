"""Ridge regression from items' features onto any number of targets, with one solve for them all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from pycbf.models.algebra import Matrix, every_entry, heaviest, inverse
from pycbf.vectors import Vectors

MAX_COEFFICIENTS = 1000  # sparse ones, for each user
_HEAD_FEATURES = 2000
_MAPPED_FEATURES = 30_000


@dataclass(frozen=True)
class ContentMap:
    """Predicts, from its vector alone, what an item would have learned from interactions."""

    features: NDArray[np.int32]  # the sparse features that count
    sparse: Matrix  # a row for each of `features`
    dense: Matrix  # a row for each dense dimension
    offset: NDArray[np.float32]

    def apply(self, vectors: Vectors) -> tuple[Matrix, Matrix, NDArray[np.float32]]:
        """The items' history factors, factors and prior."""
        values = vectors.sparse[:, self.features] @ self.sparse + vectors.dense @ self.dense + self.offset
        values[vectors.norms() == 0] = 0
        # An item without users is not damped in either role, so one set of factors serves both.
        return values[:, :-1], values[:, :-1], np.clip(values[:, -1], 0, 1)


@dataclass(frozen=True)
class Ridge:
    """The inverse of V'V + penalty: whole for the commonest and the dense features, diagonal for the rest.

    Rare features seldom meet, so little is lost, and the cost does not grow with the vocabulary.
    """

    items: Vectors
    common: NDArray[np.int32]  # the sparse features that the items have, commonest first
    precision: Matrix  # for the head of `common`, then the dense features
    tail: NDArray[np.float32]  # for every sparse feature; 0 in the head

    @classmethod
    def fit(cls, items: Vectors, penalty: float) -> Self:
        counts = np.bincount(items.sparse.indices, minlength=items.sparse.shape[1])
        common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
        head = items.sparse[:, common[:_HEAD_FEATURES]]
        cross = head.T @ items.dense
        gram = np.block([[(head.T @ head).toarray(), cross], [cross.T, items.dense.T @ items.dense]])
        tail = (1 / (items.sparse.power(2).sum(axis=0) + penalty)).astype(np.float32)
        tail[common[:_HEAD_FEATURES]] = 0
        return cls(items, common, inverse(gram, penalty), tail)

    def solve(self, sums: Vectors) -> Vectors:
        """The coefficients for targets y, given the rows of y'V."""
        head = self.common[:_HEAD_FEATURES]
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

    def content_map(self, targets: Matrix) -> ContentMap:
        """Regress a row of targets for each item on the features."""
        features = self.common[:_MAPPED_FEATURES]
        items, head = self.items.sparse[:, features], min(len(features), _HEAD_FEATURES)
        mean = targets.sum(axis=0) / max(len(targets), 1)
        # The head is fitted first, and the tail to what is left, lest both explain the same thing.
        rest = targets - mean
        front = self.precision @ np.vstack([items[:, :head].T @ rest, self.items.dense.T @ rest])
        rest -= items[:, :head] @ front[:head] + self.items.dense @ front[head:]
        tail = self.tail[features[head:], None] * (items[:, head:].T @ rest)
        return ContentMap(features, np.vstack([front[:head], tail]), front[head:], mean)
