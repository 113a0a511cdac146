"""A strategy's score as one inner product, and the lists that SQL makes of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pycbf.histories import Histories
from pycbf.models.algebra import blocks, products
from pycbf.models.options import Blend, Strategy, StrategyOptions
from pycbf.models.signals import Signals, trained_weights
from pycbf.vectors import Vectors, dense_only, joined, sparse_only


def likers(histories: Histories) -> NDArray[np.intp]:
    """How many users like each item."""
    return np.bincount(histories.items[histories.weights > 0], minlength=histories.shape[1])


@dataclass(frozen=True)
class Scorer:
    """Scores items for `users`, who are the rows of the signals' coefficients, in that order."""

    vectors: Vectors
    signals: Signals | None  # not needed for content and popular
    histories: Histories
    options: StrategyOptions
    users: NDArray[np.intp]

    @cached_property
    def likes(self) -> NDArray[np.intp]:
        """How many items each user likes."""
        liking = self.histories.users[self.histories.weights > 0]
        return np.bincount(liking, minlength=self.histories.shape[0])[self.users]

    def signal(self, name: str) -> tuple[Vectors, Vectors]:
        """Rows for the users and for the items, whose inner product is this signal."""
        if name == "content":
            weights = self.histories.matrix(self.histories.weights)[self.users]
            return self.vectors.summed(weights).unit(), self.vectors
        if self.signals is None:
            raise ValueError(f"the {name} signal needs training")
        if name == "learned":
            return self.signals.coefficients, self.vectors
        if name == "popular":
            ones = np.ones((len(self.users), 1), np.float32)
            return dense_only(ones), dense_only(self.signals.prior[:, None])
        weights = trained_weights(self.histories, self.options)[self.users]
        if name == "links":
            return sparse_only(weights), sparse_only(self.signals.links)
        return dense_only(weights @ self.signals.history_factors), dense_only(self.signals.factors)

    def reached(self, rows: tuple[Blend, ...]) -> NDArray[np.intp]:
        """Which row of a blend applies to each user."""
        return np.searchsorted([row.min_likes for row in rows], self.likes, side="right") - 1

    def factorised(self, strategy: Strategy | None = None) -> tuple[Vectors, Vectors]:
        """Rows for the users and for the items, whose inner product is the score."""
        rows = self.options.rows(strategy)
        reached = self.reached(rows)
        queries = [dense_only(np.zeros((len(self.users), 0), np.float32))]
        items = [dense_only(np.zeros((len(self.vectors), 0), np.float32))]
        for number, row in enumerate(rows):
            applies = (reached == number) & (self.likes > 0)
            for name, weight in row.weights().items():
                left, right = self.signal(name)
                queries.append(left.scaled(applies * np.maximum(self.likes, 1.0) ** -weight.power))
                items.append(right.scaled(weight.new + (weight.known - weight.new) * self._warmth))
        return joined(queries), joined(items)

    def lists(self, k: int, candidates: NDArray[np.bool_], strategy: Strategy | None = None) -> NDArray[np.int32]:
        """Each user's best k candidates, padded with -1, in the order that `recommend` gives them."""
        queries, items = self.factorised(strategy)
        scored = self.vectors.norms() > 0
        if (strategy or self.options.strategy) != "content":
            scored |= self._warmth > 0
        return self.ranked(k, candidates, likers(self.histories), (queries, items, scored))

    def ranked(
        self,
        k: int,
        candidates: NDArray[np.bool_],
        popularity: NDArray[np.intp],
        scoring: tuple[Vectors, Vectors, NDArray[np.bool_]] | None = None,
    ) -> NDArray[np.int32]:
        """Lists by score, then by popularity. `scoring` is the queries, the items and which are scored."""
        columns = np.flatnonzero(candidates)
        hidden = self.histories.matrix(self.histories.hides)[self.users][:, columns]
        # Keys rise down a list: millionths of a score, negated, and far beyond them places by popularity.
        by_popularity = 1e15 - popularity[columns]
        lists = np.full((len(self.users), k), -1, np.int32)
        if scoring:
            queries, items, scored = scoring[0], scoring[1][columns], scoring[2][columns]
        for block in blocks(len(self.users), len(columns)):
            keys = np.tile(by_popularity, (len(lists[block]), 1))
            if scoring:
                rounded = np.rint(products(queries[block], items) * np.float64(-1e6))
                np.copyto(keys, rounded, where=(queries[block].norms() > 0)[:, None] & scored)
            keys[hidden[block].nonzero()] = np.inf
            for listed, row in zip(lists[block], keys, strict=True):
                best = _lowest(row, k)
                listed[: len(best)] = columns[best]
        return lists

    @cached_property
    def _warmth(self) -> NDArray[np.float32]:
        return self.signals.warmth if self.signals else np.zeros(len(self.vectors), np.float32)


def _lowest(keys: NDArray[np.float64], k: int) -> NDArray[np.intp]:
    """Where the k lowest finite keys are, ties by place."""
    ceiling = np.partition(keys, k - 1)[k - 1] if len(keys) > k else np.inf
    best = np.flatnonzero(keys <= min(ceiling, np.finfo(np.float64).max))
    return best[np.argsort(keys[best], kind="stable")[:k]]
