"""PostgreSQL's and pgvector's binary formats, cut straight from NumPy arrays."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from scipy.sparse import csr_array

from pycbf.store.statements import Cursor, statement
from pycbf.vectors import Vectors

DIMENSIONS = 1_000_000_000  # of every sparsevec, whatever the vocabulary
_INT4_OID = 23
_BLOCK = 10_000

# Binary COPY sends no types, so a value that is already in its column's format goes as bytea.
RAW = "bytea"


def copy_in(cursor: Cursor, table: sql.Identifier, columns: dict[str, str], rows: Iterable[Sequence[Any]]) -> None:
    """Append rows to a table; `columns` gives each column's name and the type that its values are sent as."""
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    with cursor.copy(statement("copy_in", table=table, columns=names)) as copy:
        copy.set_types(list(columns.values()))
        for row in rows:
            copy.write_row(row)


def packed_vectors(vectors: Vectors) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Each row as a sparsevec and a vector; both are None for an empty row."""
    width = vectors.dense.shape[1]
    dense_header = struct.pack(">hh", width, 0)
    for first in range(0, len(vectors), _BLOCK):
        block = vectors[first : first + _BLOCK]
        places = block.sparse.indices.astype(">i4").tobytes()
        values = block.sparse.data.astype(">f4").tobytes()
        offsets = (block.sparse.indptr.astype(np.int64) * 4).tolist()
        # pgvector takes a product that underflows for an error.
        dense = np.where(np.abs(block.dense) > 1e-20, block.dense, 0).astype(">f4")
        for row, has_dense in enumerate(np.count_nonzero(dense, axis=1).tolist()):
            start, stop = offsets[row], offsets[row + 1]
            if start == stop and not has_dense:
                yield None, None
                continue
            header = struct.pack(">iii", DIMENSIONS, (stop - start) // 4, 0)
            yield (
                header + places[start:stop] + values[start:stop],
                dense_header + dense[row].tobytes() if has_dense else None,
            )


def unpacked_vectors(packed: Sequence[tuple[bytes | None, bytes | None]], features: int, width: int) -> Vectors:
    """The reverse of `packed_vectors`."""
    bodies = [sparse[12:] if sparse else b"" for sparse, _ in packed]
    places = np.frombuffer(b"".join(body[: len(body) // 2] for body in bodies), ">i4").astype(np.int32)
    values = np.frombuffer(b"".join(body[len(body) // 2 :] for body in bodies), ">f4").astype(np.float32)
    offsets = np.cumsum([0] + [len(body) // 8 for body in bodies], dtype=np.int32)
    zeros = bytes(4 * width)
    dense = np.frombuffer(b"".join(row[4:] if row else zeros for _, row in packed), ">f4")
    return Vectors(
        csr_array((values, places, offsets), shape=(len(packed), features)),
        dense.astype(np.float32).reshape(len(packed), width),
    )


def packed_integers(rows: NDArray[np.int32], lengths: NDArray[np.intp]) -> Iterator[bytes]:
    """The first `lengths` values of each row as an integer[]."""
    for first in range(0, len(rows), _BLOCK):
        block, sizes = rows[first : first + _BLOCK], lengths[first : first + _BLOCK]
        words = np.empty((len(block), 5 + 2 * rows.shape[1]), ">i4")
        words[:, :5] = 1, 0, _INT4_OID, 0, 1  # dimensions, has NULLs, element type, length, lower bound
        words[:, 3] = sizes
        words[:, 5::2] = 4
        words[:, 6::2] = block
        for row, size in zip(words, sizes.tolist(), strict=True):
            yield row[: 5 + 2 * size].tobytes()


def unpacked_integers(arrays: Sequence[bytes], width: int | None = None) -> NDArray[np.int32]:
    """A row for each integer[], padded with 0 to `width`, by default to the longest."""
    bodies = [array[20:] for array in arrays]
    size = max(map(len, bodies)) if width is None else 8 * width
    words = np.frombuffer(b"".join(body.ljust(size, b"\0") for body in bodies), ">i4")
    return words[1::2].astype(np.int32).reshape(len(arrays), size // 8)


def unpacked_floats(array: Buffer, size: int = 4) -> NDArray[Any]:
    """A one-dimensional array of real (`size` 4) or double precision (8) without NULLs."""
    elements = np.frombuffer(array[20:], np.dtype([("size", ">i4"), ("value", f">f{size}")]))
    return elements["value"].astype(f"f{size}")


class RealArrayLoader(Loader):
    """Reads real[] into NumPy, as Python floats would take eight times the memory."""

    format = Format.BINARY

    def load(self, data: Buffer) -> NDArray[np.float32]:
        dimensions, has_nulls = struct.unpack_from(">ii", data)
        return np.array([np.nan], np.float32) if has_nulls or dimensions > 1 else unpacked_floats(data)
