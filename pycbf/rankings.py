"""The stored rankings: neighbours, shortlists and hubs, within each tenant and among the eligible items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.catalogue import Catalogue, Users, rows_by_tenant
from pycbf.models.search import Matches, best_matches, neighbours
from pycbf.progress import Advance
from pycbf.vectors import Vectors

_HUBS = 50
_CANCELLED = 1e-4  # the length of a mean below which its likes and dislikes count as cancelling, as in SQL
_BLOCK = 10_000


@dataclass(frozen=True)
class Rankings:
    """Slots and their scores in millionths, best first. A score of 0 is padding."""

    slots: NDArray[np.int32]
    scores: NDArray[np.int32]

    @classmethod
    def empty(cls, count: int, size: int) -> "Rankings":
        return cls(np.zeros((count, size), np.int32), np.zeros((count, size), np.int32))


@dataclass(frozen=True)
class Shortlists:
    rankings: Rankings
    means: Vectors  # empty for a user with nothing to go on
    scales: NDArray[np.float64]  # the weighted sum is the mean times this
    summed: NDArray[np.int64]  # how many items are in it


def rank_neighbours(catalogue: Catalogue, vectors: Vectors, size: int, advance: Advance) -> Rankings:
    rankings = Rankings.empty(len(catalogue), size)
    for rows in catalogue.tenant_rows.values():
        _fill(rankings, rows, partial(neighbours, _part(vectors, rows)), catalogue, rows, advance)
    return rankings


def rank(
    catalogue: Catalogue,
    vectors: Vectors,
    queries: Vectors,
    tenants: Sequence[str],
    size: int,
    hidden: csr_array | None = None,
    advance: Advance = lambda done: None,
) -> Rankings:
    """Each query's best items in its tenant."""
    rankings = Rankings.empty(len(queries), size)
    for tenant, asking in rows_by_tenant(tenants).items():
        if (rows := catalogue.tenant_rows.get(tenant)) is not None:
            unwanted = None if hidden is None else hidden[asking][:, rows]
            search = partial(best_matches, _part(queries, asking), _part(vectors, rows), hidden=unwanted)
            _fill(rankings, asking, search, catalogue, rows, advance)
    return rankings


def rank_shortlists(
    catalogue: Catalogue, vectors: Vectors, users: Users, size: int, advance: Advance
) -> Shortlists:
    histories = users.histories
    weights = histories.matrix(histories.weights.astype(np.float64) * (vectors.norms() > 0)[histories.items])
    scales, summed = abs(weights).sum(axis=1), np.diff(weights.indptr)
    has_likes = (weights > 0).sum(axis=1) > 0
    weights.data /= np.repeat(scales, summed)
    means = vectors.summed(weights).storable()
    means = means.scaled((has_likes & (means.norms() > _CANCELLED)).astype(np.float32))
    tenants = [snapshot.tenant for snapshot in users.snapshots]
    rankings = rank(
        catalogue, vectors, means.unit(), tenants, size, histories.matrix(histories.hides), advance
    )
    return Shortlists(rankings, means, scales, summed)


def rank_hubs(catalogue: Catalogue, vectors: Vectors) -> dict[str, list[int]]:
    """The slots of the items nearest to each tenant's average item."""
    members = list(catalogue.tenant_rows.values())
    offsets = np.cumsum([0, *map(len, members)])
    whole = csr_array(
        (np.ones(len(catalogue)), np.concatenate(members), offsets), (len(members), len(catalogue))
    )
    found = rank(catalogue, vectors, vectors.summed(whole).unit(), list(catalogue.tenant_rows), _HUBS)
    return {
        tenant: slots[scores > 0].tolist()
        for tenant, slots, scores in zip(catalogue.tenant_rows, found.slots, found.scores, strict=True)
    }


def _part(vectors: Vectors, rows: NDArray[Any]) -> Vectors:
    return vectors if len(rows) == len(vectors) else vectors[rows]


def _fill(
    rankings: Rankings,
    asking: NDArray[Any],
    search: Callable[..., Matches],
    catalogue: Catalogue,
    rows: NDArray[Any],
    advance: Advance,
) -> None:
    """Search among `rows` of the catalogue, and put the results in SQL's order: by rounded score, then key."""
    size = rankings.slots.shape[1]
    found = [search(size, allowed=catalogue.listed[rows], advance=advance)]
    if catalogue.dormant[rows].any():
        # The best few ineligible items stay in, so one that is back in stock is found at once.
        found.append(search(size // 10, allowed=catalogue.dormant[rows]))
    slots = catalogue.slots[rows]
    for first in range(0, len(asking), _BLOCK):
        block = slice(first, first + _BLOCK)
        items = np.hstack([matches.rows[block] for matches in found])
        scores = np.hstack([matches.scores[block] for matches in found]).astype(np.float64)
        millionths = np.rint(scores * 1e6).astype(np.int64)
        keys = np.sort((-millionths << 32) + np.maximum(items, 0), axis=1)[:, :size]
        rankings.slots[asking[block]] = slots[keys & 0xFFFFFFFF]
        rankings.scores[asking[block]] = -(keys >> 32)
