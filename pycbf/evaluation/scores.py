"""Scores strategies on held-out likes, beside recent popularity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycbf.errors import CbfError
from pycbf.evaluation.metrics import Estimate, Lists, accuracy, coverage, diversity, hits, novelty
from pycbf.evaluation.splits import MIN_USERS, Lifetimes, Split, cold_split, random_split, time_split
from pycbf.features.fields import Field
from pycbf.histories import Histories
from pycbf.models.options import Strategy, StrategyOptions
from pycbf.models.scoring import Scorer, likers
from pycbf.models.signals import train
from pycbf.progress import SILENT, Progress
from pycbf.vectors import Vectors

# Fits the fields, with whatever statistics they take from these histories, and encodes every item.
Encode = Callable[[Mapping[str, Field], Histories], Vectors]

BASELINE = "recent popularity"
MAX_USERS = 5000
MAX_K = 1000
_RECENT = 0.25  # the share of the training pairs, newest first, that recent popularity counts
_SAMPLES = 5


@dataclass(frozen=True)
class Result:
    strategy: str  # or BASELINE
    metrics: dict[str, Estimate]
    gain: Estimate  # NDCG less the baseline's, paired by user


@dataclass(frozen=True)
class Sample:
    """One user's list under the first strategy. Users and items are row numbers."""

    user: int
    liked: list[int]
    listed: list[int]
    hits: list[bool]


@dataclass(frozen=True)
class Outcome:
    split: str
    users: int
    candidates: int
    results: list[Result]  # the strategies in the order asked, then the baseline
    samples: list[Sample]


@dataclass(frozen=True)
class Evaluation:
    k: int
    outcomes: list[Outcome]  # the main split, then the cold one if it had users enough

    @property
    def verdict(self) -> str:
        """How the first strategy compares with the baseline on the main split."""
        main = self.outcomes[0]
        ours, baseline = main.results[0], main.results[-1]
        relation = "beats" if ours.gain.low > 0 else "loses to" if ours.gain.high < 0 else "cannot be told from"
        return (
            f"{ours.strategy} {relation} {BASELINE}: NDCG@{self.k} {ours.metrics['ndcg'].value:.3f} against "
            f"{baseline.metrics['ndcg'].value:.3f}, for {main.users:,} users in a {main.split} split."
        )

    def records(self) -> list[dict[str, Any]]:
        """A flat row for each split, strategy and metric."""
        return [
            {"split": outcome.split, "strategy": result.strategy, "metric": metric, "k": self.k}
            | {"users": outcome.users, **vars(estimate)}
            for outcome in self.outcomes
            for result in outcome.results
            for metric, estimate in result.metrics.items()
        ]


def evaluate(
    encode: Encode,
    fields: Mapping[str, Field],
    histories: Histories,
    options: StrategyOptions,
    *,
    strategies: Sequence[Strategy] = (),
    k: int = 10,
    by_time: bool | None = None,
    lifetimes: Lifetimes | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score `strategies`, by default the options' own. The main split is by time wherever there are times."""
    if not 1 <= k <= MAX_K:
        raise CbfError(f"k must be from 1 to {MAX_K}, got {k}", "Use the length of the list that users see.")
    random = np.random.default_rng(seed)
    by_time = histories.times is not None if by_time is None else by_time
    splits = [(time_split(histories, lifetimes) if by_time else random_split(histories, random)).checked()]
    if len((cold := cold_split(histories, random)).users) >= MIN_USERS:
        splits.append(cold)
    else:
        progress.note(f"The cold split is left out: it needs {MIN_USERS} users and has {len(cold.users)}.")
    outcomes = []
    for split in splits:
        with progress.step(f"Scoring the {split.name} split"):
            vectors = encode(fields, split.train)
            asked = list(dict.fromkeys(strategies)) or [options.strategy]
            outcomes.append(score_split(split.sampled(MAX_USERS, random), vectors, options, asked, k))
    return Evaluation(k, outcomes)


def scorer_for(split: Split, vectors: Vectors, options: StrategyOptions, strategies: Sequence[Strategy]) -> Scorer:
    """Train what the strategies need, on the split's training pairs, for its users."""
    needed = any(options.model_copy(update={"strategy": name}).needs_training() for name in strategies)
    signals = train(vectors, split.train, options, users=split.users) if needed else None
    return Scorer(vectors, signals, split.train, options, split.users)


def score_split(
    split: Split, vectors: Vectors, options: StrategyOptions, strategies: Sequence[Strategy], k: int
) -> Outcome:
    scorer = scorer_for(split, vectors, options, strategies)
    lists: dict[str, Lists] = {name: scorer.lists(k, split.candidates, name) for name in strategies}
    lists[BASELINE] = scorer.ranked(k, split.candidates, recent_popularity(split.train))
    floor, candidates = accuracy(lists[BASELINE], split.relevant)["ndcg"], int(split.candidates.sum())
    results = []
    for name, listed in lists.items():
        per_user = accuracy(listed, split.relevant)
        metrics = {metric: Estimate.of_mean(values) for metric, values in per_user.items()} | {
            "coverage": coverage(listed, candidates),
            "diversity": Estimate.of_mean(diversity(listed, vectors)),
            "novelty": Estimate.of_mean(novelty(listed, split.train)),
        }
        results.append(Result(name, metrics, Estimate.of_mean(per_user["ndcg"] - floor)))
    return Outcome(split.name, len(split.users), candidates, results, _samples(split, lists[strategies[0]]))


def recent_popularity(train: Histories) -> NDArray[np.intp]:
    """Each item's standing by its newest likes, then by all its likes; higher is better."""
    overall = likers(train)
    if train.times is None or not np.isfinite(train.times).any():
        return overall
    recent = likers(train.where(train.times >= np.nanquantile(train.times, 1 - _RECENT)))
    standing: NDArray[np.intp] = recent * (overall.max() + 1) + overall
    return standing


def _samples(split: Split, lists: Lists) -> list[Sample]:
    found, train = hits(lists, split.relevant), split.train
    samples = []
    for place in np.linspace(0, len(lists) - 1, _SAMPLES).astype(int):
        user, listed = int(split.users[place]), lists[place] >= 0
        liked = np.flatnonzero((train.users == user) & (train.weights > 0))
        if train.times is not None:
            liked = liked[np.argsort(-train.times[liked], kind="stable")]
        shown = train.items[liked[: lists.shape[1]]].tolist()
        samples.append(Sample(user, shown, lists[place, listed].tolist(), found[place, listed].tolist()))
    return samples
