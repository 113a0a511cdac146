"""Other recommenders on the prepared sets: `python -m tests.benchmarks.peers [SET ...]`.

Each peer stands at the best point of a small grid, picked on the test rows, which flatters it.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
from scipy.sparse import csr_array, csr_matrix, eye_array, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from pycbf.evaluation.metrics import accuracy
from pycbf.evaluation.splits import Split
from pycbf.histories import Histories
from pycbf.models.algebra import blocks, inverse
from tests.benchmarks.datasets import Dataset, load

SETS = ("films", "office", "papers")
K = 10

Model = Callable[[np.ndarray], np.ndarray]  # the scores of every item for some users


@dataclass(frozen=True)
class Task:
    """One row of the protocol. Items are numbered as in the data set, users in the order of their ids."""

    dataset: Dataset
    split: Split
    user_ids: np.ndarray

    @classmethod
    def of(cls, dataset, mode):
        """`mode` is warm or cold."""
        log, items = dataset.interactions.sort("user_id"), dataset.items
        user_ids, users = np.unique(log["user_id"].to_numpy(), return_inverse=True)
        rows = log["item_id"].replace_strict(items["item_id"], range(len(items)), return_dtype=pl.Int32)
        ratings = log["rating"].to_numpy().astype(np.float32) if "rating" in log else None
        liked = np.ones(len(log)) if ratings is None else ratings >= dataset.like_threshold
        histories = Histories(
            (len(user_ids), len(items)),
            users.astype(np.int32),
            rows.to_numpy(),
            liked.astype(np.float32),
            np.ones(len(log), np.bool_),
            ratings,
            log["unix_time"].to_numpy().astype(np.float64) if "unix_time" in log else None,
        )
        candidates = items["is_cold"].to_numpy() if mode == "cold" else np.ones(len(items), np.bool_)
        return cls(dataset, Split.of(mode, histories, log[f"{mode}_test"].to_numpy(), candidates), user_ids)

    @property
    def likes(self) -> csr_array:
        return self.split.train.matrix(self.split.train.weights)

    def tfidf(self, **options) -> csr_array:
        text = pl.concat_str(list(self.dataset.fields), separator=" ", ignore_nulls=True)
        texts = self.dataset.items.select(text).to_series()
        return csr_array(TfidfVectorizer(dtype=np.float32, **options).fit_transform(texts))

    def ndcg(self, model: Model) -> float:
        split = self.split
        seen, lists = split.train.matrix(split.train.hides), []
        for block in blocks(len(split.users), len(split.candidates)):
            scores = np.where(split.candidates, model(split.users[block]), -np.inf)
            scores[seen[split.users[block]].nonzero()] = -np.inf
            lists.append(best_columns(scores))
        return float(accuracy(np.vstack(lists), split.relevant)["ndcg"].mean())


def best_columns(scores: np.ndarray) -> np.ndarray:
    """The columns of each row's K highest scores, best first."""
    best = np.argpartition(-scores, K, axis=1)[:, :K]
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
    return np.take_along_axis(best, order, axis=1)


def notebook(task) -> Iterator[Model]:
    vectors, likes = task.tfidf(), task.likes
    yield lambda users: (vectors @ (likes[users] @ vectors).T.toarray()).T


def popular(task) -> Iterator[Model]:
    counts = task.likes.sum(axis=0)
    yield lambda users: np.tile(counts, (len(users), 1))


def lightfm(task) -> Iterator[Model]:
    """WARP loss over words, with and without a feature for each item, at three lengths of training."""
    from lightfm import LightFM

    words = task.tfidf(min_df=2, stop_words="english", sublinear_tf=True)
    for features in (words, hstack([words, eye_array(words.shape[0], dtype=np.float32)])):
        features, fitted = csr_matrix(features), LightFM(no_components=64, loss="warp", random_state=0)
        for epochs in (5, 10, 15):
            fitted.fit_partial(csr_matrix(task.likes), item_features=features, epochs=epochs)
            biases, items = fitted.get_item_representations(features)
            yield (
                lambda users, fitted=fitted, items=items, biases=biases: (
                    fitted.user_embeddings[users] @ items.T + biases
                )
            )


def implicit_als(task) -> Iterator[Model]:
    from implicit.cpu.als import AlternatingLeastSquares

    for factors, (alpha, penalty) in product((32, 256), ((1, 10), (3, 30), (10, 10), (40, 100))):
        with threadpool_limits(1, "blas"):
            fitted = AlternatingLeastSquares(factors, regularization=penalty, alpha=alpha, random_state=0)
            fitted.fit(csr_matrix(task.likes), show_progress=False)
        yield lambda users, fitted=fitted: fitted.user_factors[users] @ fitted.item_factors.T


def ease(task) -> Iterator[Model]:
    """Exact EASE (Steck, 2019), by way of the users' Gram matrix, which is the smaller in these sets."""
    likes = task.likes
    gram = (likes @ likes.T).toarray()
    for penalty in (5, 20, 80, 300):
        solved = likes.T @ inverse(gram, penalty)  # items by users; times `likes` it is I - penalty * P
        own = likes.T.multiply(solved).sum(axis=1)
        # Zeroing the diagonal changes only the scores of liked items, which are never listed.
        yield lambda users, solved=solved, own=own: (likes.T @ (likes[users] @ solved).T).T / (1 - own)


PEERS = {
    "warm": (notebook, popular, lightfm, implicit_als, ease),
    "cold": (notebook, lightfm),
}


def peer_scores(task: Task) -> dict[str, float]:
    """Each peer's best NDCG@10."""
    return {peer.__name__: max(map(task.ndcg, peer(task))) for peer in PEERS[task.split.name]}


if __name__ == "__main__":
    for name, mode in product(sys.argv[1:] or SETS, PEERS):
        scores = peer_scores(Task.of(load(name), mode))
        print(name, mode, *(f"{peer} {score:.3f}" for peer, score in scores.items()), sep="  ", flush=True)
