"""Searches the strategy, the blend, the fields' weights and the selection on validation folds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np

from pycbf.errors import CbfError
from pycbf.evaluation.blending import Mix, Pool, fit_blend
from pycbf.evaluation.metrics import Estimate, PerUser, accuracy
from pycbf.evaluation.scores import Encode, scorer_for
from pycbf.evaluation.splits import touched
from pycbf.evaluation.validation import IMPORTANCES, Fold
from pycbf.features.fields import Field, Selection, Terms, Text, Weighting
from pycbf.histories import Histories
from pycbf.models.options import STRATEGIES, Strategy, StrategyOptions
from pycbf.progress import SILENT, Progress

BUDGET = 150.0
_MAX_FOLDS = 4
_FOLD_ITEMS = 7000  # folds are drawn until they hold about this many items between them
_WORTHWHILE = 1.003  # a smaller gain is more likely luck
_CHECK_TRIALS = 1.5  # what the closing check costs


@dataclass(frozen=True)
class Setting:
    fields: Mapping[str, Field]
    options: StrategyOptions


@dataclass(frozen=True)
class Trial:
    change: str
    quality: float  # relative to the first trial
    kept: bool


@dataclass(frozen=True)
class Tuning:
    """The winner. Its figures are NDCG on a fold that the search never saw, with new and known items."""

    fields: Mapping[str, Field]
    options: StrategyOptions
    before: Estimate
    after: Estimate
    strategies: dict[Strategy, Estimate]
    trials: list[Trial]
    finished: bool  # false if the budget ended the search

    @property
    def verdict(self) -> str:
        return (
            f"The best strategy is {self.options.strategy}: NDCG {self.after.value:.3f} on held-out likes, "
            f"against {self.before.value:.3f} before tuning and {self.strategies['popular'].value:.3f} "
            "for popular items."
        )


Step = Callable[[Setting], tuple[str, Setting] | None]  # None where it has nowhere to go


def tune(
    encode: Encode,
    fields: Mapping[str, Field],
    histories: Histories,
    options: StrategyOptions,
    *,
    budget: float = BUDGET,
    seed: int = 0,
    k: int = 10,
    progress: Progress = SILENT,
) -> Tuning:
    """Find better fields and options. However small the budget in seconds, the blend is fitted once."""
    if not budget > 0:
        raise CbfError(f"the budget must be above 0 seconds, got {budget}", f"The default is {BUDGET:.0f}.")
    deadline, random = monotonic() + budget, np.random.default_rng(seed)
    check = Fold.draw(histories, random)
    check.split.checked()
    count = int(np.clip(_FOLD_ITEMS // touched(histories).sum(), 1, _MAX_FOLDS))
    folds = [Fold.draw(histories, random, count) for _ in range(count)]
    given = Setting(fields, options)
    with progress.step("Trying settings") as advance:
        search = _Search(encode, folds, given, k, deadline)
        finished = search.run(list(_steps(fields, histories)), advance)
    with progress.step("Comparing strategies"):
        before = _gains(encode, check, given, [options.strategy], k)[options.strategy]
        gains = _gains(encode, check, search.best, list(STRATEGIES), k)
    strategy = _winner(gains)
    winner = replace(search.best, options=search.best.options.model_copy(update={"strategy": strategy}))
    after = gains[strategy]
    if not _surely_better(after, before):  # on little data, a fitted blend may have learned only luck
        winner, after = given, before
    estimates = {name: Estimate.of_mean(values) for name, values in gains.items()}
    means = Estimate.of_mean(before), Estimate.of_mean(after)
    return Tuning(winner.fields, winner.options, *means, estimates, search.trials, finished)


class _Search:
    """Takes one step at a time from the best setting so far, and fits a blend for each."""

    def __init__(self, encode: Encode, folds: list[Fold], start: Setting, k: int, deadline: float) -> None:
        self._encode, self._folds, self._k, self._deadline = encode, folds, k, deadline
        self._slowest = 0.0
        self.best, self._quality = self._fitted(start)
        if self._has_time():  # the first pools were drawn by a blend that had not been fitted
            self.best, self._quality = self._fitted(self.best)
        self._first = self._quality
        self.trials = [Trial("blend", 1, kept=True)]

    def run(self, steps: list[list[Step]], advance: Callable[[int], None]) -> bool:
        """Go each way for as long as it pays; of opposite ways, the second only if the first did not."""
        for ways in steps:
            start = self.best
            for way in ways:
                while proposal := way(self.best):
                    if not self._has_time():
                        return False
                    advance(1)
                    if not self._kept(*proposal):
                        break
                if self.best is not start:
                    break
        return True

    def _kept(self, change: str, setting: Setting) -> bool:
        try:
            fitted, quality = self._fitted(setting)
        except CbfError:  # the change left the items no feature
            fitted, quality = setting, 0.0
        kept = quality > self._quality * _WORTHWHILE
        self.trials.append(Trial(change, quality / self._first if self._first else 1, kept))
        if kept:
            self.best, self._quality = fitted, quality
        return kept

    def _fitted(self, setting: Setting) -> tuple[Setting, float]:
        start = monotonic()
        by_fold = [
            fold.pools(self._encode(setting.fields, fold.split.train), setting.options, self._k) for fold in self._folds
        ]
        pools = [Pool.join(list(parts)) for parts in zip(*by_fold, strict=True)]
        mix, quality = fit_blend(list(zip(pools, IMPORTANCES, strict=True)), Mix.of(setting.options), self._k)
        self._slowest = max(self._slowest, monotonic() - start)
        return replace(setting, options=mix.applied(setting.options)), quality

    def _has_time(self) -> bool:
        return monotonic() + self._slowest * (1 + _CHECK_TRIALS / len(self._folds)) < self._deadline


def _steps(fields: Mapping[str, Field], histories: Histories) -> Iterator[list[Step]]:
    """What to try, with the likeliest gains first."""
    in_use = [name for name, field in fields.items() if field.weight]
    if (histories.weights == 0).any():
        yield [_option("seen_weight", lambda old: round(old + 0.4, 2), 0.8)]
    yield [_option("known_at", lambda old: old // 3, 30, 1), _option("known_at", lambda old: old * 3, 30)]
    yield _both_ways("regularization", 3)
    if len(in_use) > 1:
        for name in in_use:
            yield [_field_weight(name, 2.5), _field_weight(name, 0.4)]
    yield [_option("factors", lambda old: old * 2, 256), _option("factors", lambda old: old // 2, 256, 16)]
    yield [_field_option(Terms, "min_df", 2)]
    yield _both_ways("link_regularization", 3)
    yield [_field_option(Text, "bm25", True)]
    yield [_field_option(Text, "weighting", Weighting(method="chi2"))]
    yield [_field_option(Text, "select", Selection(method="chi2", top=5000))]
    yield [_learner("logistic"), _learner("ridge")]


def _both_ways(name: str, factor: float) -> list[Step]:
    return [
        _option(name, lambda old: float(f"{old * factor:.2g}"), 500),
        _option(name, lambda old: float(f"{old / factor:.2g}"), 500, 0.1),
    ]


def _option(name: str, moved: Callable[[Any], float], highest: float, lowest: float = -1) -> Step:
    def step(setting: Setting) -> tuple[str, Setting] | None:
        value = moved(getattr(setting.options, name))
        return _with_option(setting, name, value) if lowest <= value <= highest else None

    return step


def _learner(name: str) -> Step:
    return lambda setting: _with_option(setting, "learner", name) if setting.options.learner != name else None


def _with_option(setting: Setting, name: str, value: object) -> tuple[str, Setting]:
    return f"{name} = {value}", replace(setting, options=setting.options.model_copy(update={name: value}))


def _field_weight(name: str, factor: float) -> Step:
    def step(setting: Setting) -> tuple[str, Setting] | None:
        weight = float(f"{setting.fields[name].weight * factor:.2g}")
        fields = {**setting.fields, name: setting.fields[name].model_copy(update={"weight": weight})}
        return (f"weight of {name} = {weight:g}", replace(setting, fields=fields)) if 0.05 < weight < 20 else None

    return step


def _field_option(kind: type[Field], option: str, value: object) -> Step:
    """Set an option on all fields of a kind together, as texts share a bag only while their options agree."""

    def step(setting: Setting) -> tuple[str, Setting] | None:
        chosen = {name: field for name, field in setting.fields.items() if isinstance(field, kind)}
        default = kind.model_fields[option].default
        if not chosen or any(getattr(field, option) != default for field in chosen.values()):
            return None
        changed = {name: field.model_copy(update={option: value}) for name, field in chosen.items()}
        return f"{option} on {', '.join(chosen)}", replace(setting, fields={**setting.fields, **changed})

    return step


def _gains(encode: Encode, fold: Fold, setting: Setting, strategies: list[Strategy], k: int) -> dict[Strategy, PerUser]:
    split = fold.split
    scorer = scorer_for(split, encode(setting.fields, split.train), setting.options, strategies)
    return {
        strategy: accuracy(scorer.lists(k, split.candidates, strategy), split.relevant)["ndcg"]
        for strategy in strategies
    }


def _winner(gains: dict[Strategy, PerUser]) -> Strategy:
    """The fitted blend has won on more folds than this one, so another strategy must be clearly ahead."""
    best = max(gains, key=lambda strategy: gains[strategy].mean())
    return best if _surely_better(gains[best], gains["weighted"]) else "weighted"


def _surely_better(ours: PerUser, theirs: PerUser) -> bool:
    return Estimate.of_mean(ours - theirs).low > 0
