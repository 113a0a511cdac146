"""Finding the items that have changed since their vectors were stored, and replacing those vectors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pycbf.catalogue import Catalogue, Key
from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.models.signals import Signals
from pycbf.store.binary import packed_vectors
from pycbf.store.reading import State, one_row, read_state, streamed
from pycbf.store.registry import Recommender
from pycbf.store.signals import Training, item_values, read_training
from pycbf.store.statements import Cursor
from pycbf.store.writing import Writer
from pycbf.vectors import Vectors


class Change(NamedTuple):
    key: Key
    digest: int | None
    kind: Literal["added", "edited", "deleted", "relisted"]
    is_rejected: bool  # an earlier sync could not encode this very content


@dataclass(frozen=True)
class Fitted:
    """What it takes to encode an item as the last fit would have."""

    state: State
    fields: dict[str, Any]
    encoder: Encoder
    training: Training | None

    @classmethod
    def read(cls, writer: Writer) -> Self:
        cursor, recommender = writer.cursor, writer.recommender
        fields, learned = one_row(cursor, recommender, "encoder")
        schema = {"feature": pl.Int32, "field": pl.String, "term": pl.String, "weight": pl.Float32}
        features = pl.DataFrame(list(streamed(cursor, recommender.statement("features"))), schema, orient="row")
        encoder = Encoder.restore(parse_fields(fields), learned, features)
        return cls(read_state(cursor, recommender), fields, encoder, read_training(cursor, recommender))


@dataclass(frozen=True)
class Encoded:
    catalogue: Catalogue
    vectors: Vectors
    unknown_terms: int
    terms: int


def read_changes(cursor: Cursor, recommender: Recommender, since: str | None) -> list[Change]:
    """`since`, a horizon that was read before an earlier call, may spare reading the rows that are older."""
    return [Change(*row) for row in cursor.execute(recommender.statement("changes"), [since])]


def replace_items(writer: Writer, fitted: Fitted, parts: Sequence[Encoded], deleted: Sequence[Key]) -> None:
    """Give the encoded items new slots. One that training knew keeps its trained signals."""
    keys = [key for part in parts for key in part.catalogue.keys]
    if not keys and not deleted:
        return
    removal = writer.cursor.execute(writer.recommender.statement("remove_items"), [[*keys, *deleted]], binary=True)
    trained = {key: signals for key, *signals in removal}
    first = read_state(writer.cursor, writer.recommender).last_slot + 1
    rows = (row for part in parts for row in _rows(part, fitted.training, trained))
    writer.copy("vectors", writer.vector_columns, ((slot, *row) for slot, row in enumerate(rows, first)))
    counts = {
        "slots": max(len(keys), 1),
        "items": len(keys) + len(deleted),
        "terms": sum(part.terms for part in parts),
        "unknown": sum(part.unknown_terms for part in parts),
    }
    writer.run("count_synced", counts)


def replace_rejects(writer: Writer, tried: Sequence[Change], errors: Mapping[Key, str]) -> None:
    writer.run("delete_rejects", [[change.key for change in tried]])
    rows = ((change.key, change.digest, errors[change.key]) for change in tried if change.key in errors)
    writer.copy("rejects", {"item_id": writer.recommender.item_type, "digest": "int8", "error": "text"}, rows)


def _rows(part: Encoded, training: Training | None, trained: Mapping[Key, Sequence[Any]]) -> Iterator[Sequence[Any]]:
    items = part.catalogue
    plain = zip(items.listed.tolist(), items.digests, items.keys, items.tenants, strict=True)
    guessed = item_values(training and _from_content(training, part.vectors), np.arange(len(items)))
    for key, values, vector, (_, *signals) in zip(
        items.keys, plain, packed_vectors(part.vectors), guessed, strict=True
    ):
        yield (*values, *vector, *trained.get(key, (None, *signals)))  # no link leads from it, so it has no origin


def _from_content(training: Training, vectors: Vectors) -> Signals:
    history_factors, factors, prior = training.content_map.apply(vectors)
    return Signals(
        coefficients=vectors[:0],
        rate=training.rate,
        links=csr_array((len(vectors), 0), dtype=np.float32),
        history_factors=history_factors,
        factors=factors,
        prior=prior,
        warmth=np.zeros(len(vectors), np.float32),
        content_map=training.content_map,
    )
