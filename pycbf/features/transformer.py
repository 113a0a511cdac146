"""The encoder as a scikit-learn transformer, for use without a database."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pycbf.errors import CbfError
from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.histories import Histories
from pycbf.vectors import Vectors


class ItemVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a pandas or Polars frame of items into a sparse matrix of unit rows.

    `fields` is as in `create_recommender`. Once fitted, `encoder_.features` is the table of features.
    Selection needs `histories`, whose item numbers are the frame's row numbers.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = fields

    def fit(self, X: Any, y: Any = None, histories: Histories | None = None) -> Self:
        self.fit_transform(X, histories=histories)
        return self

    def fit_transform(self, X: Any, y: Any = None, histories: Histories | None = None) -> csr_array:
        fields = parse_fields(self.fields)
        self.encoder_, vectors = Encoder.fit(
            fields, _columns(X, fields), keys=_keys(X), histories=[histories] if histories else []
        )
        return _joined(vectors)

    def transform(self, X: Any) -> csr_array:
        check_is_fitted(self)
        return _joined(self.encoder_.transform(_columns(X, self.encoder_.fields), keys=_keys(X)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        kept = self.encoder_.features.filter("kept")
        names = (kept["field"] + "=" + kept["label"]).to_list()
        for field, (start, stop) in self.encoder_.dense_spans.items():
            names += [f"{field}[{dimension}]" for dimension in range(stop - start)]
        return np.array(names, dtype=object)


def _names(frame: Any) -> list[str]:
    if not hasattr(frame, "columns"):
        raise CbfError(f"the items are a {type(frame).__name__}", "Give a pandas or Polars data frame.")
    return [name for name in frame.columns if isinstance(name, str)]


def _keys(frame: Any) -> list[Any]:
    return list(getattr(frame, "index", range(len(frame))))


def _columns(frame: Any, fields: Collection[str]) -> dict[str, list[Any]]:
    """Each field's values; a name with dots may be a path into a column of objects."""
    names = _names(frame)
    columns = {}
    for field in fields:
        name, *path = [field] if field in names else field.split(".")
        if name not in names:
            raise CbfError(f'field "{field}" is not a column of the items', f"They are {', '.join(names)}.")
        series = frame[name]
        if hasattr(series, "notna"):  # pandas has several ways to say None
            series = series.astype(object).where(series.notna(), None)
        values = series.to_list()
        for key in path:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
        columns[field] = values
    return columns


def _joined(vectors: Vectors) -> csr_array:
    return hstack([vectors.sparse, csr_array(vectors.dense)], format="csr")
