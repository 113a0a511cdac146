"""Search with the least effort that a sample of the queries shows to be enough, or else exactly."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pycbf.models.search.graph import Graph
from pycbf.models.search.kernels import Numbers
from pycbf.models.search.lanes import LANES
from pycbf.models.search.matches import Matches, gather
from pycbf.models.search.scan import TASK, Catalogue, Queries, blocks
from pycbf.progress import Advance

# What the sample must reach: above the 0.998 and 0.97 that are promised, since a sample can be lucky.
TOP_RECALL = 0.9985
LIST_RECALL = 0.975
TRIAL_BLOCKS = 128
WALK_COST = 2  # an item takes this many times as long on a walk as in a scan, which reads memory in order
FEWEST_QUERIES = 8000  # with fewer, the trials cost as much as they save
ITEMS_PER_MATCH = 300  # with fewer, a walk meets so many that a scan is as quick


def worth_walking(catalogue: Catalogue, queries: Queries, k: int) -> bool:
    """Whether a walk might take less time than a scan."""
    rows = queries.rows
    if len(rows) < FEWEST_QUERIES:
        return False
    some = np.random.default_rng(0).choice(rows, 16 * LANES)
    scanned = np.mean([len(catalogue.candidates(queries, block)) for block in blocks(some)])
    return bool(scanned > ITEMS_PER_MATCH * max(k, 50))


def search(graph: Graph, queries: Queries, k: int, advance: Advance) -> Matches:
    """Each query's k matches, with the promised recall."""
    order, landmarks = graph.arrange(queries)
    found = Matches.none(len(order), k)
    walk = partial(graph.walk, queries, landmarks, k)
    effort = _least_effort(walk, graph.catalogue, queries, order, found)
    if effort is None:
        return graph.catalogue.scan(queries, order, found, advance)
    gather(lambda task: walk(effort, task)[0], order, TASK, found, advance)
    # Only a scan can tell whether a short row has run out of items or of links.
    return graph.catalogue.scan(queries, order[found.rows[order, -1] < 0], found)


def _least_effort(
    walk: Callable[[int, Numbers], tuple[Matches, int]],
    catalogue: Catalogue,
    queries: Queries,
    order: Numbers,
    found: Matches,
) -> int | None:
    """Try ever more effort on some of the blocks, until it is enough or dearer than a scan (None)."""
    k = found.rows.shape[1]
    every = blocks(order)
    trial = np.concatenate(every[:: max(4, len(every) // TRIAL_BLOCKS)])
    checked = trial[::2].copy()
    exact = catalogue.sample(queries, checked, k)
    effort = max(16, 2 * k // 3)
    scored: list[int] = []

    def counted(task: Numbers) -> Matches:
        matches, count = walk(effort, task)
        scored.append(count)
        return matches

    while effort < len(catalogue.rows):
        scored.clear()
        tried = gather(counted, trial, TASK, found)[checked]
        short = tried.rows[:, -1] < 0
        tried[short] = exact[short]
        share = sum(scored) / len(blocks(trial)) / len(catalogue.rows)
        if WALK_COST * share + short.mean() >= 1:
            break
        if tried.recall(exact, 10) >= TOP_RECALL and tried.recall(exact, k) >= LIST_RECALL:
            return effort
        effort += effort // 2
    return None
