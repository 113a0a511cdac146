import numpy as np

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields


def fit(values, kind="text", histories=None, cache=None, **options):
    """Fit one field, named f, of items with keys from 100."""
    fields = parse_fields({"f": {"kind": kind, **options}})
    keys = range(100, 100 + len(values))
    return Encoder.fit(fields, {"f": values}, keys=keys, histories=[histories] if histories else [], cache=cache)


def rows(vectors):
    return np.hstack([vectors.sparse.toarray(), vectors.dense])


def similarities(values, kind="text", **options):
    matrix = rows(fit(values, kind, **options)[1])
    return matrix @ matrix.T


def labels(values, kind="text", **options):
    return set(fit(values, kind, **options)[0].features.filter("kept")["label"])


def unit(values):
    return np.asarray(values) / np.linalg.norm(values, axis=-1, keepdims=True)


class MemoryCache:
    def __init__(self):
        self.vectors = {}

    def get(self, model, digests):
        return {digest: self.vectors[model, digest] for digest in digests if (model, digest) in self.vectors}

    def put(self, model, vectors):
        self.vectors |= {(model, digest): vector for digest, vector in vectors.items()}
