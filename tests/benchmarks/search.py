"""Time and recall of neighbours and shortlists, beside the exact products of SciPy and NumPy.

    python -m tests.benchmarks.search recipes papers news-zh dense mixed recombined --items 100000

`--items` sizes the last three, which are generated. Times are processor seconds; the peer's is projected
from the sample on which recall is measured.
"""

import argparse
import resource
import time

import numpy as np
import polars as pl
from scipy.sparse import csr_array, eye_array

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.models.search import Index, best_matches
from pycbf.models.search.graph import Graph
from pycbf.models.search.scan import Catalogue
from pycbf.vectors import Vectors
from tests.benchmarks import datasets

SAMPLE = 1000


def encoded(data, rows):
    columns = {name: rows[name].to_list() for name in data.fields}
    return Encoder.fit(parse_fields(data.fields), columns, keys=range(len(rows)))[1]


def catalogue(name, count, random):
    if name == "dense":
        centres = random.standard_normal((count // 200, 384), np.float32)
        dense = centres[random.integers(len(centres), size=count)]
        dense += random.standard_normal(dense.shape, np.float32)
        return Vectors(csr_array((count, 0), dtype=np.float32), dense).unit()
    if name == "mixed":
        sparse, dense = catalogue("recombined", count, random), catalogue("dense", count, random)
        return Vectors(sparse.sparse, dense.dense).unit()
    if name == "recombined":
        data = datasets.load("recipes")
        picked = [data.items[field].gather(random.integers(len(data.items), size=count)) for field in data.fields]
        return encoded(data, pl.DataFrame(picked))
    data = datasets.load(name)
    return encoded(data, data.items)


def likes_of(name, items, users, random):
    """The real users of `papers`; else 1 to 4 tastes each, and 10 to 120 likes among their 300 nearest."""
    if name == "papers":
        pairs = datasets.load(name).interactions
        places = pairs["user_id"].to_numpy(), pairs["item_id"].to_numpy()
        return csr_array((np.ones(len(pairs)), places), shape=(places[0].max() + 1, len(items)))
    near = best_matches(items[random.integers(len(items), size=2000)], items, 300).rows
    liked = []
    for _ in range(users):
        pool = np.setdiff1d(near[random.integers(len(near), size=random.integers(1, 5))], [-1])
        liked.append(random.permutation(pool)[: random.integers(10, 121)])
    starts = np.cumsum([0, *map(len, liked)])
    return csr_array((np.ones(starts[-1]), np.concatenate(liked), starts), shape=(users, len(items)))


def report(title, search, queries, items, hidden, k, random):
    start = time.process_time()
    found = search.best_matches(queries, k, hidden=hidden)
    ours = time.process_time() - start

    postings = items.sparse.T.tocsr()
    sample = random.choice(len(queries), SAMPLE, replace=False)
    hits, wanted = np.zeros(2), np.zeros(2)
    start = time.process_time()
    for block in sample.reshape(-1, 100):
        scores = (queries.sparse[block] @ postings).toarray() + queries.dense[block] @ items.dense.T
        scores[hidden[block].nonzero()] = 0
        best = -np.sort(np.partition(-scores, k, axis=1)[:, :k], axis=1)
        got = np.take_along_axis(scores, found.rows[block], axis=1) * (found.rows[block] >= 0)
        for place, depth in enumerate((10, k)):
            hits[place] += ((got[:, :depth] >= best[:, [depth - 1]] - 1e-6) & (got[:, :depth] > 0)).sum()
            wanted[place] += (best[:, :depth] > 0).sum()
    peer = (time.process_time() - start) * len(queries) / SAMPLE
    top, whole = hits / wanted
    print(
        f"{title:24} {len(queries):9,} x {len(items):9,} {ours:7.1f} s {peer / ours:5.1f}x the peer"
        f"  top 10 {top:.4f}  top {k} {whole:.4f}",
        flush=True,
    )


def load_compiled_loops(random):
    """Their compilation, once after an install, is no part of a search."""
    Graph(Catalogue(catalogue("dense", 400, random), np.ones(400, bool)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--users", type=int, default=10_000)
    given = parser.parse_args()
    load_compiled_loops(np.random.default_rng(0))
    for name in given.sets:
        random = np.random.default_rng(0)
        items = catalogue(name, given.items, random)
        search = Index(items)
        report(f"{name} neighbours", search, items, items, eye_array(len(items), format="csr"), 100, random)
        likes = likes_of(name, items, given.users, random)
        report(f"{name} shortlists", search, items.summed(likes).unit(), items, likes, 400, random)
    print(f"peak memory, with the peer's: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
