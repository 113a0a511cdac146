"""Bringing stored rankings up to date with the items that came after them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycbf.catalogue import GONE, Catalogue
from pycbf.model import Model
from pycbf.models.algebra import BLOCK_CELLS, Matrix, products
from pycbf.rankings import Rankings
from pycbf.workers import mapped

_BLOCK = 64  # items that a thread links at a time

Entries = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]  # lists, rows and scores


@dataclass(frozen=True)
class Newer(Catalogue):
    """A catalogue in which only the slots above `after` are ranked."""

    after: int

    @cached_property
    def tenant_rows(self) -> dict[str, NDArray[np.intp]]:
        newer = {tenant: rows[self.slots[rows] > self.after] for tenant, rows in super().tenant_rows.items()}
        return {tenant: rows for tenant, rows in newer.items() if len(rows)}


@dataclass(frozen=True)
class Links:
    """What some new items add to the neighbours of one kind."""

    own: Rankings  # a list for each new item
    others: NDArray[np.intp]  # the rows of the older items in whose lists a new one may belong
    additions: Rankings  # for each of those


def merged(stored: Rankings, additions: Rankings) -> Rankings:
    """Each stored list with its additions, and without the rows that are GONE.

    A full list says nothing of what lies past its end, so no addition goes there. It also stays full, as a shorter one
    would claim that nothing else scores above 0: places that fall free hold GONE, with the old last score.
    """
    size, cutoffs = stored.rows.shape[1], stored.scores[:, -1:]
    old, new = _sort_keys(stored), _sort_keys(additions)
    new[(additions.scores == 0) | (new > old.max(axis=1, keepdims=True))] = 0
    old[(stored.scores == 0) | (stored.rows == GONE)] = 0
    keys = np.sort(np.hstack([old, new]), axis=1)[:, :size]
    return Rankings(((keys & 0xFFFFFFFF) - 1).astype(np.int32), np.where(keys, -(keys >> 32), cutoffs).astype(np.int32))


def find_links(model: Model, blended: bool, rows: NDArray[np.intp], cutoffs: NDArray[np.int32], size: int) -> Links:
    """Link `rows`, a run of slots in order, to each other and the earlier slots. `cutoffs` has one for each item."""
    catalogue, liked, items = model.catalogue, model.as_liked(blended), model.ranker(blended).items
    known = catalogue.slots <= catalogue.slots[rows[-1]]
    floors = np.where(catalogue.slots < catalogue.slots[rows[0]], (np.maximum(cutoffs, 1) - 1) / 1e6, np.inf)
    floors, tenants = floors.astype(np.float32), np.empty(len(catalogue), np.int32)
    for number, members in enumerate(catalogue.tenant_rows.values()):
        tenants[members] = number

    def search(places: NDArray[np.intp]) -> tuple[list[Entries], list[Entries]]:
        own: list[Entries] = []
        theirs: list[Entries] = []
        forward = products(liked[rows[places]], items)
        backward = products(items[rows[places]], liked) if blended else forward
        for place, row, raises, raised_by in zip(places, rows[places], forward, backward, strict=True):
            meets = known & (tenants == tenants[row])
            meets[row] = False
            own += [(np.full(len(best), place), best, raises[best]) for best in _best(raises, meets, catalogue, size)]
            if catalogue.listed[row] or catalogue.dormant[row]:
                lists = np.flatnonzero(meets & (raised_by > floors))
                theirs.append((lists, np.full(len(lists), row), raised_by[lists]))
        return own, theirs

    tasks = np.array_split(np.arange(len(rows)), -(-len(rows) // min(_BLOCK, BLOCK_CELLS // len(catalogue) + 1)))
    own, theirs = ([*chain(*parts)] for parts in zip(*mapped(search, tasks), strict=True))
    lists, new_rows, scores = _joined(theirs)
    others, places = np.unique(lists, return_inverse=True)
    return Links(_ranked(_joined(own), len(rows), size), others, _ranked((places, new_rows, scores), len(others), size))


def _best(scores: Matrix, meets: NDArray[np.bool_], catalogue: Catalogue, size: int) -> Iterator[NDArray[np.intp]]:
    """The rows that a `Ranker` would take from the listed and from the dormant items, and any that tie with them."""
    for allowed, count in ((catalogue.listed, size), (catalogue.dormant, size // 2)):
        rows = np.flatnonzero(meets & allowed & (scores > 0))
        some = scores[rows]
        yield rows[some >= np.partition(some, -count)[-count]] if len(rows) > count else rows


def _joined(parts: list[Entries]) -> Entries:
    none = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32)
    lists, rows, scores = map(np.concatenate, zip(none, *parts, strict=True))
    return lists, rows, scores


def _ranked(entries: Entries, count: int, size: int) -> Rankings:
    """`count` lists of at most `size`, no wider than the longest."""
    lists, rows, scores = entries
    millionths = np.minimum(np.rint(scores.astype(np.float64) * 1e6), 2**31 - 1)
    order = np.lexsort((rows, -millionths, lists))
    places = np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
    order, places = order[places < size], places[places < size]
    shape = count, places.max(initial=0) + 1
    rankings = Rankings(np.full(shape, GONE, np.int32), np.zeros(shape, np.int32))
    rankings.rows[lists[order], places], rankings.scores[lists[order], places] = rows[order], millionths[order]
    return rankings


def _sort_keys(rankings: Rankings) -> NDArray[Any]:
    """They rise down a list, and are below 0 but for padding."""
    return (-rankings.scores.astype(np.int64) << 32) + rankings.rows + 1
