"""How good lists are. A list is a row of k item rows, padded with -1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

from pycbf.histories import Histories
from pycbf.models.scoring import likers
from pycbf.vectors import Vectors

Lists = NDArray[np.int32]
PerUser = NDArray[np.float64]

METRICS = ("ndcg", "recall", "precision", "map", "coverage", "diversity", "novelty")
_UPPER_TAIL = 0.975


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, values: PerUser) -> Self:
        """Student's interval for the mean over users."""
        mean = float(values.mean())
        margin = float(stdtrit(len(values) - 1, _UPPER_TAIL) * values.std(ddof=1) / np.sqrt(len(values)))
        return cls(mean, mean - margin, mean + margin)


def hits(lists: Lists, relevant: csr_array) -> NDArray[np.bool_]:
    """Whether each place holds an item that is relevant to its user."""
    users, items = relevant.nonzero()
    width = np.int64(relevant.shape[1])
    return (lists >= 0) & np.isin(np.arange(len(lists))[:, None] * width + lists, users * width + items)


def ideal_gains(relevant: csr_array, k: int) -> PerUser:
    """Each user's discounted gain from the best possible list."""
    gains: PerUser = np.cumsum(_discounts(k))[np.minimum(np.diff(relevant.indptr), k) - 1]
    return gains


def accuracy(lists: Lists, relevant: csr_array) -> dict[str, PerUser]:
    """Each user's NDCG, recall, precision and average precision. Every user needs a relevant item."""
    found, wanted, k = hits(lists, relevant), np.diff(relevant.indptr), lists.shape[1]
    precisions = found.cumsum(axis=1) / np.arange(1, k + 1)
    return {
        "ndcg": found @ _discounts(k) / ideal_gains(relevant, k),
        "recall": found.sum(axis=1) / wanted,
        "precision": precisions[:, -1],
        "map": (precisions * found).sum(axis=1) / wanted,
    }


def coverage(lists: Lists, candidates: int) -> Estimate:
    """The share of the candidates that are listed. Items listed once are those that chance could drop."""
    listings = np.bincount(lists[lists >= 0])
    share = int(np.count_nonzero(listings)) / candidates
    margin = float(ndtri(_UPPER_TAIL) * np.sqrt(np.count_nonzero(listings == 1))) / candidates
    return Estimate(share, max(share - margin, 0), min(share + margin, 1))


def diversity(lists: Lists, vectors: Vectors) -> PerUser:
    """One minus the mean cosine between two items of a list."""
    listed = _listed(lists, len(vectors))
    sizes = np.diff(listed.indptr)
    cosines = vectors.summed(listed).norms() ** 2 - listed @ vectors.norms() ** 2
    spread: PerUser = np.where(sizes > 1, 1 - cosines / np.maximum(sizes * (sizes - 1), 1), 0)
    return spread


def novelty(lists: Lists, train: Histories) -> PerUser:
    """The mean surprise, in bits, of learning that a training user likes a listed item."""
    surprise = -np.log2((likers(train) + 1) / (len(np.unique(train.users)) + 1))
    listed = _listed(lists, train.shape[1])
    mean: PerUser = listed @ surprise / np.maximum(np.diff(listed.indptr), 1)
    return mean


def _discounts(k: int) -> NDArray[np.float64]:
    return np.asarray(1 / np.log2(np.arange(k) + 2.0))


def _listed(lists: Lists, items: int) -> csr_array:
    users, places = np.nonzero(lists >= 0)
    return csr_array((np.ones(len(users)), (users, lists[users, places])), shape=(len(lists), items))
