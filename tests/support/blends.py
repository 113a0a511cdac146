"""The oracle for the trained strategies: the blend's formula over the arrays that the fit trained."""

from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array, hstack

from pycbf.model import Model
from tests.support.oracle import Oracle, days

SOURCES = {"learned": "learned", "collaborative": "collaborative", "switching": "collaborative"}


def whole(vectors):
    return hstack([vectors.sparse, csr_array(vectors.dense)], format="csr", dtype=float)


class BlendOracle(Oracle):
    """Runs the fit itself, to see what it trains."""

    tolerance = 2e-5  # blended scores are float32 sums that can pass 1

    def __init__(self, api):
        with patch.object(Model, "shortlists", autospec=True, side_effect=Model.shortlists) as spy:
            api.fit()
        self.model, self.users = spy.call_args.args[:2]
        super().__init__(api.db, api.name)
        self.places = {key: place for place, key in enumerate(self.model.catalogue.keys)}
        self.content = whole(self.model.vectors)
        coefficients = whole(self.model.signals.coefficients)
        owners = {(user, "" if tenant is None else str(tenant)): (user, tenant) for user, tenant in self.histories}
        self.trained = {}
        for row, snapshot in enumerate(self.users.snapshots):
            owner = owners[snapshot.user_id, snapshot.tenant]
            amounts = self._amounts(self.weights(*owner), owner)
            self.trained[owner] = coefficients[[row]].toarray()[0], amounts, self._fade(owner)

    def refreshed(self):
        """A refresh forgets a user who has no rows left."""
        super().refreshed()
        self.trained = {o: kept for o, kept in vars(self).get("trained", {}).items() if o in self.histories}

    def _fade(self, owner):
        """What is left now of the owner's newest weighted event, from which the trained signals count."""
        ages = [self._age(e) for pair in self.histories.get(owner, {}).values() for e in pair if self._strength(e)]
        return 0.5 ** (min(ages) / days(self.options["half_life"])) if ages and "half_life" in self.options else 1

    def _amounts(self, weights, owner):
        amounts, fade = np.zeros(len(self.places)), self._fade(owner)
        for item in self.places.keys() & {*weights, *self.histories.get(owner, ())}:
            amounts[self.places[item]] = weights.get(item, 0) / fade or self.model.options.seen_weight
        return amounts

    def predict(self, strategy, weights, owner=None):
        likes = sum(weight > 0 for item, weight in weights.items() if item in self.places)
        rows = [row for row in self.model.options.rows(strategy) if row.min_likes <= likes]
        if not likes or not rows or rows[-1] == self.model.options.rows("content")[0]:
            return super().predict(strategy, weights)

        trained, amounts, cosines = self.model.signals, self._amounts(weights, owner), self.cosines(weights)
        coefficients, amounts_then, fade_then = self.trained.get(owner, (0, 0, 1))
        left = fade_then / self._fade(owner)
        step = trained.rate * (amounts - left * amounts_then) @ self.content
        signals = {
            "content": np.array([cosines.get(item, 0) for item in self.places]),
            "learned": self.content @ (left * coefficients + step),
            "links": trained.links @ amounts,
            "factors": trained.factors @ (amounts @ trained.history_factors),
            "popular": trained.prior,
        }
        scores = sum(
            (weight.new + (weight.known - weight.new) * trained.warmth) * likes**-weight.power * signals[name]
            for name, weight in rows[-1].weights().items()
        )
        scored = {item: scores[n] for item, n in self.places.items() if item in self.rows or trained.warmth[n]}
        return scored, SOURCES.get(strategy, "hybrid")
