"""What field options do to quality, and how fast text becomes vectors.

python -m tests.benchmarks.features [quality | embeddings | languages | speed | memory [ITEMS]]
"""

import re
import resource
import sys
import time
from functools import cache

import numpy as np
import polars as pl
import Stemmer
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.features.languages import common_words
from pycbf.histories import Histories
from pycbf.vectors import Vectors
from tests.benchmarks.datasets import load
from tests.features.helpers import MemoryCache

SETS = ("films", "office", "papers")
METHODS = ("gini", "entropy", "chi2", "deviation")
TEXT_OPTIONS = {
    "Defaults": {},
    "No stemming": {"stem": False},
    "BM25": {"bm25": True},
    **{f"Select by `{method}`": {"select": {"method": method}} for method in METHODS},
    **{f"Weighting by `{method}`": {"weighting": {"method": method}} for method in METHODS},
}
GAINS = 1 / np.log2(np.arange(2, 12))


def split(data, protocol):
    """Training histories, liked test pairs, and the items that may be ranked."""
    log = data.interactions.join(data.items.select("item_id").with_row_index("item"), on="item_id")
    liked = pl.col("rating") >= data.like_threshold if data.like_threshold else pl.lit(True)
    log = log.with_columns(user=pl.col("user_id").rank("dense") - 1, liked=liked).sort("user")
    histories = Histories(
        (log["user"].max() + 1, len(data.items)),
        log["user"].to_numpy().astype(np.int32),
        log["item"].to_numpy().astype(np.int32),
        log["liked"].to_numpy().astype(np.float32),
        np.ones(len(log), bool),
        log["rating"].to_numpy().astype(np.float32) if data.like_threshold else None,
    )
    is_test = log[f"{protocol}_test"].to_numpy()
    ranked = data.items["is_cold"].to_numpy() | (protocol == "warm")
    return histories.where(~is_test), histories.where(is_test), np.flatnonzero(ranked)


def products(queries, items):
    scores = (queries.sparse @ items.sparse.T).toarray()
    return scores + queries.dense @ items.dense.T if items.dense.size else scores


def top_ten(scores):
    best = np.argpartition(-scores, 10, axis=1)[:, :10]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)


def ndcg(vectors, train, test, ranked):
    """Mean NDCG@10 of mean profiles, over users with a like on both sides of the split."""
    likes, seen, relevant = train.matrix(train.weights), train.matrix(train.hides), test.matrix(test.weights)
    users = np.flatnonzero((likes.sum(axis=1) > 0) & (relevant.sum(axis=1) > 0))
    items, found = vectors[ranked], []
    for block in np.array_split(users, len(users) // 1000 + 1):
        scores = products(vectors.summed(likes[block]), items)
        scores[seen[block][:, ranked].nonzero()] = -np.inf
        hits = relevant[block[:, None], ranked[top_ten(scores)]].toarray()
        found.append(hits @ GAINS / GAINS.cumsum()[relevant[block].sum(axis=1).astype(int).clip(1, 10) - 1])
    return np.concatenate(found).mean()


def same_label(data):
    """The share of each item's ten most similar items that have its label."""
    vectors, labels, shares = encoded(data), data.items["label"].rank("dense").to_numpy(), []
    for block in np.array_split(np.arange(len(labels)), 10):
        scores = products(vectors[block], vectors)
        scores[np.arange(len(block)), block] = -np.inf
        shares.append(labels[top_ten(scores)] == labels[block, None])
    return np.concatenate(shares).mean()


def encoded(data, options=None, histories=None):
    spec = {name: {"kind": kind, **(options or {})} if kind == "text" else kind for name, kind in data.fields.items()}
    columns = {name: data.items[name].to_list() for name in spec}
    return Encoder.fit(parse_fields(spec), columns, keys=range(len(data.items)), histories=histories)[1]


def joined(data, kinds, separator=" "):
    names = [name for name, kind in data.fields.items() if kind in kinds]
    return data.items.select(pl.concat_str(names, separator=separator, ignore_nulls=True)).to_series().to_list()


def notebook(data):
    matrix = TfidfVectorizer(dtype=np.float32).fit_transform(joined(data, ("text", "tags", "category")))
    return Vectors(csr_array(matrix), np.zeros((matrix.shape[0], 0), np.float32))


def print_row(title, vectorise):
    figures = []
    for protocol in ("warm", "cold"):
        for data in map(load, SETS):
            train, test, ranked = split(data, protocol)
            figures.append(f"{ndcg(vectorise(data, train), train, test, ranked):.3f}")
    print("|", " | ".join([title, *figures]), "|", flush=True)


def quality():
    print("| |", " | ".join(f"`{name}` {protocol}" for protocol in ("warm", "cold") for name in SETS), "|")
    print_row("`TfidfVectorizer()` over all text", lambda data, train: notebook(data))
    for title, options in TEXT_OPTIONS.items():
        print_row(title, lambda data, train, options=options: encoded(data, options, train))


def embeddings(known=None):
    known = known or MemoryCache()

    def with_embedding(data, others):
        columns = {name: data.items[name].to_list() for name in others} | {"all": joined(data, ("text",), ". ")}
        fields = parse_fields(others | {"all": "embedding"})
        return Encoder.fit(fields, columns, keys=range(len(data.items)), cache=known)[1]

    print_row("all-MiniLM-L6-v2 alone", lambda data, train: with_embedding(data, {}))
    print_row("Defaults and all-MiniLM-L6-v2", lambda data, train: with_embedding(data, data.fields))


def languages():
    for name in ("news-ja", "news-zh"):
        print(f"{name}: {same_label(load(name)):.3f}")


def speed():
    """The peer stems each distinct word once, which is the fastest that a scikit-learn analyzer can be."""
    data = load("recipes")
    texts = joined(data, ("text",))
    columns = {name: data.items[name].to_list() for name, kind in data.fields.items() if kind == "text"}
    words, stop_words = re.compile(r"\b\w\w+\b").findall, set(common_words("english"))
    stem = cache(Stemmer.Stemmer("english").stemWord)
    peer = TfidfVectorizer(analyzer=lambda text: [stem(w) for w in words(text.lower()) if w not in stop_words])
    fields = parse_fields(dict.fromkeys(columns, "text"))
    for title, run in {
        "TfidfVectorizer": lambda: peer.fit_transform(texts),
        "Encoder": lambda: Encoder.fit(fields, columns, keys=range(len(texts)))[1].sparse,
    }.items():
        wall, cpu = time.perf_counter(), time.process_time()
        nonzeros = run().nnz / len(texts)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{title}: {wall:.2f} s, {cpu:.2f} s of CPU, {nonzeros:.0f} non-zeros an item")


def memory(items=None):
    """Peak of the whole process. More items than `recipes` has are made by shuffling each field alone."""
    data, random = load("recipes"), np.random.default_rng(0)
    count = int(items or len(data.items))
    rows = {name: random.permutation(count) % len(data.items) for name in data.fields}
    columns = {name: data.items[name].gather(rows[name]).to_list() for name in data.fields}
    cpu = time.process_time()
    Encoder.fit(parse_fields(data.fields), columns, keys=range(count))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{count:,} items: {time.process_time() - cpu:.1f} s of CPU, {peak:.2f} GB at most")


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["quality"]
    {run.__name__: run for run in (quality, embeddings, languages, speed, memory)}[part](*arguments)
