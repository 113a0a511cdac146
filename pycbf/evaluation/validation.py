"""Validation folds for the tuner: each hides some pairs and some whole items at once."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pycbf.evaluation.blending import PARTS, Array, Mix, Pool, blended
from pycbf.evaluation.metrics import ideal_gains
from pycbf.evaluation.splits import Split, touched
from pycbf.histories import Histories
from pycbf.models.algebra import blocks, products
from pycbf.models.collaborative import Collaboration
from pycbf.models.options import StrategyOptions
from pycbf.models.scoring import Scorer
from pycbf.models.signals import Trainer
from pycbf.vectors import Vectors

# Of the lists of known items, of new items, and of both. The last counts least because it flatters new
# items: those hidden here are as popular as any, while a real one without interactions may have been ignored.
IMPORTANCES = (0.5, 0.42, 0.08)

_HIDDEN_ITEMS = 0.15
_HIDDEN_PAIRS = 0.12
_MIN_USERS, _MAX_USERS = 200, 2500
_MAX_LIKES = 14_000
_MAX_CANDIDATES = 40_000
_POOL = 80


@dataclass(frozen=True)
class Fold:
    split: Split
    new: NDArray[np.bool_]  # the candidates whose every pair is hidden
    _collaborations: dict[tuple[float, ...], Collaboration] = field(default_factory=dict)

    @classmethod
    def draw(cls, histories: Histories, random: np.random.Generator, folds: int = 1) -> Self:
        """One of `folds` folds, which share between them the number of likes worth looking for."""
        # Items without pairs stay candidates, or having no pair in training would give away a held-out like.
        candidates = np.ones(histories.shape[1], np.bool_)
        new = touched(histories) & (random.random(len(candidates)) < _HIDDEN_ITEMS)
        held = new[histories.items] | (random.random(len(histories)) < _HIDDEN_PAIRS)
        candidates[random.permutation(len(candidates))[_MAX_CANDIDATES:]] = False
        split = Split.of("validation", histories, held, candidates)
        users = _MAX_LIKES * len(split.users) // max(split.relevant.nnz * folds, 1)
        return cls(split.sampled(min(max(users, _MIN_USERS), _MAX_USERS), random), new & candidates)

    def pools(self, vectors: Vectors, options: StrategyOptions, k: int) -> list[Pool]:
        """The best candidates under the options' blend: of the known items, the new items, and all."""
        columns = np.flatnonzero(self.split.candidates)
        scorer, parts = self._parts(vectors, options)
        parts = [(queries, items[columns]) for queries, items in parts]
        assert scorer.signals is not None
        warmth, new = scorer.signals.warmth[columns], self.new[columns]
        train, relevant = self.split.train, self.split.relevant[:, columns]
        hidden = train.matrix(train.hides)[self.split.users][:, columns]
        on_new, on_known = Mix.of(options).weights(scorer.likes)
        lists = [np.flatnonzero(~new), np.flatnonzero(new), np.arange(len(columns))]
        pools: list[list[Pool]] = [[] for _ in lists]
        for block in blocks(len(self.split.users), 2 * len(columns)):
            values = np.stack([products(queries[block], items) for queries, items in parts], axis=1)
            scores = blended(values, warmth, on_new[block], on_known[block])
            scores[hidden[block].nonzero()] = -np.inf
            wanted, users = relevant[block].toarray(), np.arange(len(scores))[:, None]
            for among, found in zip(lists, pools, strict=True):
                best, valid = _best(scores, among)
                found.append(
                    Pool(
                        np.take_along_axis(values, best[:, None, :], axis=2),
                        warmth[best],
                        valid,
                        wanted[users, best] & valid,
                        scorer.likes[block],
                        ideal_gains(relevant[block][:, among], k),
                    )
                )
        return [Pool.join(found) for found in pools]

    def _parts(self, vectors: Vectors, options: StrategyOptions) -> tuple[Scorer, list[tuple[Vectors, Vectors]]]:
        train, users = self.split.train, self.split.users
        trainer = Trainer(vectors, train, options, self._collaboration(options))
        signals = trainer.signals(trainer.coefficients(users, spread=0))
        scorer = Scorer(vectors, signals, train, options, users)
        variants = {kind: replace(signals, links=links) for kind, links in trainer.collaboration.links.items()}
        variants["spread"] = replace(signals, coefficients=trainer.coefficients(users, own=0, spread=1))
        return scorer, [
            replace(scorer, signals=variants.get(part, signals)).signal(name) for part, name in PARTS.items()
        ]

    def _collaboration(self, options: StrategyOptions) -> Collaboration:
        """Most trials change only the content's side, so the two last used are kept."""
        key = (options.seen_weight, options.link_regularization, options.factors)
        kept = self._collaborations
        kept[key] = kept.pop(key) if key in kept else Collaboration.learn(self.split.train, options)
        if len(kept) > 2:
            del kept[next(iter(kept))]
        return kept[key]


def _best(scores: Array, among: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each row's best columns `among` some, padded to the pool's size, and which of them are real."""
    best, valid = np.zeros((len(scores), _POOL), np.intp), np.zeros((len(scores), _POOL), np.bool_)
    if size := min(_POOL, len(among)):
        best[:, :size] = among[np.argpartition(scores.take(among, axis=1), -size, axis=1)[:, -size:]]
        valid[:, :size] = np.isfinite(np.take_along_axis(scores, best[:, :size], axis=1))
    return best, valid
