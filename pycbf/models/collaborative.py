"""What interactions alone say about items: links between them, their factors and their popularity."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from pycbf.histories import Histories
from pycbf.models.algebra import Matrix, every_entry, heaviest, inverse, largest_products
from pycbf.models.options import LinkShares, StrategyOptions

MAX_LINKS = 200  # for each candidate
_KIND_LINKS = 100  # for each candidate and kind of link
_HEAD_ITEMS = 3000  # regression links need a dense solve, so only the most used items get them
_LONGEST_HISTORY = 1000  # pairing a user's items costs the square of their number
_SEQUENCE_REACH = 10


@dataclass(frozen=True)
class Collaboration:
    """Matrices of links have a row for each candidate and a column for each item of a history."""

    users: NDArray[np.float32]  # how many users each item has
    links: dict[str, csr_array]  # by kind
    history_factors: Matrix
    factors: Matrix
    prior: NDArray[np.float32]

    @classmethod
    def learn(cls, histories: Histories, options: StrategyOptions) -> Self:
        liked = (histories.weights > 0).astype(np.float32)
        strengths = np.where(histories.weights == 0, np.float32(max(options.seen_weight, 0)), liked)
        likes, used = histories.matrix(liked), histories.matrix(strengths)
        users = np.bincount(used.indices, minlength=used.shape[1]).astype(np.float32)
        links = {
            "regression": regression_links(used, likes, options.link_regularization),
            "walk": walk_links(used, users),
            "sequence": sequence_links(histories.where(strengths > 0), users),
        }
        prior = np.log1p(likes.sum(axis=0))
        return cls(users, links, *svd_factors(used, users, options.factors), prior / prior.max(initial=0.5))

    def mixed_links(self, shares: LinkShares) -> csr_array:
        mixed = sum(np.float32(share) * self.links[kind] for kind, share in shares)
        return heaviest(mixed, MAX_LINKS).sorted_indices()


def regression_links(used: csr_array, likes: csr_array, regularization: float) -> csr_array:
    """Regress the likes of each item on the use of all others, in closed form as EASE does."""
    items = used.shape[1]
    counts = np.bincount(used.indices, minlength=items)
    head = np.argsort(-counts, kind="stable")[: min(_HEAD_ITEMS, np.count_nonzero(counts))].astype(np.int32)
    if not len(head):
        return csr_array((items, items), dtype=np.float32)
    inputs = used[:, head]
    gram = (inputs.T @ inputs).toarray()
    # The share that grows with an item's own use acts as dropout, and keeps best sellers from dominating.
    precision = inverse(gram, regularization * gram.diagonal().mean() + 0.3 * gram.diagonal())
    weights = likes[:, head].T @ inputs
    weights = (weights.toarray() if weights.nnz > gram.size / 30 else weights) @ precision
    weights -= (weights.diagonal() / precision.diagonal())[:, None] * precision
    np.fill_diagonal(weights, 0)
    kept = heaviest(every_entry(weights), _KIND_LINKS).tocoo()
    return csr_array((kept.data, (head[kept.row], head[kept.col])), shape=(items, items))


def walk_links(used: csr_array, users: NDArray[np.float32]) -> csr_array:
    """Steps from an item through its users to their other items, damped by degree as in RP3beta."""
    lengths = np.diff(used.indptr)
    chances = np.repeat(_LONGEST_HISTORY / np.maximum(lengths, 1), lengths)
    used = used.copy()
    used.data *= np.random.default_rng(0).random(used.nnz) < chances
    used.eliminate_zeros()
    arrivals = (_damping(users, 0.3) @ used.T @ _damping(used.sum(axis=1), 0.7)).tocsr()
    steps = largest_products(arrivals, used @ _damping(users, 0.6), _KIND_LINKS + 1, cpu_count())
    return csr_array(steps - diags_array(steps.diagonal()))


def sequence_links(histories: Histories, users: NDArray[np.float32]) -> csr_array:
    """How often an item was liked within a few interactions of another, damped by their use."""
    near = csr_array((len(users), len(users)), dtype=np.float32)
    if histories.times is None:
        return near
    timed = np.flatnonzero(np.isfinite(histories.times))
    timed = np.random.default_rng(0).permutation(timed)  # so that equal times imply no order
    order = timed[np.lexsort((histories.times[timed], histories.users[timed]))]
    # Blocks of candidates bound the memory that the uncut counts take.
    blocks = 1 + len(order) // 500_000
    for block in range(blocks):
        places = np.flatnonzero((histories.weights[order] > 0) & (histories.items[order] % blocks == block))
        others = (places[:, None] + np.r_[-_SEQUENCE_REACH:0, 1 : _SEQUENCE_REACH + 1]).ravel()
        inside = (others >= 0) & (others < len(order))
        liked, other = order[np.repeat(places, 2 * _SEQUENCE_REACH)[inside]], order[others[inside]]
        same = histories.users[liked] == histories.users[other]
        pairs = (histories.items[liked[same]], histories.items[other[same]])
        counts = csr_array((np.full(same.sum(), 0.1, np.float32), pairs), shape=near.shape)
        near += heaviest(_damping(users, 0.3) @ counts @ _damping(users, 0.6), _KIND_LINKS)
    return near


def svd_factors(used: csr_array, users: NDArray[np.float32], count: int) -> tuple[Matrix, Matrix]:
    """Factors for items in a history and for candidates, from the SVD of the damped interactions."""
    from sklearn.utils.extmath import randomized_svd  # takes a second, which jobs that train nothing are spared

    count = max(1, min(count, int(np.count_nonzero(users)), used.shape[0]))
    if not used.nnz:
        return np.zeros((len(users), 1), np.float32), np.zeros((len(users), 1), np.float32)
    damped = _damping(used.sum(axis=1), 0.5) @ used @ _damping(users, 0.25)
    _, values, directions = randomized_svd(damped, count, n_iter=3, random_state=0)
    factors = directions.T * (values / values[0]) ** 0.25  # the weaker directions are the noisier
    factors[users == 0] = 0
    return _damping(users, 0.25) @ factors, _damping(users, -0.25) @ factors


def _damping(degrees: NDArray[Any], power: float) -> csr_array:
    return diags_array(np.maximum(degrees, 1).astype(np.float32) ** -power, format="csr")
