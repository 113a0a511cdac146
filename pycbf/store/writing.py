"""Writing a model's tables. Rows are deleted and copied, never truncated or swapped, so no reader waits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from psycopg.pq import TransactionStatus
from psycopg.types.json import Jsonb

from pycbf.catalogue import Catalogue, Users
from pycbf.features.encoder import Encoder
from pycbf.rankings import Rankings, Shortlists
from pycbf.store.binary import RAW, copy_in, packed_integers, packed_vectors
from pycbf.store.registry import Recommender
from pycbf.store.statements import Connection, Cursor, job_transaction, statement
from pycbf.vectors import Vectors

_FEATURE_COLUMNS = {
    "feature": "int4", "field": "text", "term": "text", "label": "text", "document_frequency": "int8",
    "idf": "float8", "weight": "float4", "gini": "float8", "entropy": "float8", "chi2": "float8",
    "deviation": "float8",
}  # fmt: skip


class Writer:
    """Writes to one recommender within one transaction."""

    def __init__(self, cursor: Cursor, recommender: Recommender) -> None:
        self.cursor = cursor
        self.recommender = recommender

    def run(self, file: str, values: Any = None) -> Cursor:
        return self.cursor.execute(self.recommender.statement(file), values)

    def copy(self, table: str, columns: dict[str, str], rows: Any) -> None:
        copy_in(self.cursor, sql.Identifier(f"cbf_{self.recommender.name}", table), columns, rows)

    def encoder(self, encoder: Encoder) -> None:
        self.run(
            "write_encoder",
            [Jsonb(self.recommender.fields), Jsonb(encoder.state), Jsonb(encoder.dense_spans)],
        )
        rows = encoder.features.select(list(_FEATURE_COLUMNS)).with_row_index("ordinal").iter_rows()
        self.copy("features", {"ordinal": "int4"} | _FEATURE_COLUMNS, rows)

    def vectors(self, catalogue: Catalogue, vectors: Vectors) -> None:
        columns = {
            "slot": "int4", "listed": "bool", "digest": "int8", "item_id": self.recommender.item_type,
            "tenant": "text", "sparse": RAW, "dense": RAW,
        }  # fmt: skip
        about = (
            catalogue.slots.tolist(),
            catalogue.listed.tolist(),
            catalogue.digests,
            catalogue.keys,
            catalogue.tenants,
        )
        rows = zip(*about, packed_vectors(vectors), strict=True)
        self.copy("vectors", columns, ((*row, *packed) for *row, packed in rows))

    def neighbours(self, slots: NDArray[np.int32], rankings: Rankings) -> None:
        rows = zip(slots.tolist(), *_packed(rankings), strict=True)
        self.copy("neighbours", {"slot": "int4", "slots": RAW, "scores": RAW}, rows)

    def tenants(self, catalogue: Catalogue, hubs: Mapping[str, list[int]]) -> None:
        rows = ((tenant, len(members), hubs[tenant]) for tenant, members in catalogue.tenant_rows.items())
        self.copy("tenants", {"tenant": "text", "items": "int4", "hubs": "int4[]"}, rows)

    def shortlists(self, users: Users, shortlists: Shortlists, last_slot: int) -> None:
        columns = {
            "user_id": self.recommender.user_type, "tenant": "text", "fingerprint": "numeric",
            "anchor": "timestamptz", "marks": RAW, "item_ids": RAW, "weights": RAW, "sparse": RAW, "dense": RAW,
            "summed": "int4", "scale": "float8", "slots": RAW, "scores": RAW, "last_slot": "int4",
        }  # fmt: skip
        parts = zip(
            users.snapshots,
            packed_vectors(shortlists.means),
            shortlists.summed.tolist(),
            shortlists.scales.tolist(),
            *_packed(shortlists.rankings),
            strict=True,
        )
        self.copy("shortlists", columns, ((*user, *mean, *rest, last_slot) for user, mean, *rest in parts))


@contextmanager
def writing(connection: Connection, recommender: Recommender) -> Iterator[Writer]:
    """One transaction, in which no other job writes to this recommender."""
    with job_transaction(connection) as cursor:
        cursor.execute(statement("lock"), [recommender.name])
        yield Writer(cursor, recommender)


def vacuum(connection: Connection, recommender: Recommender) -> None:
    """Make room for the next job's rows now. Inside a transaction, that is left to autovacuum."""
    if connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
        connection.execute(recommender.statement("vacuum"))


def _packed(rankings: Rankings) -> tuple[Iterator[bytes], Iterator[bytes]]:
    lengths = np.count_nonzero(rankings.scores, axis=1)
    return packed_integers(rankings.slots, lengths), packed_integers(rankings.scores, lengths)
