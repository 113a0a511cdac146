"""Fits the weights of a blend by climbing a smooth stand-in for NDCG on validation lists."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array

from pycbf.models.options import SIGNALS, Blend, LinkShares, StrategyOptions, Weight

# A part is a signal, or one of the terms that a signal is a weighted sum of.
PARTS = {
    "content": "content",
    "learned": "learned",
    "spread": "learned",
    **dict.fromkeys(LinkShares.model_fields, "links"),
    "factors": "factors",
    "popular": "popular",
}
_SIGNAL_OF_PART = np.array([SIGNALS.index(signal) for signal in PARTS.values()])
_SHARPNESS = 4.0  # of the soft comparison of two scores, per standard deviation of a user's pool
_PULL = 0.004  # towards even weights, which keeps a small validation set from being learned by heart
_TYPICAL_BEST = 0.5  # blends are scaled to give scores of a cosine's size, so that boosts keep their meaning

Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Mix:
    """A blend with the shares of its signals' parts, as arrays."""

    shares: Array  # for each part
    new: Array  # for each signal, as are the others
    known: Array
    power: Array

    @classmethod
    def of(cls, options: StrategyOptions) -> Self:
        row = options.rows("weighted")[-1]
        shares = {"spread": options.spread, **dict(options.link_shares)}
        weights = [getattr(row, signal) for signal in SIGNALS]
        new, known, power = np.array([(weight.new, weight.known, weight.power) for weight in weights]).T
        return cls(np.array([shares.get(part, 1.0) for part in PARTS]), new, known, power)

    def applied(self, options: StrategyOptions) -> StrategyOptions:
        """The options, with this as their weighted strategy."""
        shares = dict(zip(PARTS, map(_short, self.shares), strict=True))
        weights = {
            signal: Weight(new=_short(new), known=_short(known), power=_short(power))
            for signal, new, known, power in zip(SIGNALS, self.new, self.known, self.power, strict=True)
        }
        changes = {
            "strategy": "weighted",
            "blend": (Blend.model_validate(weights),),
            "spread": shares["spread"],
            "link_shares": LinkShares(**{kind: shares[kind] for kind in LinkShares.model_fields}),
        }
        return options.model_copy(update=changes)

    def weights(self, likes: NDArray[Any]) -> tuple[Array, Array]:
        """Each user's weight for each part, on a new item and on a known one."""
        scale = self.shares * likes[:, None] ** -self.power[_SIGNAL_OF_PART]
        new, known = scale * self.new[_SIGNAL_OF_PART], scale * self.known[_SIGNAL_OF_PART]
        return new.astype(np.float32), known.astype(np.float32)


@dataclass(frozen=True)
class Pool:
    """Each user's likeliest candidates for one list, with the values of all parts."""

    values: Array  # users by parts by candidates
    warmth: Array  # users by candidates, as are the next two
    valid: NDArray[np.bool_]  # false where a user has too few candidates
    relevant: NDArray[np.bool_]
    likes: NDArray[np.intp]
    ideal: Array  # each user's best possible gain

    @classmethod
    def join(cls, pools: list[Self]) -> Self:
        return cls(*(np.concatenate([vars(pool)[name] for pool in pools]) for name in vars(pools[0])))

    def hopeful(self) -> Self:
        """Without the users whom no order of their candidates would please."""
        kept = self.relevant.any(axis=1)
        return type(self)(*(column[kept] for column in vars(self).values()))

    def scores(self, new: Array, known: Array) -> Array:
        return blended(self.values, self.warmth, new, known)

    def gain(self, scores: Array, k: int) -> tuple[float, Array]:
        """The sum over users of the smooth NDCG, and its gradient in the scores."""
        sizes = self.valid.sum(axis=1, keepdims=True, dtype=np.float32)
        centred = (scores - (scores * self.valid).sum(axis=1, keepdims=True) / sizes) * self.valid
        spreads = np.sqrt((centred**2).sum(axis=1, keepdims=True) / sizes) + np.float32(1e-12)
        standard = centred / spreads
        users, places = np.nonzero(self.relevant)
        above = np.tanh(_SHARPNESS * (standard[users] - standard[users, places][:, None]))
        above = (0.5 + 0.5 * above) * self.valid[users]
        ranks = above.sum(axis=1) + 0.5
        inside = 1 / (1 + (ranks / (1.4 * k)) ** 3)
        gains = inside / np.log2(1 + ranks) / self.ideal[users]
        slopes = -gains * (1 / (np.log1p(ranks) * (1 + ranks)) + 3 * (1 - inside) / ranks)
        pushes = above * (1 - above) * (2 * _SHARPNESS * slopes).astype(np.float32)[:, None]
        each = np.arange(len(users))
        pushes[each, places] -= pushes.sum(axis=1)
        pushed = csr_array((np.ones(len(users), np.float32), (users, each)), (len(scores), len(users))) @ pushes
        pushed -= standard * (pushed * standard).sum(axis=1, keepdims=True) / sizes
        return float(gains.sum()), pushed / spreads


def blended(values: Array, warmth: Array, new: Array, known: Array) -> Array:
    """Scores from the parts' values, under weights that go from `new` to `known` with an item's warmth."""
    both = np.stack([new, known - new], axis=1) @ values
    scores: Array = both[:, 0] + both[:, 1] * warmth
    return scores


def fit_blend(lists: list[tuple[Pool, float]], start: Mix, k: int) -> tuple[Mix, float]:
    """The best mix, and its quality: the geometric mean of the pools' smooth NDCG, by their importance."""
    lists = [(pool.hopeful(), importance) for pool, importance in lists if pool.relevant.any()]
    pools = [pool for pool, _ in lists]
    if not pools:
        return start, 0.0
    space = _Space.of(pools)

    def loss(point: Array) -> tuple[float, Array]:
        quality, gradient = space.quality(lists, point, k)
        away = point - space.centre
        return _PULL * float(away @ away) - quality, 2 * _PULL * away - gradient

    best = minimize(
        loss,
        space.centre,
        jac=True,
        method="L-BFGS-B",
        bounds=space.bounds,
        options={"maxiter": 25, "ftol": 1e-5},
    ).x
    return _scaled(space.mix(best), pools), float(np.exp(space.quality(lists, best, k)[0]))


@dataclass(frozen=True)
class _Space:
    """Coordinates in which every part has the same spread, so that one step size suits them all."""

    units: Array  # for each part, its spread for a typical user
    typical_likes: float
    centre: Array
    bounds: list[tuple[float, float]]

    @classmethod
    def of(cls, pools: list[Pool]) -> Self:
        units = np.concatenate([pool.values.std(axis=2) for pool in pools]).mean(axis=0, dtype=np.float64)
        likes = float(np.exp(np.log(np.concatenate([pool.likes for pool in pools])).mean()))
        # A signal's own part has a fixed share, since the signal's weights do the scaling.
        bounds: list[tuple[float, float]] = [(1, 1) if part in SIGNALS else (0, 20) for part in PARTS]
        # Content always counts a little, so that a like of any item moves the list.
        bounds += 2 * [(0.02 if signal == "content" else 0, 20) for signal in SIGNALS]
        # Only differences between powers change an order.
        bounds += [(0, 0) if signal == "content" else (-1, 2) for signal in SIGNALS]
        shares = [1 if part in SIGNALS else 0.7 for part in PARTS]
        centre = np.r_[shares, np.full(2 * len(SIGNALS), 0.5), Mix.of(StrategyOptions()).power]
        return cls(np.where(units > 1e-9, units, np.inf), likes, centre, bounds)

    def mix(self, point: Array) -> Mix:
        """The mix at a point, with the largest link share and each signal's own share at 1."""
        at = self._split(point)
        shares = at.shares / self.units
        pivots = np.array([shares[signal == _SIGNAL_OF_PART].max() for signal in range(len(SIGNALS))])
        pivots[SIGNALS.index("learned")] = shares[list(PARTS).index("learned")]
        shares = np.divide(shares, pivots[_SIGNAL_OF_PART], out=np.ones_like(shares), where=pivots[_SIGNAL_OF_PART] > 0)
        scale = pivots * self.typical_likes**at.power
        return Mix(shares, at.new * scale, at.known * scale, at.power)

    def quality(self, lists: list[tuple[Pool, float]], point: Array, k: int) -> tuple[float, Array]:
        """The weighted sum of the logs of the pools' gains, and its gradient."""
        at, owners = self._split(point), _SIGNAL_OF_PART
        by_signal = np.eye(len(SIGNALS))[owners]
        quality, gradient = 0.0, np.zeros_like(point)
        for pool, importance in lists:
            likes = pool.likes / self.typical_likes
            gain, pushed = pool.gain(pool.scores(*replace(at, shares=at.shares / self.units).weights(likes)), k)
            ends = pool.values @ np.stack([pushed * (1 - pool.warmth), pushed * pool.warmth], axis=2)
            ends = ends * (likes[:, None] ** -at.power[owners] / self.units)[:, :, None]
            on_shares = ends[:, :, 0] * at.new[owners] + ends[:, :, 1] * at.known[owners]
            on_weights = (ends.sum(axis=0).T * at.shares) @ by_signal
            on_powers = (-np.log(likes) @ on_shares * at.shares) @ by_signal
            quality += importance * np.log(gain)
            gradient += np.r_[on_shares.sum(axis=0), on_weights.ravel(), on_powers] * importance / gain
        return quality, gradient

    @staticmethod
    def _split(point: Array) -> Mix:
        return Mix(point[: len(PARTS)], *point[len(PARTS) :].reshape(3, -1))


def _scaled(mix: Mix, pools: list[Pool]) -> Mix:
    best = np.concatenate([pool.scores(*mix.weights(pool.likes)).max(axis=1) for pool in pools])
    typical = float(np.abs(best).mean())
    scale = _TYPICAL_BEST / typical if typical else 1
    return replace(mix, new=mix.new * scale, known=mix.known * scale)


def _short(value: float) -> float:
    """Three digits, within the options' limits: people read these."""
    return float(f"{min(value, 1e6):.3g}")
