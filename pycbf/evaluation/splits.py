"""Ways to hold out interactions, so that a model trained on the rest can be asked for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.errors import CbfError
from pycbf.histories import Histories

HELD_OUT = 0.2
MIN_USERS = 30  # with fewer, a confidence interval spans any difference worth acting on


@dataclass(frozen=True)
class Lifetimes:
    """When each item can be recommended, in Unix time. NaN sets no limit."""

    starts: NDArray[np.float64]
    max_age: float = np.inf

    def live(self, moment: float) -> NDArray[np.bool_]:
        return ~((self.starts > moment) | (self.starts < moment - self.max_age))


@dataclass(frozen=True)
class Split:
    name: str
    train: Histories
    candidates: NDArray[np.bool_]  # the items that may be listed
    users: NDArray[np.intp]  # those with a like to learn from and a like to find
    relevant: csr_array  # `users` by items: the held-out likes of candidates

    @classmethod
    def of(cls, name: str, histories: Histories, held: NDArray[np.bool_], candidates: NDArray[np.bool_]) -> Self:
        """Train on the pairs that are not `held`, and look for the held likes among the `candidates`."""
        liked = histories.weights > 0
        relevant = histories.matrix(held & liked & candidates[histories.items])
        users = np.intersect1d(histories.users[~held & liked], relevant.nonzero()[0]).astype(np.intp)
        return cls(name, histories.without(held), candidates, users, relevant[users])

    def sampled(self, users: int, random: np.random.Generator) -> Self:
        """The same split, scored on at most this many users."""
        kept = np.sort(random.permutation(len(self.users))[:users])
        return type(self)(self.name, self.train, self.candidates, self.users[kept], self.relevant[kept])

    def checked(self) -> Self:
        """Refuse a split that is too small to tell strategies apart."""
        if len(self.users) < MIN_USERS:
            raise CbfError(
                f"too little data: the {self.name} split needs {MIN_USERS} users with a like to learn from "
                f"and a held-out like to find, and has {len(self.users)}",
                "About 100 users with 5 likes each are enough, if they come back over time. "
                "Until then, the content strategy needs no tuning.",
            )
        return self


def random_split(histories: Histories, random: np.random.Generator) -> Split:
    """Hold out a random fifth of the pairs."""
    held = random.random(len(histories)) < HELD_OUT
    return Split.of("random", histories, held, np.ones(histories.shape[1], np.bool_))


def time_split(histories: Histories, lifetimes: Lifetimes | None = None) -> Split:
    """Hold out the newest fifth of the pairs, and list only the items that were live when it began."""
    if histories.times is None:
        raise CbfError("a split by time needs a time column", "Use the random split, or bind a time_column.")
    known = histories.times[np.isfinite(histories.times)]
    moment = float(np.quantile(known, 1 - HELD_OUT)) if len(known) else np.inf
    live = lifetimes.live(moment) if lifetimes else np.ones(histories.shape[1], np.bool_)
    return Split.of("time", histories, histories.times > moment, live)


def cold_split(histories: Histories, random: np.random.Generator) -> Split:
    """Hold out every pair of a random fifth of the items that have any, and list only those items."""
    cold = (random.random(histories.shape[1]) < HELD_OUT) & touched(histories)
    return Split.of("cold", histories, cold[histories.items], cold)


def touched(histories: Histories) -> NDArray[np.bool_]:
    """Whether each item has a pair."""
    return np.bincount(histories.items, minlength=histories.shape[1]) > 0
