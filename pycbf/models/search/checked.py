"""Search with the least effort that a sample of the queries shows to be enough, or else exactly."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from pycbf.models.search.graph import Graph
from pycbf.models.search.kernels import Numbers
from pycbf.models.search.lanes import LANES
from pycbf.models.search.matches import Matches, gather, split
from pycbf.models.search.scan import TASK, Catalogue, Queries, blocks
from pycbf.progress import Advance
from pycbf.workers import mapped

# What the sample must reach. Calls promise 0.99 of their top 10, and a filter takes that from anywhere in a list.
TOP_RECALL = 0.995
LIST_RECALL = 0.99
TRIAL_BLOCKS = 32, 128  # at least and at most, and otherwise one in 16
WALK_COST = 2  # an item takes this many times as long on a walk as in a scan, which reads memory in order
FEWEST_QUERIES = 8000  # with fewer, the trials cost as much as they save
ITEMS_PER_MATCH = 300  # with fewer, a walk meets so many that a scan is as quick

Walk = Callable[[int, Numbers], tuple[Matches, int]]


def worth_walking(catalogue: Catalogue, queries: Queries, k: int, expected: int) -> bool:
    """Whether a walk might take less time than a scan, for `expected` queries like these."""
    if expected < FEWEST_QUERIES or len(queries.rows) < LANES:
        return False
    some = np.random.default_rng(0).choice(queries.rows, 16 * LANES)
    scanned = np.mean([len(catalogue.candidates(queries, block)) for block in blocks(some)])
    return bool(scanned > ITEMS_PER_MATCH * max(k, 50))


class Walker:
    """Of the searches for the same k, it checks the first, second, fourth and so on. Effort never falls."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._graph = Graph(catalogue)
        self._searches: Counter[int] = Counter()
        self._efforts: dict[int, int | None] = {}

    def search(self, queries: Queries, k: int, advance: Advance) -> Matches:
        """Each query's k matches."""
        catalogue = self._graph.catalogue
        order, landmarks = self._graph.arrange(queries)
        found = Matches.none(len(order), k)
        walk = partial(self._graph.walk, queries, landmarks, k)
        self._searches[k] += 1
        effort = self._efforts.get(k, max(16, k))
        if effort and self._searches[k].bit_count() == 1:
            self._efforts[k] = effort = _least_effort(walk, effort, catalogue, queries, order, found)
        if effort is None:
            return catalogue.scan(queries, order, found, advance)
        gather(lambda task: walk(effort, task)[0], order, TASK, found, advance)
        # Only a scan can tell whether a short row has run out of items or of links.
        return catalogue.scan(queries, order[found.rows[order, -1] < 0], found)


def _least_effort(
    walk: Walk, effort: int, catalogue: Catalogue, queries: Queries, order: Numbers, found: Matches
) -> int | None:
    """Try ever more effort on some of the blocks, until it is enough or dearer than a scan (None)."""
    k = found.rows.shape[1]
    every = blocks(order)
    trial = np.concatenate(every[:: max(4, len(every) // int(np.clip(len(every) // 16, *TRIAL_BLOCKS)))])
    checked, tasks = trial[::2].copy(), split(trial, TASK)
    exact = catalogue.sample(queries, checked, k)
    while effort < len(catalogue.rows):
        scored = 0
        for task, (matches, count) in zip(tasks, mapped(partial(walk, effort), tasks), strict=True):
            found[task] = matches
            scored += count
        tried = found[checked]
        short = tried.rows[:, -1] < 0
        tried[short] = exact[short]
        if WALK_COST * scored / len(blocks(trial)) / len(catalogue.rows) + short.mean() >= 1:
            break
        if tried.recall(exact, 10) >= TOP_RECALL and tried.recall(exact, k) >= LIST_RECALL:
            return effort
        effort += effort // 3
    return None
