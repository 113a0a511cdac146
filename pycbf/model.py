"""A fitted model in memory, and the rankings that are stored for SQL to start from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pycbf.catalogue import Catalogue, Users
from pycbf.histories import Histories
from pycbf.models.options import Blend, Strategy, StrategyOptions
from pycbf.models.scoring import Scorer
from pycbf.models.signals import Signals
from pycbf.progress import Advance, unwatched
from pycbf.rankings import Ranker, Rankings
from pycbf.vectors import Vectors, stacked
from pycbf.workers import mapped

_HUBS = 20
_MEANS = 1000  # summed at a time
_CANCELLED = 1e-4  # the length of a mean below which its likes and dislikes count as cancelling, as in SQL


@dataclass(frozen=True)
class Shortlists:
    strategy: Strategy
    sources: list[str]
    rankings: Rankings
    means: Vectors  # empty for a user with nothing to go on
    scales: NDArray[np.float64]  # the weighted sum is the mean times this
    summed: NDArray[np.int64]  # how many items are in it
    coefficients: Vectors | None


@dataclass(frozen=True)
class Model:
    """Wherever a method takes `blended`, it chooses between content and the options' strategy."""

    catalogue: Catalogue
    vectors: Vectors
    options: StrategyOptions
    signals: Signals | None = None

    @property
    def blends(self) -> bool:
        return self.signals is not None and self.options.needs_training()

    @property
    def kinds(self) -> list[bool]:
        """The values of `blended` that this model has."""
        return [False, True] if self.blends else [False]

    def ranker(self, blended: bool) -> Ranker:
        return self._blend_ranker if blended else self._content_ranker

    def as_liked(self, blended: bool) -> Vectors:
        """For each item, the query for the items that a like of it raises most."""
        if not blended:
            return self.vectors
        each = likes_of(list(np.arange(len(self.catalogue))[:, None]), len(self.catalogue))
        return self._scorer(each, kind=_OneMoreLike).factorised()[0]

    def neighbours(self, blended: bool, size: int, advance: Advance = unwatched) -> Rankings:
        return self.ranker(blended).rank_for_items(self.as_liked(blended), size, advance)

    def rank_newcomers(self, blended: bool, likes: list[NDArray[np.intp]], size: int) -> Rankings:
        """The best items for users who have just these likes, and whom training has not seen."""
        histories = likes_of(likes, len(self.catalogue))
        liked = histories.matrix(histories.weights)
        queries = self._scorer(histories).factorised()[0] if blended else self.vectors.summed(liked).unit()
        return self.ranker(blended).rank(queries, [self.catalogue.tenants[rows[0]] for rows in likes], size, liked)

    def hubs(self) -> dict[str, list[int]]:
        """The rows of the items that suit each tenant's average item, and under a blend its average user."""
        tenants = list(self.catalogue.tenant_rows)
        everything = likes_of(list(self.catalogue.tenant_rows.values()), len(self.catalogue))
        queries = self.vectors.summed(everything.matrix(everything.weights)).unit()
        found = [self.ranker(False).rank(queries, tenants, _HUBS)]
        if self.signals and self.blends:
            prior = self.signals.prior
            best = [rows[np.argsort(-prior[rows], kind="stable")[:50]] for rows in self.catalogue.tenant_rows.values()]
            found.append(
                self.ranker(True).rank(self._scorer(likes_of(best, len(prior))).factorised()[0], tenants, _HUBS)
            )
        return {
            tenant: [row for some in found for row in some.rows[n, some.scores[n] > 0].tolist()]
            for n, tenant in enumerate(tenants)
        }

    def shortlists(
        self, users: Users, coefficients: Vectors | None, size: int, advance: Advance, parts: int = 1
    ) -> Shortlists:
        """For one of `parts` blocks of users."""
        histories = users.histories
        weights = histories.matrix(histories.weights.astype(np.float64) * self.has_vector[histories.items])
        scales, summed = abs(weights).sum(axis=1), np.diff(weights.indptr)
        has_likes = (weights > 0).sum(axis=1) > 0
        weights.data /= np.repeat(scales, summed)
        vectors = self.vectors

        def mean(first: int) -> Vectors:
            some = vectors.summed(weights[first : first + _MEANS]).storable()
            return some.scaled((has_likes[first : first + _MEANS] & (some.norms() > _CANCELLED)).astype(np.float32))

        means = stacked(list(mapped(mean, range(0, len(users) or 1, _MEANS))))
        coefficients = None if coefficients is None else coefficients.storable()

        strategy = self.options.strategy if self.blends else "content"
        rows, scorer = self.options.rows(strategy), self._scorer(histories, coefficients)
        sources = np.array([source(strategy, row) for row in rows])[scorer.reached(rows)].tolist()
        queries = scorer.factorised()[0] if self.blends else means.unit()
        tenants = [snapshot.tenant for snapshot in users.snapshots]
        hidden = histories.matrix(histories.hides)
        rankings = self.ranker(self.blends).rank(queries, tenants, size, hidden, advance, parts)
        return Shortlists(strategy, sources, rankings, means, scales, summed, coefficients)

    @cached_property
    def has_vector(self) -> NDArray[np.bool_]:
        return self.vectors.filled()

    @cached_property
    def _content_ranker(self) -> Ranker:
        return Ranker(self.catalogue, self.vectors)

    @cached_property
    def _blend_ranker(self) -> Ranker:
        return Ranker(self.catalogue, self._scorer(likes_of([], len(self.catalogue))).factorised()[1])

    def _scorer(self, histories: Histories, coefficients: Vectors | None = None, kind: type[Scorer] = Scorer) -> Scorer:
        """Without coefficients, each user has those of one step from nothing."""
        signals = self.signals
        if signals is not None:
            if coefficients is None:
                coefficients = self.vectors.summed(histories.matrix(histories.weights * signals.rate))
            signals = replace(signals, coefficients=coefficients)
        return kind(self.vectors, signals, histories, self.options, np.arange(histories.shape[0]))


class _OneMoreLike(Scorer):
    """Scores what one like adds to a history of some length. Popularity is there without it."""

    @cached_property
    def likes(self) -> NDArray[np.intp]:
        return np.full(len(self.users), max(10, self.options.rows()[-1].min_likes))

    def signal(self, name: str) -> tuple[Vectors, Vectors]:
        users, items = super().signal(name)
        # One like is a small part of a mean, though the whole of its own.
        shares = 1 / np.sqrt(self.likes) if name == "content" else np.full(len(users), float(name != "popular"))
        return users.scaled(shares), items


def source(strategy: Strategy, row: Blend) -> str:
    """What the results say ranked them."""
    if row.weights() == StrategyOptions().rows("content")[0].weights():
        return "content"
    return {"learned": "learned", "collaborative": "collaborative", "switching": "collaborative"}.get(
        strategy, "hybrid"
    )


def likes_of(likes: list[NDArray[np.intp]], items: int) -> Histories:
    """The histories of users who each like the given rows."""
    users = np.repeat(np.arange(len(likes), dtype=np.int32), [len(rows) for rows in likes])
    liked = np.concatenate([np.empty(0, np.int32), *likes]).astype(np.int32)
    return Histories((len(likes), items), users, liked, np.ones(len(users), np.float32), np.ones(len(users), np.bool_))
