"""The compiled loops. They hold no state and release the GIL.

Each keeps its best results in a min-heap of keys. A key has a positive score's bits above the complement
of a row number, so that keys order as matches do; 0 is an empty place.
"""

from collections.abc import Callable
from typing import NamedTuple, ParamSpec, Self, TypeVar

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.models.search.lanes import LANES, prefetch, sum_rows
from pycbf.models.search.matches import Matches
from pycbf.vectors import Vectors

P = ParamSpec("P")
R = TypeVar("R")
Keys = NDArray[np.int64]
Numbers = NDArray[np.int32]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

BATCH = 96  # items scored at a time, few enough that their dense parts stay in the cache
LAST_ROW = 2**31 - 1


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop, and keep the machine code for the next run."""
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # there is no folder to keep it in, as in a read-only container
        return numba.njit(nogil=True)(function)


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a step that allocates nothing, which spares it numba's atomic reference counts."""
    return numba.njit(_nrt=False)(function)  # type: ignore[call-overload, no-any-return]


class Rows(NamedTuple):
    """A sparse matrix, always in the same types, so that each loop is compiled once."""

    starts: NDArray[np.int64]
    columns: Numbers
    values: Floats
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        columns = np.ascontiguousarray(matrix.indices, np.int32)
        values = np.ascontiguousarray(matrix.data, np.float32)
        return cls(matrix.indptr.astype(np.int64), columns, values, int(matrix.shape[1]))


class Parts(NamedTuple):
    """`Vectors`, as the loops read them."""

    sparse: Rows
    dense: Floats

    @classmethod
    def of(cls, vectors: Vectors) -> Self:
        return cls(Rows.of(vectors.sparse), np.ascontiguousarray(vectors.dense, np.float32))


@inner
def _key(score: float, row: int) -> np.int64:
    return np.int64(np.float32(score).view(np.int32)) << 32 | (LAST_ROW - row)


@inner
def _score(key: np.int64) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@inner
def _row(key: np.int64) -> np.int64:
    return LAST_ROW - (key & LAST_ROW)


@inner
def _replace_least(heap: Keys, key: np.int64) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key


def ranked(heaps: Keys, k: int) -> Matches:
    """The rows and scores of each heap's k best keys, best first."""
    keys = np.sort(heaps, axis=1)[:, ::-1][:, :k]
    rows = np.where(keys > 0, LAST_ROW - (keys & LAST_ROW), -1)
    return Matches(rows.astype(np.int32), (keys >> 32).astype(np.int32).view(np.float32))


def columns_of(matrix: Rows, rows: Numbers) -> Numbers:
    """The columns in which any of the rows has an entry."""
    return np.unique(np.concatenate([matrix.columns[matrix.starts[row] : matrix.starts[row + 1]] for row in rows]))


@compiled
def column_counts(matrix: Rows) -> NDArray[np.int64]:
    """How many entries each column has. NumPy would first copy them all, at twice their size."""
    counts = np.zeros(matrix.width, np.int64)
    for column in matrix.columns:
        counts[column] += 1
    return counts


@compiled
def heaviest(matrix: Rows, rows: Numbers, factors: Floats, count: int) -> Keys:
    """A heap of the `count` largest positive entries of each of the rows, times their columns' factors."""
    heaps = np.zeros((len(rows), count), np.int64)
    for place, row in enumerate(rows):
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            column = matrix.columns[entry]
            value = matrix.values[entry] * factors[column]
            if value > 0 and _key(value, column) > heaps[place, 0]:
                _replace_least(heaps[place], _key(value, column))
    return heaps


@compiled
def promising(features: Numbers, weights: Floats, postings: Rows, budget: int, count: int) -> Keys:
    """A heap of the `count` best items for each row of features, by the first `budget` of their postings."""
    heaps = np.zeros((len(features), count), np.int64)
    sums = np.zeros(postings.width, np.float32)
    met = np.empty(budget, np.int32)
    for query, heap in enumerate(heaps):
        size, left = 0, budget
        for place, feature in enumerate(features[query]):
            if feature < 0:
                break
            start, weight = postings.starts[feature], weights[query, place]
            stop = min(postings.starts[feature + 1], start + left)
            left -= stop - start
            for entry in range(np.uint64(start), np.uint64(stop)):  # unsigned indexes are not checked
                item = np.uint32(postings.columns[entry])
                met[size] = item
                size += sums[item] == 0
                sums[item] += weight * postings.values[entry]
        for item in met[:size]:
            key = _key(sums[item], item)
            sums[item] = 0
            if key > heap[0]:
                _replace_least(heap, key)
    return heaps


@compiled
def _spread(queries: Parts, block: Numbers) -> tuple[Numbers, Floats, Floats]:
    """The block's queries as columns: each feature's slot in the sparse table, that table, the dense one."""
    sparse = queries.sparse
    slots = np.zeros(sparse.width, np.int32)  # slot 0 stays all zeros, for the features that no query has
    used = 1
    for query in block:
        for column in sparse.columns[sparse.starts[query] : sparse.starts[query + 1]]:
            if not slots[column]:
                slots[column] = used
                used += 1
    room = np.zeros((used + 1) * LANES, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4  # rows start on a cache line
    table = room[skip : skip + used * LANES].reshape(used, LANES)
    dense = np.zeros((queries.dense.shape[1], LANES), np.float32)
    for lane, query in enumerate(block):
        for entry in range(sparse.starts[query], sparse.starts[query + 1]):
            table[slots[sparse.columns[entry]], lane] += sparse.values[entry]
        for column in range(len(dense)):
            dense[column, lane] = queries.dense[query, column]
    return slots, table, dense


@inner
def _score_sparse(items: Rows, batch: Numbers, slots: Numbers, table: Floats, out: Floats) -> None:
    starts, columns, values, _ = items
    for place, item in enumerate(batch):
        prefetch(starts, batch[min(place + 12, len(batch) - 1)])
        ahead = batch[min(place + 4, len(batch) - 1)]
        for entry in range(starts[ahead], starts[ahead + 1], 16):
            prefetch(columns, entry)
            prefetch(values, entry)
        start, stop = starts[item], starts[item + 1]
        sum_rows(out[place], table, slots, columns[start:stop], values[start:stop])


@compiled
def _add_dense(items: Floats, batch: Numbers, table: Floats, out: Floats) -> None:
    # Always a whole batch: BLAS may round another shape differently, which would split ties.
    gathered = np.zeros((BATCH, len(table)), np.float32)
    for place, item in enumerate(batch):
        for column in range(len(table)):
            gathered[place, column] = items[item, column]
    products = np.dot(gathered, table)
    for place in range(len(batch)):
        for lane in range(LANES):
            out[place, lane] += products[place, lane]


@inner
def _holds(matrix: Rows, row: int, column: int) -> bool:
    low, high = matrix.starts[row], matrix.starts[row + 1]
    while low < high:
        middle = (low + high) // 2
        if matrix.columns[middle] == column:
            return True
        low, high = (middle + 1, high) if matrix.columns[middle] < column else (low, middle)
    return False


@inner
def _keep_best(scores: Floats, batch: Numbers, block: Numbers, hidden: Rows, heaps: Keys, floors: Floats) -> None:
    for place, item in enumerate(batch):
        passing = 0
        for lane in range(LANES):
            passing |= (scores[place, lane] >= floors[lane]) << lane
        while passing:
            lane = trailing_zeros(passing)  # type: ignore[call-arg]
            passing &= passing - 1
            key = _key(scores[place, lane], item)
            if key > heaps[lane, 0] and not _holds(hidden, block[lane], item):
                _replace_least(heaps[lane], key)
                floors[lane] = max(floors[lane], _score(heaps[lane, 0]))


class Marks(NamedTuple):
    """Room for one walk at a time, which leaves it as it was. Making it anew would take a pass over all items."""

    fresh: Flags
    followed: Flags
    queue: Numbers

    @classmethod
    def of(cls, allowed: Flags) -> Self:
        return cls(allowed.copy(), np.zeros_like(allowed), np.empty(len(allowed) + 1, np.int32))


@inner
def _enqueue(candidates: Numbers, fresh: Flags, queue: Numbers, size: int) -> int:
    for item in candidates:
        if item >= 0:
            queue[size] = item
            size += fresh[item]
            fresh[item] = False
    return size


@inner
def _follow(heap: Keys, leaders: Keys, links: Numbers, followed: Flags, fresh: Flags, queue: Numbers, size: int) -> int:
    leaders.fill(0)
    for key in heap[::-1]:  # the larger keys lie towards the end
        if key > leaders[0]:
            _replace_least(leaders, key)
    for key in leaders:
        if key and not followed[_row(key)]:
            for link in range(0, links.shape[1], 16):
                prefetch(links[_row(key)], link)
    for key in leaders:
        if key and not followed[_row(key)]:
            followed[_row(key)] = True
            size = _enqueue(links[_row(key)], fresh, queue, size)
    return size


@compiled
def walk(
    queries: Parts,
    block: Numbers,
    hidden: Rows,
    items: Parts,
    marks: Marks,
    seeds: Numbers,
    links: Numbers,
    k: int,
    leading: int,
) -> tuple[Keys, int]:
    """A heap of the best items for each of up to LANES queries, and how many items were scored.

    Scores the seeds, then whatever each query's `leading` items link to, until that brings nothing new.
    An item met for one query is scored for all of them.
    """
    slots, table, dense_table = _spread(queries, block)
    heaps = np.zeros((len(block), max(k, leading)), np.int64)
    floors = np.full(LANES, np.finfo(np.float32).tiny, np.float32)
    scores = np.empty((BATCH, LANES), np.float32)
    leaders = np.empty(leading, np.int64)
    fresh, followed, queue = marks
    done, size = 0, _enqueue(seeds, fresh, queue, 0)
    while done < size:
        for start in range(done, size, BATCH):
            batch = queue[start : min(start + BATCH, size)]
            _score_sparse(items.sparse, batch, slots, table, scores)
            if len(dense_table):
                _add_dense(items.dense, batch, dense_table, scores)
            _keep_best(scores, batch, block, hidden, heaps, floors)
        done = size
        if len(links):
            for heap in heaps:
                size = _follow(heap, leaders, links, followed, fresh, queue, size)
    for item in queue[:size]:
        fresh[item], followed[item] = True, False
    return heaps, size
