"""Encodes only the contents that the cache lacks."""

import hashlib
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pycbf.errors import CbfError
from pycbf.features.columns import Column
from pycbf.features.dense import Matrix
from pycbf.features.fields import Embedding, Image
from pycbf.features.markup import text_chunks, without_markup
from pycbf.features.pretrained.base import Model, Unreadable
from pycbf.features.pretrained.models import find_model
from pycbf.features.pretrained.places import image_bytes
from pycbf.progress import Advance

MAX_CHARACTERS = 20_000  # of a text; models read less than this
_BATCH_ITEMS = 1024
_BATCH_BYTES = 64_000_000


class EmbeddingCache(Protocol):
    """Vectors by the identity of a model and the SHA-256 digest of a content."""

    def get(self, model: str, digests: list[bytes]) -> dict[bytes, NDArray[np.float32]]: ...

    def put(self, model: str, vectors: dict[bytes, NDArray[np.float32]]) -> None: ...


def identify(field: Embedding | Image) -> dict[str, Any]:
    return {"identity": find_model(field).identity}


def embedded(
    field: Embedding | Image, column: Column, cache: EmbeddingCache | None, advance: Advance, identity: str
) -> Matrix:
    """A row for each item, zeros where it has no content; no columns if none has any."""
    model = find_model(field)
    if model.identity != identity:
        raise CbfError(
            f'the model "{field.model}" of field "{column.name}" has changed since the last fit',
            "Fit again, so that all items are encoded by one model.",
        )
    matrix = np.zeros((len(column.values), 0), np.float32)
    for batch in _batches(_contents(field, column)):
        for row, vector in _vectors(model, batch, column, cache).items():
            if not matrix.shape[1]:
                matrix = np.zeros((len(matrix), len(vector)), np.float32)
            if len(vector) != matrix.shape[1]:
                raise CbfError(
                    f'the model "{field.model}" gave {len(vector)} dimensions after {matrix.shape[1]}',
                    "If another model now answers to this name, give it a name of its own.",
                )
            matrix[row] = vector
        advance(len(batch))
    return matrix


def _contents(field: Embedding | Image, column: Column) -> Iterator[bytes]:
    if isinstance(field, Image):
        yield from column.each(image_bytes, "Give the bytes of an image, its path, or NULL.")
        return
    for texts in text_chunks(column.values):
        plain = without_markup(texts).str.replace_all(r"\s+", " ").str.strip_chars().str.head(MAX_CHARACTERS)
        yield from ((field.prefix + text).encode() if text else b"" for text in plain)


def _batches(contents: Iterator[bytes]) -> Iterator[dict[int, bytes]]:
    batch: dict[int, bytes] = {}
    size = 0
    for row, content in enumerate(contents):
        batch[row] = content
        size += len(content)
        if len(batch) == _BATCH_ITEMS or size > _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    yield batch


def _vectors(model: Model, batch: dict[int, bytes], column: Column, cache: EmbeddingCache | None) -> dict[int, Matrix]:
    digests = {row: hashlib.sha256(content).digest() for row, content in batch.items() if content}
    known = dict(cache.get(model.identity, list(set(digests.values())))) if cache is not None else {}
    missing = {digest: row for row, digest in digests.items() if digest not in known}
    if missing:
        rows = list(missing.values())
        try:
            encoded = model.encode([batch[row] for row in rows])
        except Unreadable as error:
            raise column.fault(rows[error.position], error.problem, "Mend it, or set it to NULL.") from None
        for position in np.flatnonzero(~np.isfinite(encoded).all(axis=1)):
            raise column.fault(rows[position], "got NaN from the model", "Check the model.")
        fresh = dict(zip(missing, encoded, strict=True))
        if cache is not None:
            cache.put(model.identity, fresh)
        known |= fresh
    return {row: known[digest] for row, digest in digests.items()}
