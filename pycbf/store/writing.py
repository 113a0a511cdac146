"""Writing a model's tables. Rows are deleted and copied, never truncated or swapped, so no reader waits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from psycopg.pq import TransactionStatus
from psycopg.types.json import Jsonb

from pycbf.catalogue import Catalogue, Users
from pycbf.features.encoder import Encoder
from pycbf.model import Model, Shortlists
from pycbf.rankings import Rankings
from pycbf.store.binary import RAW, copy_in, packed_integers, packed_vectors
from pycbf.store.registry import Recommender
from pycbf.store.signals import ITEM_COLUMNS, item_values
from pycbf.store.statements import Connection, Cursor, job_transaction, statement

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

    @property
    def vector_columns(self) -> dict[str, str]:
        return {
            "slot": "int4", "listed": "bool", "digest": "int8", "item_id": self.recommender.item_type,
            "tenant": "text", "sparse": RAW, "dense": RAW,
        } | ITEM_COLUMNS  # fmt: skip

    def vectors(self, model: Model, rows: NDArray[np.intp]) -> None:
        """Some rows of the catalogue, in the order given."""
        items = model.catalogue
        slots, listed = items.slots.tolist(), items.listed.tolist()
        parts = (
            (
                slots[row],
                listed[row],
                items.digests[row],
                items.keys[row],
                items.tenants[row],
                *vector,
                *signals,
            )
            for block in np.array_split(rows, len(rows) // 10_000 + 1)
            for row, vector, signals in zip(
                block.tolist(),
                packed_vectors(model.vectors[block]),
                item_values(model.signals, block),
                strict=True,
            )
        )
        self.copy("vectors", self.vector_columns, parts)

    def neighbours(self, catalogue: Catalogue, blended: bool, rankings: Rankings) -> None:
        """Every item's list, in the order of the slots."""
        parts = (
            part
            for some in np.array_split(np.argsort(catalogue.slots), len(catalogue) // 50_000 + 1)
            for part in zip(
                catalogue.slots[some].tolist(),
                repeat(blended),
                *_packed(catalogue, Rankings(rankings.rows[some], rankings.scores[some])),
            )
        )
        self.copy("neighbours", {"slot": "int4", "blended": "bool", "slots": RAW, "scores": RAW}, parts)

    def tenants(self, catalogue: Catalogue, hubs: Mapping[str, list[int]]) -> None:
        rows = (
            (tenant, len(members), catalogue.slots[hubs[tenant]].tolist())
            for tenant, members in catalogue.tenant_rows.items()
        )
        self.copy("tenants", {"tenant": "text", "items": "int4", "hubs": "int4[]"}, rows)

    def shortlists(self, catalogue: Catalogue, users: Users, shortlists: Shortlists, last_slot: int) -> None:
        columns = {
            "user_id": self.recommender.user_type, "tenant": "text", "fingerprint": "numeric",
            "anchor": "timestamptz", "marks": RAW, "item_ids": RAW, "weights": RAW, "sparse": RAW, "dense": RAW,
            "learned": RAW, "learned_dense": RAW, "summed": "int4", "scale": "float8", "source": "text",
            "slots": RAW, "scores": RAW, "strategy": "text", "last_slot": "int4",
        }  # fmt: skip
        learned = shortlists.coefficients
        parts = zip(
            users.snapshots,
            packed_vectors(shortlists.means),
            repeat((None, None), len(users)) if learned is None else packed_vectors(learned),
            shortlists.summed.tolist(),
            shortlists.scales.tolist(),
            shortlists.sources,
            *_packed(catalogue, shortlists.rankings),
            strict=True,
        )
        rows = ((*user, *mean, *own, *rest, shortlists.strategy, last_slot) for user, mean, own, *rest in parts)
        self.copy("shortlists", columns, rows)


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


def _packed(catalogue: Catalogue, rankings: Rankings) -> tuple[Iterator[bytes], Iterator[bytes]]:
    lengths = np.count_nonzero(rankings.scores, axis=1)
    slots = np.append(catalogue.slots, np.int32(0))  # padding points at row 0, even if every item was deleted
    return packed_integers(slots[rankings.rows], lengths), packed_integers(rankings.scores, lengths)
