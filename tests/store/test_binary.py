"""The binary formats, against what PostgreSQL and pgvector make of them."""

import numpy as np
import pytest
from psycopg import sql
from scipy.sparse import csr_array, random_array

from pycbf.store.binary import (
    DIMENSIONS,
    RAW,
    copy_in,
    packed_integers,
    packed_vectors,
    unpacked_floats,
    unpacked_vectors,
)
from pycbf.vectors import Vectors


def copy(db, types, *columns):
    db.execute(f"CREATE TABLE copied (n int, {', '.join(f'{name} {kind}' for name, kind in types.items())})")
    rows = ((n, *row) for n, row in enumerate(zip(*columns, strict=True)))
    copy_in(db.cursor(), sql.Identifier("copied"), {"n": "int4"} | dict.fromkeys(types, RAW), rows)


@pytest.mark.parametrize(("rows", "features", "width"), [(10_050, 40, 3), (30, 70_000, 0), (30, 0, 600)])
def test_vectors_arrive_and_come_back_bit_for_bit(db, rows, features, width):
    random = np.random.default_rng(rows)
    sparse = csr_array(random_array((rows, features), density=0.03, dtype=np.float32, random_state=random))
    dense = (random.normal(size=(rows, width)) * (random.random((rows, 1)) < 0.7)).astype(np.float32)
    copy(
        db,
        {"sparse": "sparsevec", "dense": "vector"},
        *zip(*packed_vectors(Vectors(sparse, dense)), strict=True),
    )

    as_text = db.execute("SELECT sparse::text, dense::real[] FROM copied ORDER BY n")
    for row, (text, values) in enumerate(as_text):
        own = slice(*sparse.indptr[row : row + 2])
        assert (text is None) == (own.start == own.stop and not dense[row].any())
        entries, dimensions = (text or f"{{}}/{DIMENSIONS}")[1:].split("}/")
        pairs = [entry.split(":") for entry in entries.split(",") if entry]
        assert int(dimensions) == DIMENSIONS
        assert [int(place) - 1 for place, _ in pairs] == sparse.indices[own].tolist()
        assert [np.float32(value) for _, value in pairs] == sparse.data[own].tolist()
        assert np.array_equal(np.float32(values or [0] * width), dense[row])

    sent = db.execute("SELECT sparsevec_send(sparse), vector_send(dense) FROM copied ORDER BY n").fetchall()
    back = unpacked_vectors(sent, features, width)
    assert (back.sparse != sparse).nnz == 0
    assert np.array_equal(back.dense, dense)


def test_integer_arrays_keep_their_values_and_lengths(db):
    random = np.random.default_rng(0)
    values = random.integers(-(2**31), 2**31, (10_050, 4), np.int32)
    lengths = random.integers(0, 5, len(values))
    copy(db, {"list": "int[]"}, packed_integers(values, lengths))
    assert db.execute("SELECT list, list = '{}' FROM copied ORDER BY n").fetchall() == [
        (row[:length].tolist(), length == 0) for row, length in zip(values, lengths, strict=True)
    ]


def test_float_arrays_are_read_as_postgresql_sends_them(db):
    for kind, size in [("real", 4), ("float8", 8)]:
        for values in ([], [1.5, -0.25, float("inf"), 2.0**100]):
            (sent,) = db.execute(f"SELECT array_send(%s::{kind}[])", [values]).fetchone()
            assert unpacked_floats(sent, size).tolist() == values
