"""Random writes, refreshes and calls, each compared with a brute-force ranking."""

from collections import defaultdict

import numpy as np
import pytest

from tests.support.api import column, insert
from tests.support.oracle import TOLERANCE, Oracle
from tests.support.shop import MIXED, Shop

RATED = {"rating_column": "rating", "time_column": "at"}
EVENTS = {"event_column": "kind", "event_weights": {"view": 1, "cart": 3, "purchase": 5, "return": -4}}
EXPIRY = {"eligible": {"in_stock": True}, "item_time_column": "added_at", "max_age": "60 days"}
SETUPS = {
    "plain": ("int", {}),
    "best rating": ("int", {"rating_column": "rating", "options": {"like_threshold": 4}, "fields": MIXED}),
    "dislikes": (
        "text",
        RATED | {"options": {"like_threshold": 4, "dislike_threshold": 2, "max_history": 8}},
    ),
    "events": (
        "uuid",
        {
            "time_column": "at",
            "fields": MIXED,
            "options": EVENTS | {"half_life": "30 days", "seen": {"events": ["purchase", "cart"], "for": "50 days"}},
        },
    ),
    "windows": (
        "int",
        {"time_column": "at", "options": EXPIRY | {"history_window": "70 days", "popular_window": "30 days"}},
    ),
    "groups in views": (
        "text",
        {
            "items": "item_view",
            "item_key": "id",
            "interactions": "event_view",
            "options": {"group_column": "family", "weight_column": "amount"},
        },
    ),
    "dense only": ("int", {"fields": {"style": "vector"}}),
    "tenants with everything": (
        "uuid",
        RATED
        | {
            "fields": MIXED,
            "options": EVENTS
            | EXPIRY
            | {"tenant_column": "store", "group_column": "family", "half_life": "40 days"}
            | {"like_threshold": 4, "dislike_threshold": 1, "dislike_weight": 0.8},
        },
    ),
}


def count_calls(tx):
    """Returns a function that tells how often each of the model's functions has run in this transaction."""
    if tx.info.parameter_status("is_superuser") != "on":
        pytest.skip("only a superuser can count function calls")
    tx.execute("SET LOCAL track_functions = 'pl'")
    query = "SELECT funcname, calls FROM pg_stat_xact_user_functions WHERE schemaname = 'cbf_shop'"
    return lambda: defaultdict(int, tx.execute(query).fetchall())


def some_tenant(shop, oracle):
    return {"tenant": shop.random.choice([1, 1, 2])} if "tenant_column" in oracle.options else {}


def check_call(shop, api, oracle, function, arguments):
    """Also cuts a later page from the same ranking."""
    rows = getattr(api, function)(**arguments)
    try:
        getattr(oracle, function)(**arguments).check(rows)
        if len(rows) > 1 and shop.random.random() < 0.3:
            skip = shop.random.randrange(1, len(rows))
            page = getattr(api, function)(**arguments | {"skip": skip, "k": min(7, len(rows) - skip)})
            assert [(r.rank, r.item_id) for r in page] == [(r.rank, r.item_id) for r in rows[skip : skip + 7]]
    except AssertionError as error:
        error.add_note(f"{function}({arguments})")
        raise
    return rows


def check_explain(api, oracle, user, row, tenant):
    parts = defaultdict(dict)
    for kind, reason, contribution in api.explain(user, row.item_id):
        parts[kind][reason] = contribution
    assert parts["signal"] == pytest.approx({row.source: row.score}, abs=TOLERANCE)
    content = parts["signal"].get("content", 0)
    assert sum(parts["feature"].values()) == pytest.approx(content, abs=1e-5)
    assert sum(parts["item"].values()) == pytest.approx(content, abs=1e-5)
    assert parts["item"].keys() <= set(map(str, oracle.weights(user, **tenant)))


def check_audience(api, oracle, item, is_fresh):
    """Only the candidates may lag behind a refresh."""
    tenant = oracle.tenant(item)
    users = [user for user, home in oracle.histories if home == tenant]
    expected = {user: scores[item] for user in users if item in (scores := oracle.scores(user, tenant))}
    rows = api.audience(item, 5)
    assert rows == sorted(rows, key=lambda row: (-row.score, row.user_id))
    assert [row.score for row in rows] == pytest.approx([expected[row.user_id] for row in rows], abs=TOLERANCE)
    if is_fresh:
        best = sorted(expected.values(), reverse=True)[:5]
        assert [row.score for row in rows] == pytest.approx(best, abs=TOLERANCE)


def check_user(shop, api, oracle, user):
    tenant = some_tenant(shop, oracle)
    for row in check_call(shop, api, oracle, "recommend", {"user_id": user, **tenant})[::6]:
        check_explain(api, oracle, user, row, tenant)
    scores = api.scores(user, **tenant)
    assert {r.item_id: r.score for r in scores} == pytest.approx(oracle.scores(user, **tenant), abs=TOLERANCE)
    assert all(abs(1 - row.score - row.distance) < 1e-9 for row in scores)
    visitor = {"liked": shop.some_items(shop.random.choice([0, 1, 1, 4])), "disliked": shop.some_items(1)}
    for function, subject in [
        *[("recommend", {"user_id": user})] * 3,
        ("similar_items", {"item_id": shop.some_items(1)[0]}),
        ("recommend_for", visitor),
    ]:
        check_call(shop, api, oracle, function, subject | tenant | shop.arguments())


@pytest.mark.parametrize("setup", SETUPS)
def test_every_function_agrees_with_brute_force_through_writes_and_refreshes(tx, setup):
    key, definition = SETUPS[setup]
    shop = Shop(tx, key=key, seed=setup)
    tx.execute("CREATE VIEW item_view AS TABLE items; CREATE VIEW event_view AS TABLE events")
    api = shop.create(**definition)
    oracle = Oracle(tx, "shop")

    for upkeep in [None, None, api.refresh_in_sql, None, api.refresh, None, api.fit, None]:
        users = shop.random.sample(range(shop.users + 2), 3)
        for user in users[:2] * 2:
            shop.write(user)
        if upkeep:
            upkeep()
        (oracle.fitted if upkeep else oracle.read_rows)()
        for user in users:
            check_user(shop, api, oracle, shop.key(user))
        check_audience(api, oracle, shop.some_items(1)[0], is_fresh=bool(upkeep))


def test_changed_options_count_at_once_on_a_model_that_was_fitted_for_others(tx):
    shop = Shop(tx)
    api = shop.create(**RATED, options=EXPIRY | {"like_threshold": 4})
    oracle = Oracle(tx, "shop")
    for options in [
        {"like_threshold": 3, "dislike_threshold": 1},
        dict.fromkeys(EXPIRY),
        EVENTS | {"half_life": "30 days", "seen": {"events": ["purchase"]}},
        {"half_life": "5 days", "group_column": "family", "eligible": {"price": {"lt": 30}}},
    ]:
        api.alter(options=options)
        oracle.read_rows()
        for user in shop.random.sample(range(shop.users), 4):
            check_user(shop, api, oracle, user)
        api.refresh()
        oracle.refreshed()


def test_a_catalogue_that_has_mostly_expired_is_served_without_a_scan(tx):
    shop = Shop(tx, items=2000)
    api = shop.create(options={"item_time_column": "added_at", "max_age": "5 days"})
    oracle, calls = Oracle(tx, "shop"), count_calls(tx)
    assert len(oracle.offered[None]) < 250
    for user in range(shop.users):
        oracle.recommend(user).check(api.recommend(user))
    assert calls()["passing"] + calls()["nearest"] <= 2


@pytest.mark.parametrize("fields", [{}, {"fields": MIXED}], ids=["sparse", "mixed"])
def test_each_short_cut_is_taken_and_gives_the_exact_ranking(tx, fields):
    shop = Shop(tx)
    api = shop.create(**fields)
    oracle, calls = Oracle(tx, "shop"), count_calls(tx)

    def served_by(function, **arguments):
        before = calls()
        check_call(shop, api, oracle, function, arguments)
        return {name for name, count in calls().items() if count > before[name]}

    scans = {"nearest", "passing"}
    users = range(shop.users)
    assert sum(not served_by("recommend", user_id=u) & (scans | {"rescored"}) for u in users) > 20
    assert sum(not served_by("similar_items", item_id=i) & scans for i in range(20)) > 15
    assert not served_by("recommend", user_id=999) & scans
    assert served_by("recommend", user_id=1, exact=True) & scans
    insert(tx, "events", [shop.event(user) for user in users])
    oracle.read_rows()
    assert sum(served_by("recommend", user_id=u) & (scans | {"rescored"}) == {"rescored"} for u in users) > 12


@pytest.mark.parametrize(
    "definition",
    [{}, {"fields": MIXED, "options": {"tenant_column": "store", "eligible": {"price": {"gte": 10}}}}],
    ids=["sparse", "mixed with tenants"],
)
def test_a_large_catalogue_gives_true_scores_full_pages_and_99_percent_of_the_best(tx, definition):
    shop = Shop(tx, items=12_000, users=40)
    api = shop.create(**definition)
    tenant = {"tenant": 1} if definition else {}
    old, new = range(40), range(40, 80)
    insert(tx, "events", [shop.event(user) for user in old for _ in range(1 + user % 4 * 6)])
    insert(tx, "events", [shop.event(user) for user in new for _ in range(2 + user % 5 * 3)])
    tx.execute("DELETE FROM items WHERE id % 19 = 0")
    tx.execute("DELETE FROM events WHERE id % 11 = 0")
    oracle = Oracle(tx, "shop")
    calls = count_calls(tx)

    recalls, walks = defaultdict(list), 0
    for user in [*old, *new]:
        rules = [
            {},
            {},
            {"filter": {"in_stock": True}},
            {"exclude": column(tx, "SELECT item_id FROM events")},
        ]
        arguments = {"user_id": user, **tenant, **rules[user // 5 % 4]}
        ranking, before = oracle.recommend(**arguments), calls()
        if ranking.predicted:
            recalls[user in old].append(ranking.recall(api.recommend(**arguments)))
        after = calls()
        walks += (
            after["walked"] > before["walked"] and after["nearest"] == before["nearest"] and "filter" not in arguments
        )

    assert np.mean(recalls[True]) >= 0.99
    assert np.mean(recalls[False]) >= 0.99
    assert walks >= 10
