import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from pycbf import workers
from pycbf.models.search import Index, checked, index
from pycbf.models.search.graph import Graph
from pycbf.vectors import Vectors


@pytest.fixture(params=["product", "scan"])
def exact_way(request, monkeypatch):
    monkeypatch.setattr(index, "SMALL_JOB_SECONDS", np.inf if request.param == "product" else -1)


@pytest.fixture
def efforts(monkeypatch):
    """Sends jobs of a test's size to the graph, and collects the efforts chosen; None stands for a scan."""
    monkeypatch.setattr(index, "SMALL_JOB_SECONDS", -1)
    monkeypatch.setattr(index, "QUERIES_FOR_A_GRAPH", 0)
    monkeypatch.setattr(checked, "FEWEST_QUERIES", 0)
    monkeypatch.setattr(checked, "ITEMS_PER_MATCH", -1)
    chosen, choose = [], checked._least_effort
    monkeypatch.setattr(checked, "_least_effort", lambda *given: chosen.append(choose(*given)) or chosen[-1])
    return chosen


def best_matches(queries, items, k, allowed=None, **options):
    return Index(items, allowed).best_matches(queries, k, **options)


def neighbours(items, k, allowed=None):
    return best_matches(items, items, k, allowed, hidden=eye_array(len(items), format="csr"))


def vectors(table, sparse_width):
    table = np.asarray(table, np.float32)
    return Vectors(csr_array(table[:, :sparse_width]), table[:, sparse_width:])


def products(queries, items):
    sparse = (queries.sparse.astype(float) @ items.sparse.T).toarray()
    return sparse + queries.dense.astype(float) @ items.dense.T


def ranking(scores, k):
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    rows = np.where(np.take_along_axis(scores, best, axis=1) > 0, best, -1)
    return np.pad(rows, ((0, 0), (0, k - rows.shape[1])), constant_values=-1)


def clustered(sparse_width, dense_width, count=6000):
    random = np.random.default_rng(1)
    topics = random.integers(60, size=count)
    dense = random.normal(size=(60, dense_width))[topics] + 0.5 * random.normal(size=(count, dense_width))
    words = np.zeros((count, sparse_width))
    if sparse_width:
        chosen = np.take_along_axis(
            random.integers(sparse_width, size=(60, 20))[topics],
            random.integers(20, size=(count, 12)),
            axis=1,
        )
        np.put_along_axis(words, chosen, random.uniform(0.5, 2, chosen.shape), axis=1)
    return vectors(np.hstack([words, dense]), sparse_width).unit()


def assert_promised_recall(found, queries, items, hidden, allowed=True):
    sample = np.arange(1, len(queries), 7)
    scores = products(queries[sample], items) * allowed * (hidden[sample].toarray() == 0)
    found = found[sample]
    true_scores = np.take_along_axis(scores, found.rows, axis=1) * (found.rows >= 0)
    np.testing.assert_allclose(found.scores, true_scores, atol=1e-5)
    k = found.rows.shape[1]
    best = -np.sort(-scores, axis=1)[:, :k]
    np.testing.assert_array_equal(found.rows >= 0, best > 0)
    for depth, promised in ((10, 0.993), (k, 0.985)):
        assert (true_scores[:, :depth] >= best[:, [depth - 1]] - 1e-6).mean() >= promised
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found.rows)


@pytest.mark.parametrize("seed", range(24))
def test_exact_matches_are_the_best_visible_items_with_ties_by_row(exact_way, seed):
    random = np.random.default_rng(seed)
    sparse_width, dense_width = [(9, 0), (0, 4), (9, 4), (900, 0)][seed % 4]
    width = sparse_width + dense_width

    def whole_numbers(count):  # their sums are exact, and often tie
        return vectors(
            random.integers(-1, 4, (count, width)) * (random.random((count, width)) < 3 / width), sparse_width
        )

    queries, items = whole_numbers(random.integers(1, 300)), whole_numbers(random.integers(1, 300))
    allowed, hidden = random.random(len(items)) < 0.8, random.random((len(queries), len(items))) < 0.2
    k, done = int(random.choice([1, 7, 400])), []

    found = best_matches(queries, items, k, allowed=allowed, hidden=csr_array(hidden), advance=done.append)

    scores = products(queries, items) * allowed * ~hidden
    rows = ranking(scores, k)
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_array_equal(found.scores, np.take_along_axis(scores, rows, axis=1) * (rows >= 0))
    assert (found.rows.dtype, found.scores.dtype) == (np.int32, np.float32)
    assert sum(done) == len(queries)


def test_an_item_is_not_its_own_neighbour_and_an_empty_one_has_none(exact_way):
    items = vectors([[1, 0], [1, 0], [0, 0], [1, 1], [0, 1]], 2)
    found = neighbours(items, 2, allowed=np.array([True, False, True, True, True]))
    assert found.rows.tolist() == [[3, -1], [0, 3], [-1, -1], [0, 4], [3, -1]]


def test_hidden_entries_may_be_unsorted_and_a_stored_zero_hides_nothing(exact_way):
    hidden = csr_array(([1, 0, -1, 1], [4, 1, 2, 0], [0, 4]), shape=(1, 5))
    found = best_matches(vectors([[1]], 1), vectors(np.ones((5, 1)), 1), 3, hidden=hidden)
    assert found.rows.tolist() == [[1, 3, -1]]


@pytest.mark.parametrize(("queries", "items", "k"), [(0, 3, 2), (3, 0, 2), (3, 3, 0)])
def test_nothing_to_search_gives_only_padding(exact_way, queries, items, k):
    found = best_matches(vectors(np.ones((queries, 2)), 1), vectors(np.ones((items, 2)), 1), k)
    np.testing.assert_array_equal(found.rows, np.full((queries, k), -1))


def test_queries_of_another_width_are_refused():
    with pytest.raises(ValueError, match="widths"):
        best_matches(vectors(np.ones((1, 3)), 3), vectors(np.ones((1, 2)), 2), 1)


@pytest.mark.parametrize("widths", [(800, 0), (0, 24), (800, 24)], ids=["sparse", "dense", "mixed"])
def test_a_walk_finds_the_promised_share_of_neighbours_and_shortlists(efforts, widths):
    items, random = clustered(*widths), np.random.default_rng(2)
    allowed = random.random(len(items)) < 0.9
    search, done = Index(items, allowed), []

    near = search.best_matches(items, 30, hidden=eye_array(len(items), format="csr"), advance=done.append)
    assert_promised_recall(near, items, items, eye_array(len(items), format="csr"), allowed)
    assert sum(done) == len(items)

    likes = near[:3000, :8].matrix(len(items))
    dislikes = eye_array(3000, len(items), k=3000, format="csr")
    profiles = items.summed(likes - 0.5 * dislikes).unit()
    found = search.best_matches(profiles, 40, hidden=likes + dislikes)
    assert_promised_recall(found, profiles, items, likes + dislikes, allowed)
    assert len(efforts) == 2
    assert None not in efforts


def test_queries_in_parts_are_checked_ever_more_rarely_and_keep_their_recall(efforts):
    items = clustered(800, 0)
    search, itself = Index(items), eye_array(len(items), format="csr")
    for part in np.split(np.arange(len(items)), 6):
        found = search.best_matches(items[part], 30, hidden=itself[part], parts=6)
        assert_promised_recall(found, items[part], items, itself[part])
    assert len(efforts) == 3
    assert efforts == sorted(efforts)


def test_vectors_without_structure_are_scanned(efforts):
    items = vectors(np.random.default_rng(3).normal(size=(3000, 64)), 0).unit()
    assert_promised_recall(neighbours(items, 30), items, items, eye_array(3000, format="csr"))
    assert efforts == [None]


def test_effort_rises_until_the_sample_is_right(efforts, monkeypatch):
    walk = Graph.walk

    def poor_below_40(self, queries, landmarks, k, effort, task):
        found, scored = walk(self, queries, landmarks, k, effort, task)
        if k == 30 and effort < 40:
            found.rows[::8, 0] = found.rows[::8, 1]
        return found, scored

    monkeypatch.setattr(Graph, "walk", poor_below_40)
    items = clustered(0, 24)
    assert_promised_recall(neighbours(items, 30), items, items, eye_array(len(items), format="csr"))
    assert efforts[0] >= 40


def test_thousands_of_identical_vectors_give_full_rows_in_row_order(efforts):
    genres = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]])
    items = vectors(genres[np.arange(8000) % 4], 3).unit()
    sample = np.arange(0, 8000, 37)
    scores = products(items[sample], items)
    scores[np.arange(len(sample)), sample] = 0
    np.testing.assert_array_equal(neighbours(items, 50).rows[sample], ranking(scores, 50))


def test_a_row_that_a_walk_leaves_short_is_completed(efforts):
    common = clustered(800, 0, 4000).sparse.toarray()
    table = np.block([[common, np.zeros((4000, 1))], [np.zeros((300, 800)), np.ones((300, 1))]])
    found = neighbours(vectors(table, 801), 50)
    assert efforts[0] is not None
    assert (found.rows[4000:] >= 4000).all()


def test_the_number_of_threads_changes_nothing(efforts, monkeypatch):
    items = clustered(800, 24)
    threaded = neighbours(items, 30)
    monkeypatch.setattr(workers, "cpu_count", lambda: 1)
    alone = neighbours(items, 30)
    np.testing.assert_array_equal(threaded.rows, alone.rows)
    np.testing.assert_array_equal(threaded.scores, alone.scores)


def test_a_small_job_does_not_load_the_compiler():
    script = """
import sys, numpy, scipy.sparse
from pycbf.models.search import Index
from pycbf.vectors import Vectors
items = Vectors(scipy.sparse.csr_array((2000, 0), dtype="f"), numpy.ones((2000, 8), "f"))
Index(items).best_matches(items, 100)
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
