"""Reading the application's items and interactions, and a fitted model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql
from psycopg.rows import tuple_row
from psycopg.types.json import Jsonb

from pycbf.catalogue import GONE, Catalogue, Key, Snapshot, Users
from pycbf.features.columns import ItemError
from pycbf.histories import Histories
from pycbf.store.binary import RealArrayLoader, unpacked_floats, unpacked_integers, unpacked_vectors
from pycbf.store.registry import Recommender
from pycbf.store.statements import Cursor
from pycbf.vectors import Vectors, stacked

Row = tuple[Any, ...]

# A job holds this many users at a time, or fewer if they have this many interactions.
BLOCK_USERS = 20_000
BLOCK_PAIRS = 1_500_000
_FETCHED = 5000


class State(NamedTuple):
    last_slot: int
    like_threshold: float | None
    fitted_at: datetime
    linked_slot: int

    @property
    def version(self) -> tuple[datetime, int]:
        """Two reads that give the same version saw the same vectors."""
        return self.fitted_at, self.last_slot


class Sizes(NamedTuple):
    neighbours: int
    shortlist: int


def one_row(cursor: Cursor, recommender: Recommender, file: str) -> tuple[Any, ...]:
    return cursor.execute(recommender.statement(file)).fetchall()[0]


def read_state(cursor: Cursor, recommender: Recommender) -> State:
    return State(*one_row(cursor, recommender, "state"))


def streamed(cursor: Cursor, query: sql.Composed, values: Sequence[Any] | None = None) -> Iterator[tuple[Any, ...]]:
    """A query's rows, a few thousand at a time."""
    with psycopg.ServerCursor(cursor.connection, "pycbf", row_factory=tuple_row) as rows:
        rows.adapters.register_loader(psycopg.postgres.types["float4"].array_oid, RealArrayLoader)
        rows.itersize = _FETCHED
        yield from rows.execute(query, values, binary=True)


def read_items(
    cursor: Cursor, recommender: Recommender, fields: Mapping[str, Any], only: Sequence[Key] | None = None
) -> tuple[Catalogue, dict[str, Sequence[Any]]]:
    """The items in key order, with slots from 0, and the values of each field."""
    cursor.execute(recommender.statement("field_expressions"), [Jsonb(fields)])
    names, values, hashable = zip(*cursor.fetchall(), strict=True)
    item = {name: sql.SQL(text) for name, text in one_row(cursor, recommender, "item_expressions")[0].items()}
    query = recommender.statement(
        "content",
        **item,
        items=sql.SQL(recommender.items),
        values=sql.SQL(", ".join(values)),
        hashable=sql.SQL(", ".join(hashable)),
        chosen=sql.SQL("TRUE") if only is None else sql.SQL("{} = ANY({})").format(item["key"], list(only)),
    )
    columns = list(zip(*streamed(cursor, query), strict=True)) or [()] * (5 + len(names))
    keys, tenants, digests, eligible, unexpired, *content = columns
    for key, following in pairwise(keys):
        if key == following:
            raise ItemError(
                f"{recommender.items} has more than one row with {recommender.item_key} = {key}",
                "Each item needs a key of its own. Remove the duplicates, or name another item_key.",
                key,
            )
    is_eligible, is_unexpired = np.array(eligible, bool), np.array(unexpired, bool)
    catalogue = Catalogue(
        list(keys),
        np.arange(len(keys), dtype=np.int32),
        list(tenants),
        list(digests),
        listed=is_eligible & is_unexpired,
        dormant=~is_eligible & is_unexpired,
    )
    return catalogue, dict(zip(names, content, strict=True))


def read_vectors(cursor: Cursor, recommender: Recommender, after: int = -1) -> tuple[Catalogue, Vectors]:
    """The stored items with a slot above `after`, in key order. The server would sort their bulk on disk."""
    shape = one_row(cursor, recommender, "shape")
    rows = streamed(cursor, recommender.statement("vectors"), [after])
    columns: list[list[Any]] = [[] for _ in range(6)]
    parts = [unpacked_vectors([], *shape)]
    while batch := list(islice(rows, _FETCHED)):
        *plain, sparse, dense = zip(*batch, strict=True)
        parts.append(unpacked_vectors(list(zip(sparse, dense, strict=True)), *shape))
        for column, values in zip(columns, plain, strict=True):
            column += values
    order = key_order(cursor, recommender, np.array(columns[1], np.int32), after)
    keys, slots, tenants, digests, listed, dormant = (np.array(column, object)[order] for column in columns)
    catalogue = Catalogue(
        keys.tolist(),
        slots.astype(np.int32),
        tenants.tolist(),
        digests.tolist(),
        listed.astype(bool),
        dormant.astype(bool),
    )
    vectors = stacked(parts)
    del parts
    return catalogue, vectors[order]


def key_order(cursor: Cursor, recommender: Recommender, held: NDArray[np.int32], after: int = -1) -> NDArray[np.intp]:
    """Where in `held` each stored slot above `after` is, in key order. Only the server knows how the keys sort."""
    place_of = np.empty(held.max(initial=0) + 1, np.intp)
    place_of[held] = np.arange(len(held))
    packed = cursor.execute(recommender.statement("slots_by_key"), [after], binary=True).fetchall()[0]
    return np.asarray(place_of[unpacked_integers(packed)[0]], np.intp)


def read_users(
    cursor: Cursor,
    recommender: Recommender,
    catalogue: Catalogue,
    like_threshold: float | None,
    only: Sequence[Key] | None = None,
    capped: bool = True,
) -> Iterator[Users]:
    """The users' histories, without the items that are not in the catalogue, in one or more blocks."""
    rows = streamed(cursor, recommender.statement("snapshots"), [only and list(only), like_threshold, capped])
    for block in in_blocks(rows, 7):
        snapshots = [Snapshot(*row[:7]) for row in block]
        keys, hidden, rated, happened = zip(*(row[7:] for row in block), strict=True) if block else [()] * 4
        histories = Histories(
            *pairs_of(keys, catalogue),
            _floats(snapshot.weights for snapshot in snapshots),
            np.fromiter(chain.from_iterable(hidden), np.bool_),
            _floats(rated) if recommender.rating_column else None,
            _floats(happened, 8) if recommender.time_column else None,
        )
        yield Users(snapshots, histories.where(histories.items != GONE))


def in_blocks(users: Iterable[Row], history: int) -> Iterator[list[Row]]:
    """At least one block. The column `history` of a user's row has a value for each of their items."""
    block: list[Row] = []
    pairs = 0
    for user in users:
        if len(block) >= BLOCK_USERS or pairs >= BLOCK_PAIRS:
            yield block
            block, pairs = [], 0
        block.append(user)
        pairs += len(user[history])
    yield block


def pairs_of(
    histories: Sequence[Sequence[Key]], catalogue: Catalogue
) -> tuple[tuple[int, int], NDArray[np.int32], NDArray[np.int32]]:
    """The shape, users and items of `Histories`. An item that is not in the catalogue has the row GONE."""
    users = np.repeat(np.arange(len(histories), dtype=np.int32), [len(keys) for keys in histories])
    rows = map(catalogue.rows.get, chain.from_iterable(histories), repeat(GONE))
    return (len(histories), len(catalogue)), users, np.fromiter(rows, np.int32, len(users))


def _floats(arrays: Iterable[bytes], size: int = 4) -> NDArray[Any]:
    return unpacked_floats(b"".join([bytes(20), *(array[20:] for array in arrays)]), size)
