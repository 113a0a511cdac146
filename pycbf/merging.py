"""Bringing stored rankings up to date with the items that came after them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycbf.catalogue import Catalogue
from pycbf.model import Model
from pycbf.models.algebra import Matrix, blocks, products
from pycbf.rankings import Rankings

GONE = -1  # in place of a row or a slot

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

    own: list[Entries] = []
    theirs: list[Entries] = []
    for block in blocks(len(rows), len(catalogue)):
        raises = products(liked[rows[block]], items)
        raised_by = products(items[rows[block]], liked) if blended else raises
        for place, row in enumerate(rows[block]):
            meets = known & (tenants == tenants[row])
            meets[row] = False
            for best in _best(raises[place], meets, catalogue, size):
                own.append((np.full(len(best), block.start + place), best, raises[place, best]))
            wanted = meets & (catalogue.listed[row] | catalogue.dormant[row])
            lists = np.flatnonzero(wanted & (raised_by[place] > floors))
            theirs.append((lists, np.full(len(lists), row), raised_by[place, lists]))

    lists, new_rows, scores = map(np.concatenate, zip(*theirs, strict=True))
    others, places = np.unique(lists, return_inverse=True)
    return Links(_ranked(own, len(rows), size), others, _ranked([(places, new_rows, scores)], len(others), size))


def _best(scores: Matrix, meets: NDArray[np.bool_], catalogue: Catalogue, size: int) -> Iterator[NDArray[np.intp]]:
    """The rows that a `Ranker` would take from the listed and from the dormant items, and any that tie with them."""
    for allowed, count in ((catalogue.listed, size), (catalogue.dormant, size // 2)):
        rows = np.flatnonzero(meets & allowed & (scores > 0))
        some = scores[rows]
        yield rows[some >= np.partition(some, -count)[-count]] if len(rows) > count else rows


def _ranked(entries: list[Entries], count: int, size: int) -> Rankings:
    """`count` lists of at most `size`, no wider than the longest."""
    lists, rows, scores = map(np.concatenate, zip(*entries, strict=True))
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
