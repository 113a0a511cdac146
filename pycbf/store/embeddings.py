"""The cache of embeddings, by model and content."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pycbf.store.registry import Recommender
from pycbf.store.statements import Connection, Cursor, transaction


@dataclass
class StoredEmbeddings:
    """Each `put` commits by itself, so a job that is killed keeps what it has paid for."""

    connection: Connection
    recommender: Recommender
    used: set[tuple[str, bytes]] = field(default_factory=set)

    def get(self, model: str, digests: list[bytes]) -> dict[bytes, NDArray[np.float32]]:
        self.used.update((model, digest) for digest in digests)
        with transaction(self.connection) as cursor:
            cursor.execute(self.recommender.statement("read_embeddings"), [model, digests], binary=True)
            return {digest: np.frombuffer(embedding, "<f4") for digest, embedding in cursor}

    def put(self, model: str, vectors: dict[bytes, NDArray[np.float32]]) -> None:
        packed = [vector.astype("<f4").tobytes() for vector in vectors.values()]
        with transaction(self.connection) as cursor:
            cursor.execute(self.recommender.statement("write_embeddings"), [model, list(vectors), packed])

    def prune(self, cursor: Cursor) -> None:
        """Drop every embedding that was not asked for."""
        columns = [[model for model, _ in self.used], [digest for _, digest in self.used]]
        cursor.execute(self.recommender.statement("prune_embeddings"), columns)
