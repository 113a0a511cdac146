"""The order in which items are stored. A call scores similar items, so it reads fewer pages if they lie together."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

_EDGES = 10


def nearby_order(neighbours: NDArray[np.int32], similarities: NDArray[np.int32]) -> NDArray[np.intp]:
    """The rows, sorted by a tree of clusters: at each level, every cluster joins the one that it is closest to."""
    count = len(neighbours)
    rows, columns = np.nonzero(similarities[:, :_EDGES])
    ends = rows.astype(np.int32), neighbours[rows, columns]
    graph = csr_array((similarities[rows, columns].astype(np.float32), ends), (count, count))
    graph += graph.T
    labels, sizes = np.arange(count), np.ones(count)
    levels = [labels]
    while graph.nnz:
        # Dividing by size keeps a few large clusters from taking in all the others.
        closeness = csr_array(graph @ diags_array(1 / sizes))
        linked = np.flatnonzero(np.diff(closeness.indptr))
        best = np.repeat(
            np.maximum.reduceat(closeness.data, closeness.indptr[linked]), np.diff(closeness.indptr)[linked]
        )
        closeness.data = (closeness.data == best).astype(np.float32)
        closeness.eliminate_zeros()
        clusters, joined = connected_components(closeness, directed=False)
        merge = csr_array((np.ones(len(joined), np.float32), (np.arange(len(joined)), joined)), (len(joined), clusters))
        graph = csr_array(merge.T @ graph @ merge)
        graph -= diags_array(graph.diagonal())
        graph.eliminate_zeros()
        labels, sizes = joined[labels], sizes @ merge
        levels.append(labels)
    return np.lexsort(levels)
