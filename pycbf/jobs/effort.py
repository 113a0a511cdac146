"""Measuring how wide a walk over the neighbours must be to find the exact best items of this catalogue."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pycbf.catalogue import Catalogue, Key, Users
from pycbf.rankings import rank
from pycbf.store.writing import Writer
from pycbf.vectors import Vectors

_TRIALS = 120
_LIKES = (2, 5, 5, 40)
_EFFORTS = (1, 2, 4)
_RECALL = 0.99


@dataclass(frozen=True)
class Trial:
    liked: list[Key]
    tenant: str
    tenth_score: float


def draw_trials(catalogue: Catalogue, vectors: Vectors, users: Users) -> list[Trial]:
    """Parts of real histories, as new users would have; random items where there are too few of those."""
    random = np.random.default_rng(0)
    likes = users.histories.matrix(users.histories.weights > 0)
    sources = np.flatnonzero(np.diff(likes.indptr) > 1)
    chosen = []
    for trial in range(_TRIALS):
        if len(sources) >= 20:
            user = random.choice(sources)
            among = likes.indices[likes.indptr[user] : likes.indptr[user + 1]]
        else:
            among = catalogue.tenant_rows[catalogue.tenants[random.integers(len(catalogue))]]
        chosen.append(random.choice(among, min(len(among), _LIKES[trial % len(_LIKES)]), replace=False))
    offsets = np.cumsum([0, *map(len, chosen)])
    liked = csr_array((np.ones(offsets[-1]), np.concatenate(chosen), offsets), (_TRIALS, len(catalogue)))
    tenants = [catalogue.tenants[rows[0]] for rows in chosen]
    exact = rank(catalogue, vectors, vectors.summed(liked).unit(), tenants, 10, liked)
    return [
        Trial([catalogue.keys[row] for row in rows], tenant, scores[-1] / 1e6)
        for rows, tenant, scores in zip(chosen, tenants, exact.scores, strict=True)
        if scores[-1]
    ]


def least_effort(writer: Writer, trials: list[Trial]) -> int:
    """0 if no walk is good enough, so that calls scan instead."""
    for effort in _EFFORTS:
        missed = 0
        for trial in trials:
            (scores,) = writer.run("trial_walks", [trial.liked, trial.tenant, effort]).fetchall()[0]
            missed += sum(score < trial.tenth_score - 2e-6 for score in scores or [])
            if missed > (1 - _RECALL) * 10 * len(trials):
                break
        else:
            return effort
    return 0
