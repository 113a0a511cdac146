"""The choice between the ways to search, by the size of the job."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.models.search import product
from pycbf.models.search.matches import Matches
from pycbf.progress import Advance, unwatched
from pycbf.vectors import Vectors

if TYPE_CHECKING:
    from pycbf.models.search.checked import Walker
    from pycbf.models.search.scan import Catalogue

SMALL_JOB_SECONDS = 3
QUERIES_FOR_A_GRAPH = 30_000  # scanning for this many takes about as long as linking the items


class Index:
    """The items that are `allowed`, for several searches that share what is prepared."""

    def __init__(self, items: Vectors, allowed: NDArray[np.bool_] | None = None) -> None:
        self._items = items
        self._allowed = np.ones(len(items), np.bool_) if allowed is None else np.array(allowed, np.bool_)
        self._most_queries = 0

    def best_matches(
        self, queries: Vectors, k: int, *, hidden: csr_array | None = None, parts: int = 1, advance: Advance = unwatched
    ) -> Matches:
        """Each query's k best items, but for those where `hidden`, queries by items, is not 0.

        A caller that passes its queries a part at a time says how many `parts` there are.
        """
        shape = (len(queries), len(self._items))
        hidden = csr_array(shape) if hidden is None else (hidden != 0).sorted_indices()
        self._check_shapes(queries, hidden)
        self._most_queries = max(self._most_queries, parts * len(queries))
        if k == 0:
            advance(len(queries))
            return Matches.none(len(queries), k)
        if product.seconds(self._most_queries, self._items) <= SMALL_JOB_SECONDS:
            return product.search(queries, self._items, k, self._allowed, hidden, advance)

        from pycbf.models.search import checked, scan  # numba takes a second to load

        asked = scan.Queries.of(queries, hidden)
        if self._most_queries >= QUERIES_FOR_A_GRAPH and checked.worth_walking(
            self._catalogue, asked, k, parts * len(queries)
        ):
            return self._walker.search(asked, k, advance)
        return self._catalogue.scan(asked, asked.rows, Matches.none(len(queries), k), advance)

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
    def _walker(self) -> "Walker":
        from pycbf.models.search.checked import Walker

        return Walker(self._catalogue)
