from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from pycbf.models.options import SIGNALS, STRATEGIES, Blend, StrategyOptions, Weight
from pycbf.models.scoring import Scorer
from pycbf.models.signals import train
from tests.models.worlds import random_case, whole

PERSONAL = [strategy for strategy in STRATEGIES if strategy != "popular"]


def trained_case(seed):
    random = np.random.default_rng(seed)
    blend = tuple(
        Blend(
            min_likes=start,
            **{s: dict(zip(Weight.model_fields, random.random(3), strict=True)) for s in SIGNALS},
        )
        for start in (0, 6)
    )
    options = StrategyOptions(blend=blend, seen_weight=0.3, factors=5, switch_at=7)
    vectors, histories = random_case(seed)
    return vectors, train(vectors, histories, options), histories, options


def scores_by_formula(vectors, signals, histories, options, strategy, user):
    mine = histories.where(histories.users == user)
    likes, content = (mine.weights > 0).sum(), whole(vectors)
    if not likes or strategy == "popular":
        return None
    profile = mine.weights @ content[mine.items]
    counted = np.array([weight or options.seen_weight for weight in mine.weights])
    values = {
        "content": content @ profile / np.linalg.norm(profile),
        "learned": content @ whole(signals.coefficients)[user],
        "links": signals.links.toarray()[:, mine.items] @ counted,
        "factors": signals.factors @ (counted @ signals.history_factors[mine.items]),
        "popular": signals.prior,
    }
    row = [row for row in options.rows(strategy) if row.min_likes <= likes][-1]
    return sum(
        (w.new + (w.known - w.new) * signals.warmth) * float(likes) ** -w.power * values[signal]
        for signal in SIGNALS
        for w in [getattr(row, signal)]
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("strategy", PERSONAL)
def test_the_inner_product_is_the_documented_score(seed, strategy):
    case = trained_case(seed)
    queries, items = Scorer(*case, np.arange(case[2].shape[0])).factorised(strategy)
    for user, scores in enumerate(whole(queries) @ whole(items).T):
        expected = scores_by_formula(*case, strategy, user)
        np.testing.assert_allclose(scores, 0 if expected is None else expected, atol=1e-5)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("k", [5, 50])
def test_lists_go_by_score_then_popularity_and_skip_hidden_items(strategy, k):
    vectors, _, histories, _ = case = trained_case(2)
    candidates = np.arange(len(vectors)) % 7 != 0
    lists = Scorer(*case, np.arange(histories.shape[0])).lists(k, candidates, strategy)
    likers = histories.matrix(histories.weights > 0).toarray().sum(axis=0)
    for user, listed in enumerate(lists):
        scores = scores_by_formula(*case, strategy, user)
        hidden = histories.items[(histories.users == user) & histories.hides]
        keys = {
            item: (1, -likers[item]) if scores is None or item == len(vectors) - 1 else (0, -round(scores[item], 6))
            for item in np.flatnonzero(candidates)
            if item not in hidden
        }
        assert listed.tolist() == [*sorted(keys, key=keys.get), *[-1] * k][:k]


@pytest.mark.parametrize("strategy", PERSONAL)
def test_a_like_newer_than_the_training_moves_the_list(strategy):
    vectors, signals, histories, options = trained_case(0)
    options = options.model_copy(update={"blend": None})
    pair = np.flatnonzero((histories.weights == 0) & (signals.warmth[histories.items] == 1))[0]
    user, item = histories.users[pair], histories.items[pair]
    liked = replace(histories, weights=histories.weights + (np.arange(len(histories)) == pair))
    moved = signals.coefficients.dense.copy(), signals.coefficients.sparse.tolil()
    moved[0][user] += signals.rate * vectors.dense[item]
    moved[1][[user]] += signals.rate * vectors.sparse[[item]]
    live = replace(signals, coefficients=type(vectors)(moved[1].tocsr(), moved[0]))
    everything = np.ones(len(vectors), bool)
    before = Scorer(vectors, replace(signals, coefficients=signals.coefficients[[user]]), histories, options, [user])
    after = Scorer(vectors, replace(live, coefficients=live.coefficients[[user]]), liked, options, [user])
    assert (before.lists(20, everything, strategy) != after.lists(20, everything, strategy)).any()


@pytest.mark.parametrize("starts", [[], [1], [0, 0], [0, 5, 3]])
def test_a_blend_must_give_every_user_one_row(starts):
    with pytest.raises(ValidationError, match="start at 0 and rise"):
        StrategyOptions(blend=[{"min_likes": start} for start in starts])
