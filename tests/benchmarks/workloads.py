"""Catalogues and users to time things on, and a server with default settings to hold them."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
import psycopg
from psycopg.types.json import Jsonb
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from pycbf.embedded.cluster import Cluster
from pycbf.embedded.programs import programs
from pycbf.loading.files import load_frame
from pycbf.models.search import Index
from pycbf.store.install import install
from pycbf.vectors import dense_only, sparse_only
from tests.benchmarks import datasets
from tests.conftest import reachable_folder

SAMPLE = 220  # users or items for each call, the first few of which only warm up
TASTES = 10_000


@dataclass
class Workload:
    """Items have keys 0 to n - 1, and a random `bucket` from 0 to 999 for filters to test."""

    name: str
    items: pl.DataFrame
    fields: dict
    likes: pl.DataFrame  # user_id and item_id, there at the fit
    later: pl.DataFrame  # added after the fit
    unchanged: list[int]
    changed: list[int]  # one new like each
    newcomers: list[int]  # five likes each, all new
    heavy: int  # a user with 10,000 interactions, or a quarter of the items

    def texts(self):
        return joined_text(self.items, self.fields)


def joined_text(items, fields):
    columns = [pl.col(name).cast(pl.String).fill_null("") for name in fields]
    return items.select(pl.concat_str(columns, separator=" ")).to_series()


def recombined(items, size, random):
    """Items made by crossing each field's text with that of a similar item, so that none is a copy."""
    if size <= len(items):
        return items[np.sort(random.choice(len(items), size, replace=False))]
    vectors = tfidf(joined_text(items, items.columns))
    near = Index(vectors).best_matches(vectors, 100).rows
    first = random.integers(len(items), size=size - len(items))
    crossed = {}
    for name in items.columns:
        second = np.maximum(near[first, random.integers(1, 100, len(first))], 0)
        separator = "|" if name == "tags" else " "
        words = items[name].fill_null("").str.split(separator)
        cut = random.uniform(0.2, 0.8, len(first))
        parts = []
        for rows in np.array_split(np.arange(len(first)), len(first) // 50_000 + 1):
            pair = pl.DataFrame({"a": words[first[rows]], "b": words[second[rows]], "cut": cut[rows]})
            head = pl.col("a").list.head((pl.col("a").list.len() * pl.col("cut")).ceil().cast(pl.Int64))
            tail = pl.col("b").list.slice((pl.col("b").list.len() * pl.col("cut")).ceil().cast(pl.Int64))
            parts.append(pair.select(pl.concat_list(head, tail).list.join(separator)).to_series())
        crossed[name] = pl.concat(parts)
    return pl.concat([items, pl.DataFrame(crossed)])


def tfidf(texts):
    sparse = TfidfVectorizer(stop_words="english", dtype=np.float32).fit_transform(texts)
    return sparse_only(csr_array(sparse))


def generated_histories(vectors, users, random):
    """Each user has 1 to 4 out of TASTES random items as tastes, and 10 to 90 likes from those items' 300 nearest."""
    nearest = Index(vectors).best_matches(vectors[random.permutation(len(vectors))[:TASTES]], 300).rows
    histories = []
    for _ in range(users):
        pool = np.unique(nearest[random.integers(len(nearest), size=random.integers(1, 5))])
        histories.append(random.permutation(pool[pool >= 0])[: random.integers(10, 91)].copy())
    return histories


def clustered_vectors(size, random, width=384):
    """Generated stand-ins for embeddings: topics within broad themes, varying in a few dozen directions."""
    themes = random.normal(size=(50, 48))
    topics = themes[random.integers(50, size=size // 100)] + 0.8 * random.normal(size=(size // 100, 48))
    latent = topics[random.integers(len(topics), size=size)] + 0.9 * random.normal(size=(size, 48))
    dense = latent.astype(np.float32) @ random.normal(size=(48, width)).astype(np.float32)
    dense += 4 * random.standard_normal(dense.shape, np.float32)
    return dense / np.linalg.norm(dense, axis=1, keepdims=True)


def workload(name, size=None, users=10_000, seed=0):
    """`papers` has its real users. `recipes`, at any size, and `dense` have generated ones."""
    random = np.random.default_rng(seed)
    if name == "dense":
        dense = clustered_vectors(size or 100_000, random)
        items, fields = pl.DataFrame({"embedding": dense}), {"embedding": "vector"}
        items = items.with_columns(pl.col("embedding").arr.to_list())
        histories = generated_histories(dense_only(dense), users + SAMPLE, random)
    else:
        data = datasets.load(name)
        items, fields = data.items.select(list(data.fields)), data.fields
        if data.interactions is None:
            items = recombined(items, size or len(items), random)
            histories = generated_histories(tfidf(joined_text(items, fields)), users + SAMPLE, random)
        else:
            rows = {key: row for row, key in enumerate(data.items["item_id"])}
            saved = data.interactions.group_by("user_id", maintain_order=True).agg("item_id")["item_id"]
            histories = [random.permutation([rows[key] for key in keys]) for keys in saved]
    return _split(name, items, fields, histories, random)


def _split(name, items, fields, histories, random):
    enough = random.permutation([user for user, likes in enumerate(histories) if len(likes) > 5]).tolist()
    unchanged, changed, newcomers = (enough[SAMPLE * n : SAMPLE * (n + 1)] for n in range(3))
    later = {user: histories[user][-1:] for user in changed} | {user: histories[user][:5] for user in newcomers}
    before = dict(enumerate(histories)) | {user: histories[user][:-1] for user in changed}
    before |= {user: histories[user][:0] for user in newcomers}
    heavy = len(histories)
    before[heavy] = random.choice(len(items), min(10_000, len(items) // 4), replace=False)
    items = items.with_columns(item_id=np.arange(len(items)), bucket=random.integers(1000, size=len(items)))
    likes = _pairs(before).sample(fraction=1, shuffle=True, seed=0)  # a log is in time order, not by user
    return Workload(name, items, fields, likes, _pairs(later), unchanged, changed, newcomers, heavy)


def _pairs(histories):
    users = np.repeat(list(histories), [len(likes) for likes in histories.values()])
    return pl.DataFrame({"user_id": users, "item_id": np.concatenate(list(histories.values())).astype(np.int64)})


@contextmanager
def server(folder=None):
    """The DSN of a PostgreSQL with default settings, which is thrown away unless it has a folder."""
    with reachable_folder() as scratch:
        cluster = Cluster((folder or scratch) / "cluster", programs())
        cluster.start()
        try:
            yield cluster.dsn
        finally:
            cluster.stop()


def load(dsn, work, options=None):
    """Make the tables `items` and `likes`, and the unfitted recommender `bench`."""
    with psycopg.connect(dsn, autocommit=True) as db:
        install(db)
        load_frame(db, work.items, "items", key="item_id")
        load_likes(db, work, options)


def load_likes(db, work, options=None):
    load_frame(db, work.likes, "likes")
    db.execute("CREATE INDEX ON likes (user_id) INCLUDE (item_id)")
    db.execute("VACUUM ANALYZE items, likes")
    db.execute(
        "SELECT cbf.create_recommender('bench', 'items', 'likes', fields => %s, options => %s)",
        [Jsonb(work.fields), Jsonb(options or {})],
    )
