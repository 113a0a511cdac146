"""Reading and changing stored rankings, many in one statement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import postgres
from psycopg.adapt import Dumper
from psycopg.pq import Format

from pycbf.catalogue import GONE, Catalogue, Key, Snapshot, Users
from pycbf.histories import Histories
from pycbf.rankings import Rankings
from pycbf.store.binary import packed_integers, unpacked_integers, unpacked_vectors
from pycbf.store.mirror import Mirror
from pycbf.store.reading import in_blocks, pairs_of, streamed
from pycbf.store.writing import Writer
from pycbf.vectors import Vectors

_BATCH = 5000  # lists in a statement


@dataclass(frozen=True)
class Kept:
    """Stored shortlists, with the histories that they were ranked for. An item that is gone has the row GONE."""

    users: Users
    last_slots: NDArray[np.int32]
    summed: NDArray[np.int32]
    rankings: Rankings
    coefficients: Vectors

    def __getitem__(self, rows: NDArray[np.intp]) -> "Kept":
        """Some of them, in rising order, without the items that are gone from their histories."""
        all_of, place = self.users.histories, np.full(len(self.users), -1, np.int32)
        place[rows] = np.arange(len(rows))
        histories = all_of.where((place[all_of.users] >= 0) & (all_of.items != GONE))
        histories = replace(histories, shape=(len(rows), all_of.shape[1]), users=place[histories.users])
        users = Users([self.users.snapshots[row] for row in rows], histories)
        rankings = Rankings(self.rankings.rows[rows], self.rankings.scores[rows])
        return Kept(users, self.last_slots[rows], self.summed[rows], rankings, self.coefficients[rows])


class _IntegersDumper(Dumper):
    format = Format.BINARY
    oid = postgres.types["int4"].array_oid

    def dump(self, obj: NDArray[np.int32]) -> bytes:
        return next(packed_integers(obj[None, :], np.array([len(obj)])))


def read_cutoffs(writer: Writer, blended: bool, after: int, last: int) -> NDArray[np.int32]:
    """The last score of the neighbours of each slot from `after` + 1 to `last`; 0 where the list is not full."""
    found = np.array(writer.run("cutoffs", [blended, after, last]).fetchall(), np.int32).reshape(-1, 2)
    cutoffs = np.zeros(last - after, np.int32)
    cutoffs[found[:, 0] - after - 1] = found[:, 1]
    return cutoffs


def read_neighbours(writer: Writer, catalogue: Catalogue, rows: NDArray[np.intp], blended: bool, size: int) -> Rankings:
    writer.cursor.adapters.register_dumper(np.ndarray, _IntegersDumper)
    query = writer.recommender.statement("read_neighbours")
    lists = writer.cursor.execute(query, [catalogue.slots[rows], blended], binary=True).fetchall()
    return _unpacked(catalogue, lists, size)


def write_neighbours(
    writer: Writer, catalogue: Catalogue, rows: NDArray[np.intp], blended: bool, rankings: Rankings, *, new: bool
) -> None:
    """Store the lists of those rows that still have their slot. Unless they are `new`, each has a list already."""
    for batch in _batches(len(rows)):
        owners = {"owners": catalogue.slots[rows[batch]], "blended": blended}
        _write(writer, "write_neighbours" if new else "update_neighbours", owners, catalogue, rankings, batch)


def read_behind(writer: Writer, mirror: Mirror, without: Sequence[Key], size: int) -> Iterator[Kept]:
    """The shortlists that were ranked before the last change to the vectors, in blocks."""
    query, catalogue = writer.recommender.statement("behind_shortlists"), mirror.catalogue
    shape = mirror.vectors.sparse.shape[1], mirror.vectors.dense.shape[1]
    for block in filter(None, in_blocks(streamed(writer.cursor, query, [mirror.state.last_slot, list(without)]), 5)):
        last_slots, summed, keys, weighed = zip(*(row[3:7] for row in block), strict=True)
        weights = np.concatenate(weighed)
        users = Users(
            [Snapshot(user, tenant, fingerprint, None, b"", b"", b"") for user, tenant, fingerprint, *_ in block],
            Histories(*pairs_of(keys, catalogue), weights, np.zeros(len(weights), np.bool_)),
        )
        yield Kept(
            users,
            np.array(last_slots, np.int32),
            np.array(summed, np.int32),
            _unpacked(catalogue, [row[7:9] for row in block], size),
            unpacked_vectors([row[9:] for row in block], *shape),
        )


def extend_shortlists(writer: Writer, mirror: Mirror, users: Users, rankings: Rankings) -> None:
    """Replace the users' lists by ones that take account of every slot of the mirror."""
    for batch in _batches(len(users)):
        owners = {
            "users": [snapshot.user_id for snapshot in users.snapshots[batch]],
            "tenants": [snapshot.tenant for snapshot in users.snapshots[batch]],
            "fingerprints": [snapshot.fingerprint for snapshot in users.snapshots[batch]],
            "last_slot": mirror.state.last_slot,
        }
        _write(writer, "extend_shortlists", owners, mirror.catalogue, rankings, batch)


def _batches(count: int) -> list[slice]:
    return [slice(first, first + _BATCH) for first in range(0, count, _BATCH)]


def _write(
    writer: Writer, file: str, owners: dict[str, Any], catalogue: Catalogue, rankings: Rankings, batch: slice
) -> None:
    """The lists go end to end in two arrays, which the statement cuts up."""
    rows, scores = rankings.rows[batch], rankings.scores[batch]
    held = scores > 0
    lasts = held.sum(axis=1).cumsum()
    lists = {
        "slots": np.append(catalogue.slots, GONE)[rows[held]],
        "scores": scores[held],
        "firsts": np.append(0, lasts[:-1]) + 1,
        "lasts": lasts,
    }
    writer.cursor.adapters.register_dumper(np.ndarray, _IntegersDumper)
    writer.run(file, owners | lists)


def _unpacked(catalogue: Catalogue, lists: Sequence[Sequence[bytes | None]], size: int) -> Rankings:
    """An item that has expired counts as gone: if it comes back, it gets a new slot."""
    row_of = np.full(catalogue.slots.max(initial=0) + 2, GONE, np.int32)
    live = np.flatnonzero(catalogue.listed | catalogue.dormant)
    row_of[catalogue.slots[live]] = live
    slots, scores = (unpacked_integers([pair[part] or b"" for pair in lists], size) for part in (0, 1))
    return Rankings(np.where(scores > 0, row_of[np.minimum(slots, len(row_of) - 1)], GONE), scores)
