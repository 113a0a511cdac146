"""Approximate search: from a few likely items, follow the links between similar ones."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array, eye_array

from pycbf.models.search import kernels
from pycbf.models.search.kernels import Numbers, Rows
from pycbf.models.search.lanes import LANES
from pycbf.models.search.matches import Matches, gather
from pycbf.models.search.scan import NO_LINKS, TASK, Catalogue, Queries, blocks

LINKS = 32
ROUNDS = (0, 8, 8, 8, 16, 24)  # the effort of each round that improves the links
GOOD_LINKS = 0.93  # the share of the true 10 nearest at which the rounds stop
FEATURES = 16  # an item is listed under this many of its features
LANDMARKS = 6  # and under this many landmarks
POSTINGS_PER_EFFORT = 50


class Graph:
    """Links between items, and two ways in: the items that share a query's rare features, or its landmarks.

    Landmarks are the nearest few of a random sample of the items. They give the first links, and dense
    vectors have no other way in.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        random, items, rows = np.random.default_rng(0), catalogue.items, catalogue.rows
        chosen = np.unique(random.choice(rows, 4 * int(np.sqrt(len(rows)))))
        self._landmarks = Catalogue(items[chosen], np.ones(len(chosen), np.bool_))
        self._rarities = np.maximum(catalogue.frequencies, 1).astype(np.float32) ** -0.5

        own = Queries.of(items, eye_array(len(items), format="csr"))
        self._own_arrangement = order, landmarks = self._arranged(own)
        features = Matches.none(len(items), FEATURES)
        gather(partial(self._telling_features, own, FEATURES), rows, 16 * TASK, features)
        self._by_feature = self._postings(features.matrix(len(self._rarities)))
        self._by_landmark = self._postings(landmarks.matrix(len(chosen)))

        self._links = NO_LINKS
        self._improve_links(own, order, landmarks, random.choice(rows, 256))

    def arrange(self, queries: Queries) -> tuple[Numbers, Matches]:
        """An order that puts similar queries in the same block, and each query's landmarks."""
        mine, theirs = self.catalogue.parts, queries.vectors
        is_own = theirs.sparse.values is mine.sparse.values and theirs.dense is mine.dense
        return self._own_arrangement if is_own else self._arranged(queries)

    def _arranged(self, queries: Queries) -> tuple[Numbers, Matches]:
        rows = queries.rows
        unhidden = queries._replace(hidden=Rows.of(csr_array((len(rows), 1))))
        landmarks = self._landmarks.scan(unhidden, rows, Matches.none(len(rows), LANDMARKS))
        return np.lexsort(landmarks.rows.T[::-1]).astype(np.int32), landmarks

    def walk(self, queries: Queries, landmarks: Matches, k: int, effort: int, task: Numbers) -> tuple[Matches, int]:
        """The matches found by following the links of each query's `effort` best, and the items scored."""
        features = self._telling_features(queries, max(FEATURES, effort), task)
        entries = _listed(features, self._by_feature, effort)
        if queries.vectors.dense.size or not effort:
            entries = np.hstack([entries, _listed(landmarks[task], self._by_landmark, effort)])
        return self._follow(queries, entries, k, effort, task)

    def _follow(self, queries: Queries, entries: Numbers, k: int, effort: int, task: Numbers) -> tuple[Matches, int]:
        walks = [
            self.catalogue.score(
                queries, block, np.append(seeds, self._near_hidden(queries, block)), k, self._links, effort
            )
            for block, seeds in zip(blocks(task), blocks(entries), strict=True)
        ]
        return kernels.ranked(np.vstack([heaps for heaps, _ in walks]), k), sum(scored for _, scored in walks)

    def _near_hidden(self, queries: Queries, block: Numbers) -> Numbers:
        """A query hides its own item, or its user's history, so its matches tend to lie next to those."""
        if not len(self._links):
            return self._links
        hidden = kernels.columns_of(queries.hidden, block)
        return self._links[hidden, : max(2, LINKS * LANES // max(1, len(hidden)))]

    def _telling_features(self, queries: Queries, count: int, task: Numbers) -> Matches:
        """Each query's features that are both heavy and rare, damped so that sharing several counts most."""
        found = kernels.ranked(kernels.heaviest(queries.vectors.sparse, task, self._rarities, count), count)
        held = found.rows >= 0
        found.scores[held] = np.sqrt(found.scores[held] / self._rarities[found.rows[held]])
        return found

    def _postings(self, listed: csr_array) -> Rows:
        return Rows.of(csr_array(listed.T.multiply(self.catalogue.allowed)))

    def _improve_links(self, own: Queries, order: Numbers, landmarks: Matches, sample: Numbers) -> None:
        """Each round finds every item's nearest by walking the links of the round before."""
        exact = self.catalogue.sample(own, sample, 10)
        nearest = Matches.none(len(order), LINKS // 2)

        def search(effort: int, task: Numbers) -> Matches:
            if effort:  # the ways in would bring the same items as in the first round
                return self._follow(own, nearest.rows[task], LINKS // 2, effort, task)[0]
            return self.walk(own, landmarks, LINKS // 2, effort, task)[0]

        for effort in ROUNDS:
            gather(partial(search, effort), order, TASK, nearest)
            self._links = self._both_ways(nearest)
            if effort and nearest[sample].recall(exact, 10) >= GOOD_LINKS:
                break

    def _both_ways(self, nearest: Matches) -> Numbers:
        """Without links back, an item that is nobody's nearest could never be reached."""
        count = len(nearest.rows)
        forward = nearest.matrix(count)
        both = Rows.of(forward.maximum(forward.T))
        allowed = self.catalogue.allowed.astype(np.float32)

        def strongest(task: Numbers) -> Matches:
            return kernels.ranked(kernels.heaviest(both, task, allowed, LINKS), LINKS)

        return gather(strongest, np.arange(count, dtype=np.int32), 16 * TASK, Matches.none(count, LINKS)).rows


def _listed(under: Matches, postings: Rows, effort: int) -> Numbers:
    """The items that are listed under most of the same features or landmarks as each query."""
    budget, count = POSTINGS_PER_EFFORT * max(effort, 60), max(12, effort // 4)
    return kernels.ranked(kernels.promising(under.rows, under.scores, postings, budget, count), count).rows
