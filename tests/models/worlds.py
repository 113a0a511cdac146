"""Generated catalogues whose items fall into topics, with users who like one topic each."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pycbf.features.encoder import Encoder, analyse
from pycbf.features.fields import parse_fields
from pycbf.histories import Histories
from pycbf.vectors import Vectors


def histories_of(weights, hides=None, times=None):
    """From a dense matrix of users by items, in which NaN is no pair."""
    users, items = np.nonzero(~np.isnan(weights))
    return Histories(
        weights.shape,
        users.astype(np.int32),
        items.astype(np.int32),
        weights[users, items].astype(np.float32),
        np.ones(len(users), bool) if hides is None else hides[users, items],
        times=None if times is None else times[users, items].astype(float),
    )


def random_case(seed, users=25, items=40, features=30, dimensions=3):
    """Vectors and histories with likes, dislikes, bare views, an empty item, unmet items and a new user."""
    random = np.random.default_rng(seed)
    sparse = random.random((items, features)) * (random.random((items, features)) < 0.2)
    dense = random.normal(size=(items, dimensions)) * 0.3
    sparse[-1] = dense[-1] = 0
    vectors = Vectors(csr_array(sparse.astype(np.float32)), dense.astype(np.float32)).unit()
    weights = random.choice([np.nan, 1, 2, 0, -0.5], (users, items), p=[0.75, 0.13, 0.04, 0.05, 0.03])
    weights[:, -4:] = weights[0] = np.nan
    times = random.permutation(weights.size).reshape(weights.shape)
    return vectors, histories_of(weights, random.random(weights.shape) < 0.8, times)


def whole(vectors):
    return np.hstack([vectors.sparse.toarray(), vectors.dense]).astype(float)


@dataclass
class World:
    """`topic` tags tell the topics unless shuffled; `noise` tags never do."""

    users: int = 300
    items: int = 120
    topics: int = 8
    likes: int = 6
    noise: int = 3
    shuffled: bool = False
    seed: int = 0

    def __post_init__(self):
        random = np.random.default_rng(self.seed)
        topics = np.arange(self.items) % self.topics
        weights = np.full((self.users, self.items), np.nan)
        for user, row in enumerate(weights):
            row[random.choice(np.flatnonzero(topics == user % self.topics), self.likes, replace=False)] = 1
        self.histories = histories_of(weights, times=random.random(weights.shape))
        columns = {
            "topic": [f"t{topic}" for topic in (random.permutation(topics) if self.shuffled else topics)],
            "noise": ["|".join(f"n{tag}" for tag in random.choice(10 * self.noise, self.noise)) for _ in topics],
        }
        self.fields = parse_fields({"topic": "tags", "noise": "tags"})
        self._analysis = analyse(self.fields, columns, keys=range(self.items))

    def encode(self, fields, histories):
        return Encoder.weigh(fields, self._analysis, histories=[histories])[1]
