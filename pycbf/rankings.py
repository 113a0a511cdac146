"""Ranking items as SQL stores them: within a tenant, among the eligible ones, by rounded score and then key."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from pycbf.catalogue import Catalogue, rows_by_tenant
from pycbf.models.search import Index, Matches
from pycbf.progress import Advance, unwatched
from pycbf.vectors import Vectors

_BLOCK = 10_000


@dataclass(frozen=True)
class Rankings:
    """Rows of the catalogue and their scores in millionths, best first. A score of 0 is padding."""

    rows: NDArray[np.int32]
    scores: NDArray[np.int32]


@dataclass(frozen=True)
class Ranker:
    """Ranks `items`, which has a row for each of the catalogue's, by inner product."""

    catalogue: Catalogue
    items: Vectors
    _indexes: dict[str, list[Index]] = field(default_factory=dict)

    def rank(
        self,
        queries: Vectors,
        tenants: Sequence[str],
        size: int,
        hidden: csr_array | None = None,
        advance: Advance = unwatched,
        parts: int = 1,
    ) -> Rankings:
        """Each query's best items in its tenant, without those that `hidden`, queries by items, marks.

        `parts` is how many calls like this one there are in all.
        """
        rankings = Rankings(np.zeros((len(queries), size), np.int32), np.zeros((len(queries), size), np.int32))
        for tenant, asking in rows_by_tenant(tenants).items():
            if (members := self.catalogue.tenant_rows.get(tenant)) is None:
                continue
            asked = _part(queries, asking)
            unwanted = None if hidden is None else hidden[asking][:, members]
            listed, *dormant = self._index(tenant)
            found = [listed.best_matches(asked, size, hidden=unwanted, parts=parts, advance=advance)]
            # Ineligible items may fill up to half of a list, so that one which is back in stock is found at once.
            found += [index.best_matches(asked, size // 2, hidden=unwanted, parts=parts) for index in dormant]
            _merge(found, members, rankings, asking)
        return rankings

    def rank_for_items(self, queries: Vectors, size: int, advance: Advance) -> Rankings:
        """The same with a query for each item, which is left out of its own list."""
        itself = eye_array(len(self.catalogue), dtype=np.bool_, format="csr")
        return self.rank(queries, self.catalogue.tenants, size, itself, advance)

    def _index(self, tenant: str) -> list[Index]:
        """One for the tenant's listed items, and one for its dormant items if it has any."""
        if tenant not in self._indexes:
            members = self.catalogue.tenant_rows[tenant]
            items, dormant = _part(self.items, members), self.catalogue.dormant[members]
            self._indexes[tenant] = [Index(items, self.catalogue.listed[members])]
            if dormant.any():
                self._indexes[tenant].append(Index(items, dormant))
        return self._indexes[tenant]


def _part(vectors: Vectors, rows: NDArray[Any]) -> Vectors:
    return vectors if len(rows) == len(vectors) else vectors[rows]


def _merge(found: list[Matches], members: NDArray[Any], rankings: Rankings, asking: NDArray[Any]) -> None:
    for first in range(0, len(asking), _BLOCK):
        block = slice(first, first + _BLOCK)
        items = np.hstack([matches.rows[block] for matches in found])
        scores = np.hstack([matches.scores[block] for matches in found]).astype(np.float64)
        millionths = np.rint(scores * 1e6).astype(np.int64)
        millionths[millionths.max(axis=1) >= 2**31] = 0  # cannot be stored, so calls will search instead
        keys = np.sort((-millionths << 32) + np.maximum(items, 0), axis=1)[:, : rankings.rows.shape[1]]
        rankings.rows[asking[block]] = members[keys & 0xFFFFFFFF]
        rankings.scores[asking[block]] = -(keys >> 32)
