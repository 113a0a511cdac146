"""What field options do to quality.

python -m tests.benchmarks.features [quality | embeddings | languages]
"""

import sys

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.models.algebra import products
from pycbf.vectors import sparse_only
from tests.benchmarks.datasets import load
from tests.benchmarks.peers import SETS, Task, best_columns
from tests.features.helpers import MemoryCache

METHODS = ("gini", "entropy", "chi2", "deviation")
TEXT_OPTIONS = {
    "Defaults": {},
    "No stemming": {"stem": False},
    "BM25": {"bm25": True},
    **{f"Select by `{method}`": {"select": {"method": method}} for method in METHODS},
    **{f"Weighting by `{method}`": {"weighting": {"method": method}} for method in METHODS},
}


def ndcg(task, vectors):
    """Mean NDCG@10 of mean profiles."""
    likes = task.likes
    return task.ndcg(lambda users: products(vectors.summed(likes[users]), vectors))


def same_label(data):
    """The share of each item's ten most similar items that have its label."""
    vectors, labels, shares = encoded(data), data.items["label"].rank("dense").to_numpy(), []
    for block in np.array_split(np.arange(len(labels)), 10):
        scores = products(vectors[block], vectors)
        scores[np.arange(len(block)), block] = -np.inf
        shares.append(labels[best_columns(scores)] == labels[block, None])
    return np.concatenate(shares).mean()


def encoded(data, options=None, histories=None):
    spec = {name: {"kind": kind, **(options or {})} if kind == "text" else kind for name, kind in data.fields.items()}
    columns = {name: data.items[name].to_list() for name in spec}
    return Encoder.fit(
        parse_fields(spec), columns, keys=range(len(data.items)), histories=[histories] if histories else []
    )[1]


def joined_text(data, kinds, separator=" "):
    names = [name for name, kind in data.fields.items() if kind in kinds]
    return data.items.select(pl.concat_str(names, separator=separator, ignore_nulls=True)).to_series().to_list()


def notebook(data):
    matrix = TfidfVectorizer(dtype=np.float32).fit_transform(joined_text(data, ("text", "tags", "category")))
    return sparse_only(csr_array(matrix))


def print_row(title, vectorise):
    figures = []
    for protocol in ("warm", "cold"):
        for data in map(load, SETS):
            task = Task.of(data, protocol)
            figures.append(f"{ndcg(task, vectorise(data, task.split.train)):.3f}")
    print("|", " | ".join([title, *figures]), "|", flush=True)


def quality():
    print("| |", " | ".join(f"`{name}` {protocol}" for protocol in ("warm", "cold") for name in SETS), "|")
    print_row("`TfidfVectorizer()` over all text", lambda data, train: notebook(data))
    for title, options in TEXT_OPTIONS.items():
        print_row(title, lambda data, train, options=options: encoded(data, options, train))


def embeddings():
    known = MemoryCache()

    def with_embedding(data, others):
        columns = {name: data.items[name].to_list() for name in others} | {"all": joined_text(data, ("text",), ". ")}
        fields = parse_fields(others | {"all": "embedding"})
        return Encoder.fit(fields, columns, keys=range(len(data.items)), cache=known)[1]

    print_row("all-MiniLM-L6-v2 alone", lambda data, train: with_embedding(data, {}))
    print_row("Defaults and all-MiniLM-L6-v2", lambda data, train: with_embedding(data, data.fields))


def languages():
    for name in ("news-ja", "news-zh"):
        print(f"{name}: {same_label(load(name)):.3f}")


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["quality"]
    {run.__name__: run for run in (quality, embeddings, languages)}[part](*arguments)
