"""Every strategy as SQL serves it, against the blend's formula and the lists that evaluation scores."""

from collections import defaultdict

import numpy as np
import pytest

from pycbf.models.options import STRATEGIES
from pycbf.models.scoring import Scorer
from tests.support.api import create, ids, insert, notices, refused
from tests.support.blends import BlendOracle
from tests.support.shop import MIXED, SPARSE, Shop

EVENTS = {"event_column": "kind", "event_weights": {"view": 1, "cart": 2, "purchase": 3, "return": -2}}
RATINGS = {"like_threshold": 4, "dislike_threshold": 1}
SETUPS = {
    "weighted": (MIXED, "rating", RATINGS | {"seen_weight": 0.3}),
    "learned": (MIXED, None, EVENTS | {"half_life": "40 days", "seen": {"events": ["purchase", "cart"]}}),
    "switching": (SPARSE, None, {"tenant_column": "store", "eligible": {"in_stock": True}}),
    "collaborative": (SPARSE, "rating", RATINGS | {"seen_weight": -0.2, "max_history": 10}),
    "combined": (SPARSE, None, {"group_column": "family", "learner": "logistic"}),
}


def trained(tx, strategy, fields=SPARSE, rating_column=None, options=(), items=500, users=80):
    shop = Shop(tx, items=items, users=users, seed=strategy)
    options = {"strategy": strategy, "factors": 16, **dict(options)}
    api = create(tx, fields=fields, rating_column=rating_column, time_column="at", options=options)
    return shop, api, BlendOracle(api)


def check_explain(api, user, row, strategy):
    sums = defaultdict(float)
    for kind, reason, contribution in api.explain(user, row.item_id, strategy):
        sums[kind] += contribution
        sums[kind, reason] += contribution
    assert sums["signal"] == pytest.approx(row.score, abs=1e-5)
    assert [sums["feature"], sums["item"]] == pytest.approx([sums["signal", "content"]] * 2, abs=1e-5)


@pytest.mark.parametrize("default", SETUPS)
def test_every_strategy_gives_true_scores_and_the_best_items_through_writes_and_refreshes(tx, default):
    shop, api, oracle = trained(tx, default, *SETUPS[default])
    tenant = {"tenant": 1} if "tenant_column" in oracle.options else {}
    recalls = []

    def check(function, **arguments):
        ranking, served = getattr(oracle, function)(**arguments), getattr(api, function)
        try:
            ranking.check(served(**arguments | {"exact": True}))
            rows = served(**arguments)
            if rows and not ranking.diversity:
                recalls.append(ranking.recall(rows))
        except AssertionError as error:
            error.add_note(f"{function}({arguments})")
            raise
        return rows

    for upkeep in [None, api.refresh_in_sql, api.refresh, None]:
        users = shop.random.sample(range(shop.users + 5), 5)
        for user in users[:4] * 2:
            shop.write(user)
        if upkeep:
            upkeep()
        (oracle.refreshed if upkeep else oracle.read_rows)()
        for user in users:
            named = shop.random.choice(STRATEGIES)
            for strategy in (None, named):
                check_explain(api, user, check("recommend", user_id=user, strategy=strategy, **tenant)[0], strategy)
            check("recommend", user_id=user, **tenant, **shop.arguments())
        check("similar_items", item_id=users[0], strategy=named, **tenant)
        check("recommend_for", liked=shop.some_items(3), disliked=shop.some_items(1), **tenant)
    assert np.mean(recalls) >= 0.99


@pytest.mark.parametrize(("items", "users"), [(1500, 300), (9000, 1500)], ids=["small", "large"])
def test_a_blend_finds_99_percent_of_the_best_for_changed_and_new_users(tx, items, users):
    shop, api, oracle = trained(tx, "weighted", items=items, users=users)
    groups = {"one like": range(30), "many": range(30, 60), "new": range(users, users + 30)}
    for group, count in zip(groups.values(), [1, 6, 4], strict=True):
        insert(tx, "events", [shop.event(user) for user in group for _ in range(count)])
    oracle.read_rows()
    recalls = {
        name: np.mean([oracle.recommend(u).recall(api.recommend(u)) for u in group]) for name, group in groups.items()
    }
    assert min(recalls.values()) >= 0.99, recalls


def test_sql_serves_the_lists_that_evaluation_scores(tx):
    _, api, oracle = trained(tx, "weighted", *SETUPS["weighted"], items=200, users=40)
    model, users = oracle.model, oracle.users
    scorer = Scorer(model.vectors, model.signals, users.histories, model.options, np.arange(len(users)))
    for strategy in STRATEGIES:
        lists = scorer.lists(10, np.ones(len(model.catalogue), bool), strategy)
        for snapshot, listed in zip(users.snapshots, lists, strict=True):
            rows = api.recommend(snapshot.user_id, 30, strategy=strategy)
            served = {row.item_id: row.score for row in rows}
            # Scores that differ only by rounding may swap.
            scores = [served.get(model.catalogue.keys[row]) for row in listed]
            assert scores == pytest.approx([row.score for row in rows[:10]], abs=2e-6), (strategy, snapshot.user_id)


def test_a_new_like_moves_the_list_under_every_personal_strategy_and_a_refresh_does_not(tx):
    options = EVENTS | {"half_life": "20 days", "seen_weight": 0.2}
    shop, api, _ = trained(tx, "weighted", options=options, items=300)
    personal, among = [name for name in STRATEGIES if name != "popular"], list(range(0, 300, 7))

    def scores(user, strategy):
        return {row.item_id: row.score for row in api.recommend(user, 99, among=among, strategy=strategy)}

    users = range(4)
    before = {(user, name): ids(api.recommend(user, strategy=name)) for user in users for name in personal}
    for user in users:
        liked = tx.execute(
            "SELECT item_id FROM events WHERE item_id %% 6 = %s AND item_id <> ALL(%s) AND kind = 'purchase' "
            "AND item_id NOT IN (SELECT item_id FROM events WHERE user_id = %s) "
            "GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1",
            [(user + 1) % 6, [item for name in personal for item in before[user, name]], user],
        ).fetchone()[0]
        insert(tx, "events", [{"user_id": user, "item_id": liked, "kind": "purchase", "at": shop.now}])
        insert(tx, "events", [{"user_id": user, "item_id": 290, "kind": "hover", "at": shop.now}])
    for (user, name), listed in before.items():
        assert ids(api.recommend(user, strategy=name)) != listed, (user, name)

    live = {key: scores(*key) for key in before}
    api.refresh()
    for key, expected in live.items():
        assert scores(*key) == pytest.approx(expected, abs=2e-5), key


def test_a_strategy_that_needs_training_waits_for_the_fit_and_can_then_be_switched_at_once(tx):
    api = Shop(tx, items=100).create(options={"factors": 8})

    def sources(**arguments):
        return {row.source for row in api.recommend(1, **arguments)}

    with notices(tx) as heard:
        api.alter(options={"strategy": "collaborative"})
    assert heard[-1][1] == "Run: pycbf fit shop"
    assert sources() == {"content"}
    with refused(tx, "55000", "not trained"):
        sources(strategy="collaborative")
    api.fit()
    assert sources() == {"collaborative"}
    named = {name: api.recommend(1, strategy=name, exact=True) for name in STRATEGIES}
    for name, expected in named.items():
        api.alter(options={"strategy": name})
        for _ in range(2):
            rows = api.recommend(1)
            assert [row.score for row in rows] == pytest.approx([row.score for row in expected], abs=2e-5), name
            assert rows[0].source == expected[0].source
            api.refresh()
