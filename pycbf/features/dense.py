"""Existing vectors, from a pgvector, array or JSON column."""

import json
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycbf.features.columns import Column, is_missing
from pycbf.features.fields import Vector

Matrix = NDArray[np.float32]

_HINT = "Give every item an array of finite numbers of one length, or NULL."


def learn_vectors(field: Vector, column: Column) -> dict[str, Any]:
    """The width is the commonest one, so that the odd item is the one that gets named."""
    widths = Counter(len(vector) for vector in column.each(_vector, _HINT) if len(vector))
    width = widths.most_common(1)[0][0] if widths else 0
    if not (field.standardize and width):
        return {"width": width}
    matrix, known = _stacked(column, width)
    deviation = matrix[known].std(axis=0, dtype=np.float64)
    mean = matrix[known].mean(axis=0, dtype=np.float64)
    return {"width": width, "mean": mean.tolist(), "deviation": np.where(deviation, deviation, 1).tolist()}


def vector_matrix(
    column: Column, width: int, mean: list[float] | None = None, deviation: list[float] | None = None
) -> Matrix:
    """A row for each item; zeros where it has no vector."""
    if not width:
        return np.zeros((len(column.values), 0), np.float32)
    matrix, known = _stacked(column, width)
    if mean and deviation:
        matrix[known] = (matrix[known] - mean) / deviation
    return matrix


def _stacked(column: Column, width: int) -> tuple[Matrix, NDArray[np.bool_]]:
    matrix = np.zeros((len(column.values), width), np.float32)
    known = np.zeros(len(matrix), bool)
    for row, vector in enumerate(column.each(_vector, _HINT)):
        if len(vector) == width:
            matrix[row], known[row] = vector, True
        elif len(vector):
            raise column.fault(row, f"has {len(vector)} dimensions, not {width}", _HINT)
    for row in np.flatnonzero(~np.isfinite(matrix).all(axis=1)).tolist():
        raise column.fault(row, "holds NaN, NULL or an infinite value", _HINT)
    return matrix, known


def _vector(value: Any) -> Matrix:
    if isinstance(value, str):  # pgvector's text form is JSON
        value = json.loads(value or "null")
    vector = np.asarray([] if is_missing(value) else value, np.float32)
    if vector.ndim != 1:
        raise ValueError("it is not a flat array")
    return vector
