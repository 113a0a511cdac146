"""Training: from item vectors and histories to the arrays that the strategies blend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.histories import Histories
from pycbf.models.algebra import Matrix, largest_products
from pycbf.models.collaborative import Collaboration
from pycbf.models.logistic import examples, logistic_coefficients
from pycbf.models.options import StrategyOptions
from pycbf.models.ridge import ContentMap, Ridge
from pycbf.progress import SILENT, Advance, Progress, unwatched
from pycbf.vectors import Vectors, stacked
from pycbf.workers import mapped

_RIDGE_ITEMS = 30_000  # enough to learn which features are common and which go together
_SPREAD_ITEMS = 200  # linked items that join a user's history as targets
_BLOCK_USERS = 250


@dataclass(frozen=True)
class Signals:
    coefficients: Vectors  # a row for each user
    rate: float  # an interaction newer than the training adds rate * weight * vector to the coefficients
    links: csr_array  # candidates by items of a history
    history_factors: Matrix
    factors: Matrix
    prior: NDArray[np.float32]
    warmth: NDArray[np.float32]
    content_map: ContentMap  # for items added later, which have no links and a warmth of 0


def train(
    vectors: Vectors,
    histories: Histories,
    options: StrategyOptions,
    progress: Progress = SILENT,
    *,
    users: NDArray[np.intp] | None = None,
) -> Signals:
    """Train every signal. With `users`, the coefficients have a row for each of those only."""
    with progress.step("Linking items"):
        trainer = Trainer(vectors, histories, options, Collaboration.learn(histories, options))
    users = np.arange(histories.shape[0]) if users is None else users
    with progress.step("Learning profiles", len(users)) as advance:
        return trainer.signals(trainer.coefficients(users, spread=options.spread, advance=advance))


def trained_weights(histories: Histories, options: StrategyOptions) -> csr_array:
    """Users by items: what each pair counts in the trained signals."""
    weights = histories.weights
    return histories.matrix(np.where(weights == 0, np.float32(options.seen_weight), weights))


@dataclass(frozen=True)
class Trainer:
    """The steps of training that need content, apart so that the tuner can reuse a collaboration."""

    vectors: Vectors
    histories: Histories
    options: StrategyOptions
    collaboration: Collaboration

    def signals(self, coefficients: Vectors) -> Signals:
        learned, known = self.collaboration, self._known
        targets = np.column_stack([learned.factors[known], learned.prior[known]])
        content_map = ContentMap.fit(self._ridge.items, targets)
        history_factors, factors, prior = (
            values.copy() for values in (learned.history_factors, learned.factors, learned.prior)
        )
        new = np.flatnonzero(learned.users == 0)
        history_factors[new], factors[new], prior[new] = content_map.apply(self.vectors[new])
        # From 0, a logistic model's first step has half the weight, as its prediction is one half.
        rate = self._ridge.rate() if self.options.learner == "ridge" else 0.5 / self.options.regularization
        links = learned.mixed_links(self.options.link_shares)
        warmth = np.minimum(learned.users / self.options.known_at, 1)
        return Signals(coefficients, rate, links, history_factors, factors, prior, warmth, content_map)

    def coefficients(
        self, users: NDArray[np.intp], *, own: float = 1, spread: float, advance: Advance = unwatched
    ) -> Vectors:
        """Fit the users to `own` times their histories plus `spread` times the items linked to them."""
        weights = trained_weights(self.histories, self.options)[users]
        steps, ridge = self.collaboration.links["walk"].T.tocsr(), self._ridge

        vectors, options = self.vectors, self.options

        def solve(start: int) -> Vectors:
            block = weights[start : start + _BLOCK_USERS]
            if options.learner == "logistic":
                drawn = examples(own * block, len(vectors), np.random.default_rng(start))
                return logistic_coefficients(drawn, vectors, options.regularization)
            targets = own * block
            if spread:
                targets += spread * largest_products(block, steps, _SPREAD_ITEMS)
            return ridge.solve(vectors.summed(targets))

        parts = []
        for part in mapped(solve, range(0, max(len(users), 1), _BLOCK_USERS)):
            parts.append(part)
            advance(len(part))
        return stacked(parts)

    @cached_property
    def _known(self) -> NDArray[np.intp]:
        """Items to regress on. One that nobody has met is left out: it is not evidence of dislike."""
        known = np.flatnonzero(self.collaboration.users)
        return np.sort(np.random.default_rng(0).permutation(known)[:_RIDGE_ITEMS])

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge.fit(self.vectors[self._known], self.options.regularization)
