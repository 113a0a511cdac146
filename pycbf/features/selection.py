"""How well each feature predicts what users do: Gini, entropy, chi-squared and normalised deviation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import entr

from pycbf.features.fields import Method, Selection, Weighting
from pycbf.histories import Histories

Floats = NDArray[np.float64]

MAX_CLASSES = 12  # more distinct ratings than this are grouped by quantile


@dataclass(frozen=True)
class Outcomes:
    """The interactions of each row (an item, or all items with a feature), counted by class."""

    classes: Floats  # rows by classes
    liked: Floats
    rating_sum: Floats
    support: Floats  # items that had any outcome
    deviation: float  # the standard deviation of all ratings

    @classmethod
    def of_items(cls, blocks: Iterable[Histories], items: int) -> Self:
        """Reads the blocks twice."""
        values, counts = _distinct_ratings(blocks)
        if not len(values):
            return cls._unrated(blocks, items)
        edges = values
        if len(edges) > MAX_CLASSES:
            shares = np.arange(MAX_CLASSES) / MAX_CLASSES
            edges = np.unique(values[np.searchsorted(counts.cumsum(), shares * counts.sum(), side="right")])
        classes, liked, rating_sum = np.zeros((items, len(edges))), np.zeros(items), np.zeros(items)
        for block in blocks:
            assert block.ratings is not None
            rated = ~np.isnan(block.ratings)
            rows, ratings = block.items[rated], block.ratings[rated].astype(np.float64)
            np.add.at(classes, (rows, np.searchsorted(edges, ratings, side="right") - 1), 1)
            liked += np.bincount(rows, block.weights[rated] > 0, items)
            rating_sum += np.bincount(rows, ratings, items)
        variance = np.average((values - np.average(values, weights=counts)) ** 2, weights=counts)
        return cls(classes, liked, rating_sum, np.sign(classes.sum(axis=1)), float(np.sqrt(variance)))

    @classmethod
    def _unrated(cls, blocks: Iterable[Histories], items: int) -> Self:
        """Pairs that did not interact are scaled to as many as did, or every feature would look pure."""
        users, interacted = 0, np.zeros(items)
        for block in blocks:
            users += block.shape[0]
            interacted += np.bincount(block.items, minlength=items)
        others = users - interacted
        others *= interacted.sum() / max(others.sum(), 1)
        return cls(np.column_stack([others, interacted]), interacted, interacted, np.ones(items), 0.5)

    def of_features(self, has: csr_array) -> "Evidence":
        """`has` is items by features, holding ones."""
        table = np.column_stack([self.liked, self.rating_sum, self.support, self.classes])
        sums = np.zeros((has.shape[1], table.shape[1]))
        for start in range(0, len(table), 100_000):  # the product copies its block as float64
            sums += has[start : start + 100_000].T @ table[start : start + 100_000]
        return Evidence(Outcomes(sums[:, 3:], sums[:, 0], sums[:, 1], sums[:, 2], self.deviation), self)


def _distinct_ratings(blocks: Iterable[Histories]) -> tuple[Floats, Floats]:
    """In order, and how often each was given."""
    values, counts = np.empty(0), np.empty(0)
    for block in blocks:
        if block.ratings is None:
            break
        more, times = np.unique(block.ratings[~np.isnan(block.ratings)], return_counts=True)
        values, places = np.unique(np.append(values, more), return_inverse=True)
        counts = np.bincount(places, np.append(counts, times)).astype(np.float64)
    return values, counts


@dataclass(frozen=True)
class Evidence:
    features: Outcomes
    items: Outcomes

    def scores(self, method: Method, smoothing: float) -> Floats:
        if method == "chi2":
            return self._chi2()
        if method == "deviation":
            return self._deviation(smoothing)
        overall = self.items.classes.sum(axis=0) / self.items.classes.sum()
        counts = self.features.classes + smoothing * overall
        totals = counts.sum(axis=1, keepdims=True)
        shares = np.where(totals > 0, _ratio(counts, totals), overall)
        scores: Floats = 1 - (shares**2).sum(axis=1) if method == "gini" else entr(shares).sum(axis=1)
        return scores

    def impurity(self, method: Method, smoothing: float) -> Floats:
        """The scores on one scale, from 0 for the best to 1."""
        scores = self.scores(method, smoothing)
        if method == "gini":
            return scores
        if method == "entropy":
            return _ratio(scores, np.log(self.items.classes.shape[1]))
        return 1 - _ratio(scores, scores.max(initial=0))

    def chosen(self, selection: Selection, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The best features; a tie goes to the one that more items have."""
        support = self.features.support
        order = np.lexsort((-support, self.impurity(selection.method, selection.smoothing)))
        chosen = np.zeros_like(among)
        chosen[order[(among & (support >= selection.min_support))[order]][: selection.top]] = True
        return chosen

    def factors(self, weighting: Weighting) -> Floats:
        return np.maximum(weighting.a - self.impurity(weighting.method, weighting.smoothing), 0)

    def _chi2(self) -> Floats:
        total, liked = self.items.classes.sum(), self.items.liked.sum()
        having = self.features.classes.sum(axis=1)
        excess = self.features.liked - having * liked / total  # O - E has this size in all four cells
        return _ratio(excess**2 * total**3, having * (total - having) * liked * (total - liked))

    def _deviation(self, smoothing: float) -> Floats:
        total = self.items.classes.sum()
        having = self.features.classes.sum(axis=1)
        excess = self.features.rating_sum - having * self.items.rating_sum.sum() / total
        gap = _ratio(excess, having + smoothing) + _ratio(excess, total - having + smoothing)
        return _ratio(np.abs(gap), self.items.deviation)


def _ratio(above: Floats, below: Floats | float) -> Floats:
    """0 where there is nothing to divide by."""
    ratio: Floats = np.divide(above, below, out=np.zeros_like(above), where=np.asarray(below) > 1e-9)
    return ratio
