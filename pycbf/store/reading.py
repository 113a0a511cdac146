"""Reading the application's items and interactions, and a fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import psycopg
from psycopg import sql
from psycopg.rows import tuple_row
from psycopg.types.json import Jsonb

from pycbf.catalogue import Catalogue, Key, Snapshot, Users
from pycbf.features.columns import ItemError
from pycbf.histories import Histories
from pycbf.store.binary import RealArrayLoader, unpacked_floats, unpacked_vectors
from pycbf.store.registry import Recommender
from pycbf.store.statements import Cursor
from pycbf.vectors import Vectors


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
        rows.itersize = 5000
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
    """The stored items with a slot above `after`, in key order."""
    features, width = one_row(cursor, recommender, "shape")
    columns = list(zip(*streamed(cursor, recommender.statement("vectors"), [after]), strict=True)) or [()] * 8
    keys, slots, tenants, digests, listed, dormant, sparse, dense = columns
    catalogue = Catalogue(
        list(keys),
        np.array(slots, np.int32),
        list(tenants),
        list(digests),
        np.array(listed, bool),
        np.array(dormant, bool),
    )
    return catalogue, unpacked_vectors(list(zip(sparse, dense, strict=True)), features, width)


def read_users(
    cursor: Cursor,
    recommender: Recommender,
    catalogue: Catalogue,
    like_threshold: float | None,
    only: Sequence[Key] | None = None,
    capped: bool = True,
) -> Users:
    """The users' histories, without the items that are not in the catalogue."""
    snapshots, items, weights, hides, ratings, times = [], [], [], [], [], []
    for row in streamed(cursor, recommender.statement("snapshots"), [only and list(only), like_threshold, capped]):
        snapshots.append(Snapshot(*row[:7]))
        keys, hidden, rated, happened = row[7:]
        items.append(np.fromiter(map(catalogue.rows.get, keys, repeat(-1)), np.int32, len(keys)))
        weights.append(unpacked_floats(snapshots[-1].weights))
        hides.append(np.array(hidden, bool))
        ratings.append(unpacked_floats(rated or b""))
        times.append(unpacked_floats(happened or b"", 8))

    def joined(parts: list[Any], dtype: type) -> Any:
        return np.concatenate([np.empty(0, dtype), *parts])

    histories = Histories(
        (len(snapshots), len(catalogue)),
        np.repeat(np.arange(len(snapshots), dtype=np.int32), [len(rows) for rows in items]),
        joined(items, np.int32),
        joined(weights, np.float32),
        joined(hides, np.bool_),
        joined(ratings, np.float32) if recommender.rating_column else None,
        joined(times, np.float64) if recommender.time_column else None,
    )
    return Users(snapshots, histories.where(histories.items >= 0))
