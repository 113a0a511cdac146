"""The choice between the ways to search, by the size of the job."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from pycbf.models.search import product
from pycbf.models.search.matches import Matches, unwatched
from pycbf.progress import Advance
from pycbf.vectors import Vectors

if TYPE_CHECKING:
    from pycbf.models.search.graph import Graph
    from pycbf.models.search.scan import Catalogue

SMALL_JOB_SECONDS = 3
QUERIES_FOR_A_GRAPH = 30_000  # scanning for this many takes about as long as linking the items


class Index:
    """The items that are `allowed`, for several searches that share what is prepared.

    A caller that passes its queries in parts gives their total as `expected_queries`.
    """

    def __init__(self, items: Vectors, allowed: NDArray[np.bool_] | None = None, expected_queries: int = 0) -> None:
        self._items = items
        self._allowed = np.ones(len(items), np.bool_) if allowed is None else np.array(allowed, np.bool_)
        self._expected_queries = expected_queries

    def best_matches(
        self, queries: Vectors, k: int, *, hidden: csr_array | None = None, advance: Advance = unwatched
    ) -> Matches:
        """Each query's k best items, but for those where `hidden`, queries by items, is not 0."""
        shape = (len(queries), len(self._items))
        hidden = csr_array(shape) if hidden is None else (hidden != 0).sorted_indices()
        self._check_shapes(queries, hidden)
        self._expected_queries = max(self._expected_queries, len(queries))
        if k == 0:
            advance(len(queries))
            return Matches.none(len(queries), k)
        if product.seconds(self._expected_queries, self._items) <= SMALL_JOB_SECONDS:
            return product.search(queries, self._items, k, self._allowed, hidden, advance)

        from pycbf.models.search import checked, scan  # numba takes a second to load

        asked = scan.Queries.of(queries, hidden)
        if self._expected_queries >= QUERIES_FOR_A_GRAPH and checked.worth_walking(self._catalogue, asked, k):
            return checked.search(self._graph, asked, k, advance)
        return self._catalogue.scan(asked, asked.rows, Matches.none(len(queries), k), advance)

    def neighbours(self, k: int, *, advance: Advance = unwatched) -> Matches:
        """The k best other items for every item, allowed or not."""
        itself = eye_array(len(self._items), format="csr")
        return self.best_matches(self._items, k, hidden=itself, advance=advance)

    def _check_shapes(self, queries: Vectors, hidden: csr_array) -> None:
        """The compiled loops would read past the end of an array."""
        items = self._items
        given = (queries.sparse.shape[1], queries.dense.shape[1], hidden.shape, self._allowed.shape)
        needed = (items.sparse.shape[1], items.dense.shape[1], (len(queries), len(items)), (len(items),))
        if given != needed:
            raise ValueError(f"the two widths, hidden and allowed must measure {needed}, not {given}")

    @cached_property
    def _catalogue(self) -> "Catalogue":
        from pycbf.models.search.scan import Catalogue

        return Catalogue(self._items, self._allowed)

    @cached_property
    def _graph(self) -> "Graph":
        from pycbf.models.search.graph import Graph

        return Graph(self._catalogue)


def best_matches(
    queries: Vectors,
    items: Vectors,
    k: int,
    *,
    allowed: NDArray[np.bool_] | None = None,
    hidden: csr_array | None = None,
    advance: Advance = unwatched,
) -> Matches:
    """`Index.best_matches`, for a single search."""
    return Index(items, allowed).best_matches(queries, k, hidden=hidden, advance=advance)


def neighbours(
    items: Vectors, k: int, *, allowed: NDArray[np.bool_] | None = None, advance: Advance = unwatched
) -> Matches:
    """`Index.neighbours`, for a single search."""
    return Index(items, allowed).neighbours(k, advance=advance)
