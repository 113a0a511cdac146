"""The trained signals in the database."""

import io
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from psycopg.types.json import Jsonb
from scipy.sparse import csr_array

from pycbf.catalogue import Users
from pycbf.model import source
from pycbf.models.options import SIGNALS, STRATEGIES, StrategyOptions
from pycbf.models.ridge import ContentMap
from pycbf.models.signals import Signals
from pycbf.store.binary import DIMENSIONS, RAW, packed_vectors, unpacked_vectors
from pycbf.store.reading import streamed
from pycbf.store.registry import Recommender
from pycbf.store.statements import Cursor
from pycbf.vectors import Vectors, dense_only

ITEM_COLUMNS = {
    "origin": "int4", "warmth": "float4", "prior": "float4", "links": RAW, "factors": RAW, "history_factors": RAW,
}  # fmt: skip


class Training(NamedTuple):
    options: StrategyOptions
    content_map: ContentMap
    rate: float


def item_values(signals: Signals | None, rows: Any) -> Iterator[Sequence[Any]]:
    """The values of ITEM_COLUMNS for some rows. An item's origin is its row at the fit."""
    if signals is None:
        yield from repeat((None,) * len(ITEM_COLUMNS), len(rows))
        return
    as_candidate = packed_vectors(Vectors(signals.links[rows], signals.factors[rows]).storable())
    as_liked = packed_vectors(dense_only(signals.history_factors[rows]))
    numbers = rows.tolist(), signals.warmth[rows].tolist(), signals.prior[rows].tolist()
    for *plain, candidate, liked in zip(*numbers, as_candidate, as_liked, strict=True):
        yield (*plain, *candidate, liked[1])


def write_training(cursor: Cursor, recommender: Recommender, options: StrategyOptions, signals: Signals) -> None:
    arrays = io.BytesIO()
    np.savez(arrays, **vars(signals.content_map))
    cursor.execute(
        recommender.statement("write_training"),
        {
            "strategy": options.strategy,
            "rate": float(signals.rate),
            "seen_weight": options.seen_weight,
            "options": Jsonb(options.model_dump(mode="json")),
            "content_map": arrays.getvalue(),
        },
    )
    for strategy in STRATEGIES:
        for row in options.rows(strategy):
            parts = [
                [float(getattr(getattr(row, name), part)) for name in SIGNALS] for part in ("new", "known", "power")
            ]
            cursor.execute(
                recommender.statement("write_blend"), [strategy, row.min_likes, source(strategy, row), *parts]
            )


def read_training(cursor: Cursor, recommender: Recommender) -> Training | None:
    trained = cursor.execute(recommender.statement("training"), binary=True).fetchone()
    if trained is None:
        return None
    settings, arrays, rate = trained
    content_map = ContentMap(**np.load(io.BytesIO(arrays), allow_pickle=False))
    return Training(StrategyOptions.model_validate(settings), content_map, rate)


def read_signals(
    cursor: Cursor, recommender: Recommender, vectors: Vectors, after: int = -1
) -> tuple[StrategyOptions, Signals | None, NDArray[np.int32]]:
    """The options as trained; and the signals and origins of the items of `read_vectors`. Links lead from origins."""
    if (training := read_training(cursor, recommender)) is None:
        return StrategyOptions(), None, np.empty(0, np.int32)
    options, content_map, rate = training
    width = len(content_map.offset) - 1
    columns = list(zip(*streamed(cursor, recommender.statement("signals"), [after]), strict=True)) or [()] * 6
    origins, warmth, prior, links, factors, history_factors = columns
    as_candidate = unpacked_vectors(list(zip(links, factors, strict=True)), DIMENSIONS, width)
    as_liked = unpacked_vectors([(None, packed) for packed in history_factors], 0, width)
    signals = Signals(
        coefficients=vectors[:0],
        rate=rate,
        links=as_candidate.sparse,
        history_factors=as_liked.dense,
        factors=as_candidate.dense,
        prior=np.array(prior, np.float32),
        warmth=np.array(warmth, np.float32),
        content_map=content_map,
    )
    return options, signals, np.array(origins, np.int32)


def read_coefficients(cursor: Cursor, recommender: Recommender, users: Users, vectors: Vectors) -> Vectors:
    """The users' learned coefficients, with the step that SQL takes for what they have done since."""
    keys = [
        [snapshot.user_id for snapshot in users.snapshots],
        [snapshot.tenant for snapshot in users.snapshots],
    ]
    rows = list(streamed(cursor, recommender.statement("coefficients"), keys))
    shape = vectors.sparse.shape[1], vectors.dense.shape[1]
    learned, step = (
        unpacked_vectors([(row[at], row[at + 1]) for row in rows], *shape).scaled(
            np.array([row[at + 2] for row in rows])
        )
        for at in (0, 3)
    )
    return Vectors(learned.sparse + step.sparse, learned.dense + step.dense)


def by_row(links: csr_array, origins: Any) -> csr_array:
    """Links from today's rows instead of from origins. An origin of -1 is none."""
    width = max(links.indices.max(initial=0), origins.max(initial=0)) + 1
    known = np.flatnonzero(origins >= 0)
    moved = csr_array((np.ones(len(known), np.float32), (origins[known], known)), (width, len(origins)))
    return csr_array((links.data, links.indices, links.indptr), (len(origins), width)) @ moved
