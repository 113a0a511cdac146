"""Measuring how wide a walk over the neighbours must be to find the exact best items of this catalogue."""

from dataclasses import dataclass

import numpy as np

from pycbf.catalogue import Key
from pycbf.histories import Histories
from pycbf.model import Model
from pycbf.spool import Spool
from pycbf.store.writing import Writer

_TRIALS = 200
_LIKES = (2, 5, 5, 40)
# The recall that the trials must show at each effort. Calls promise 0.99, and a sample can be lucky.
_RECALLS = {1: 0.994, 2: 0.993, 4: 0.99}


@dataclass(frozen=True)
class Trial:
    liked: list[Key]
    tenant: str
    strategy: str
    tenth_score: float


def draw_trials(model: Model, histories: Spool[Histories], blended: bool) -> list[Trial]:
    """Parts of real histories, as new users would have; random items where there are too few of those."""
    catalogue, random = model.catalogue, np.random.default_rng(0)
    sources = []
    for block in histories:
        likes = block.matrix(block.weights > 0)
        users = random.permutation(np.flatnonzero(np.diff(likes.indptr) > 1))[: _TRIALS // len(histories) + 1]
        sources += [likes[[user]].indices for user in users]
    random.shuffle(sources)
    chosen = []
    for trial in range(_TRIALS):
        if len(sources) >= 20:
            among = sources[trial % len(sources)]
        else:
            among = catalogue.tenant_rows[catalogue.tenants[random.integers(len(catalogue))]]
        chosen.append(random.choice(among, min(len(among), _LIKES[trial % len(_LIKES)]), replace=False))
    strategy = model.options.strategy if blended else "content"
    return [
        Trial([catalogue.keys[row] for row in rows], catalogue.tenants[rows[0]], strategy, scores[-1] / 1e6)
        for rows, scores in zip(chosen, model.rank_newcomers(blended, chosen, 10).scores, strict=True)
        if scores[-1]
    ]


def least_effort(writer: Writer, trials: list[Trial]) -> int:
    """0 if no walk is good enough, so that calls scan instead."""
    for effort, recall in _RECALLS.items():
        missed = walked = 0
        for trial in trials:
            (scores,) = writer.run("trial_walk", [trial.liked, trial.tenant, trial.strategy, effort]).fetchall()[0]
            walked += scores is not None
            missed += sum(score < trial.tenth_score * (1 - 1e-5) - 2e-6 for score in scores or [])
            if missed > (1 - recall) * 10 * len(trials):
                break
        else:
            return effort if walked else 0
    return 0
