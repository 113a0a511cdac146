"""Exact answers by SciPy and NumPy, and the peers that run in process."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tests.benchmarks.peers_in_sql import EF_SEARCH, RECALL
from tests.benchmarks.timing import WARM_UP, timed


class Truth:
    """A question is a query vector and the items to leave out."""

    def __init__(self, work, vectors):
        pairs = work.likes.vstack(work.later)
        shape = (work.heavy + 1, len(vectors))
        self.likes = csr_array((np.ones(len(pairs), np.float32), (pairs["user_id"], pairs["item_id"])), shape)
        self.vectors = vectors
        self.buckets = work.items["bucket"].to_numpy()
        self.is_dense = bool(vectors.dense.shape[1])
        self.matrix = vectors.dense if self.is_dense else vectors.sparse

    def profiles(self, users=slice(None)):
        return self.vectors.summed(self.likes[users]).storable().unit()

    def of_user(self, user, passing=1000):
        hidden = np.append(self.likes[[user]].indices, np.flatnonzero(self.buckets >= passing))
        return self._array(self.profiles([user])), hidden

    def of_item(self, item):
        return self._array(self.vectors[item : item + 1]), np.array([item])

    def of_feature(self, feature):
        return np.eye(1, self.matrix.shape[1], feature, np.float32)[0], np.empty(0, int)

    def _array(self, row):
        return row.dense[0] if self.is_dense else row.sparse.toarray()[0]

    def best(self, question):
        """The top 10, which is also the SciPy or NumPy peer."""
        query, hidden = question
        scores = self.matrix @ query
        scores[hidden] = -np.inf
        top = np.argpartition(scores, -10)[-10:]
        return top[np.argsort(-scores[top])]

    def right_answers(self, questions):
        """For each, which items would be right: an item that ties with the tenth is."""
        answers = []
        for first in range(0, len(questions), 32):
            queries, hiddens = zip(*questions[first : first + 32], strict=True)
            for scores, hidden in zip((self.matrix @ np.column_stack(queries)).T.copy(), hiddens, strict=True):
                scores[hidden] = -np.inf
                answers.append(np.flatnonzero((scores >= np.partition(scores, -10)[-10] - 1e-6) & (scores > -np.inf)))
        return answers

    @cached_property
    def _faiss(self):
        import faiss

        index = faiss.IndexHNSWFlat(self.matrix.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
        index.add(self.matrix)
        return faiss, index

    def faiss_median(self, questions, answers):
        """Of FAISS's narrowest HNSW search with the same recall, or of its exact one if that is quicker."""
        faiss, index = self._faiss
        items = np.arange(len(self.matrix))
        asked = [(query[None], np.packbits(~np.isin(items, out), bitorder="little")) for query, out in questions]

        def timing(way, kind, count=None, **settings):
            def search(one):
                chosen = faiss.IDSelectorBitmap(len(one[1]), faiss.swig_ptr(one[1]))
                return way.search(one[0], 10, params=kind(sel=chosen, **settings))[1][0]

            return timed(search, asked[:count])

        exact = timing(index.storage, faiss.SearchParameters, 2 * WARM_UP).median
        for width in EF_SEARCH:
            found = timing(index, faiss.SearchParametersHNSW, efSearch=width)
            if recall(found.results, answers) >= RECALL:
                return min(exact, found.median)
        return exact


def recall(lists, answers):
    """The share of the right top 10 that is in the lists."""
    pairs = list(zip(lists, answers, strict=False))
    return float(sum(np.isin(found, right).sum() for found, right in pairs) / sum(min(10, len(r)) for _, r in pairs))
