"""Situations in which recommenders are known to go wrong, with results worked out by hand."""

from itertools import product
from math import sqrt

import pytest

from pycbf.models.options import STRATEGIES
from tests.support.api import column, create, ids, insert

TWINS = ["a|x", "b|y", "a|z", "b|w", "other"]  # A, B, A's twin, B's twin, and an unrelated item
EVENTS = {"event_column": "kind", "event_weights": {"view": 1, "purchase": 5}}


def scored(rows):
    return [(row.item_id, pytest.approx(row.score, abs=2e-6)) for row in rows]


def test_a_filter_that_only_the_least_similar_items_pass_still_fills_the_page(tx):
    tx.execute("""
        CREATE TABLE items AS
        SELECT n AS id, ARRAY[cos(n / 10000.0), sin(n / 10000.0)]::real[] AS place, n >= 29985 AS rare
        FROM generate_series(0, 29999) AS n;
        ALTER TABLE items ADD PRIMARY KEY (id);
        CREATE TABLE events AS SELECT 1 AS user_id, 0 AS item_id;
    """)
    shop = create(tx, fields={"place": "vector"}).fit()
    assert ids(shop.recommend(1, 10, filter={"rare": True})) == list(range(29985, 29995))
    assert ids(shop.recommend(1, 50, filter={"rare": True})) == list(range(29985, 30000))


@pytest.fixture
def tied(tx, tagged):
    """100 items for user 1, of which 30 tie, and ten brands."""
    tags = ["a|b" if n % 10 < 3 else "|".join(["a", *(f"t{m}" for m in range(n + 2))]) for n in range(100)]
    shop = tagged([*tags, "a"], [(1, 101)], options={"event_column": "kind", "event_weights": {"like": 1}})
    tx.execute("UPDATE events SET kind = 'like'; UPDATE items SET brand = id % 10")
    return shop


TIED_ORDER = sorted(range(1, 101), key=lambda item: ((item - 1) % 10 >= 3, item))


@pytest.mark.parametrize("refreshed", [False, True])
def test_numbered_pages_show_every_item_once_with_ties_by_id(tied, refreshed):
    if refreshed:
        tied.refresh()
    rows = [row for skip in range(0, 120, 10) for row in tied.recommend(1, skip=skip)]
    assert ids(rows) == TIED_ORDER
    assert [row.rank for row in rows] == list(range(1, 101))


@pytest.mark.parametrize("rules", [{"diversity": 0.6}, {"max_per": {"brand": 4}}])
def test_numbered_pages_are_cut_from_one_diverse_or_capped_ranking(tied, rules):
    pages = [row for skip in range(0, 100, 7) for row in tied.recommend(1, 7, skip=skip, **rules)]
    assert pages == tied.recommend(1, 100, **rules)
    assert ids(pages) != TIED_ORDER


def test_a_feed_that_excludes_and_logs_what_it_showed_never_repeats(tx, tied):
    shown = []
    while page := ids(tied.recommend(1, exclude=shown)):
        shown += page
        insert(tx, "events", [{"user_id": 1, "item_id": item, "kind": "shown"} for item in page])
    assert shown == TIED_ORDER


def test_a_user_who_has_seen_nearly_everything_gets_only_the_rest_under_every_strategy(tagged):
    events = [(user, n, None, rating) for user, rating in [(1, 5), (2, 1)] for n in range(1, 151)]
    events += [(user, n, None, 5) for user in range(3, 9) for n in range(user, 30)]
    tags = [f"a|t{n % 7}" for n in range(155)]
    shop = tagged(tags, events, rating_column="rating", options={"like_threshold": 4, "strategy": "weighted"})
    for strategy, user, among in product([None, *STRATEGIES], [1, 2], [None, list(range(1, 156))]):
        assert sorted(ids(shop.recommend(user, among=among, strategy=strategy))) == [151, 152, 153, 154, 155]


def test_a_purchase_outweighs_a_view_until_it_has_faded(tagged):
    shop = tagged(TWINS, [(1, 1, "view"), (1, 2, "purchase", None, 90)], time_column="at", options=EVENTS)
    assert scored(shop.recommend(1)) == [(4, 2.5 / sqrt(26)), (3, 0.5 / sqrt(26)), (5, 0)]
    shop.alter(options={"half_life": "30 days"})
    length = sqrt(1 + (5 / 8) ** 2)
    assert scored(shop.recommend(1)) == [(3, 0.5 / length), (4, 0.5 * 5 / 8 / length), (5, 0)]


def test_four_equal_events_weigh_twice_one_and_an_unlisted_event_nothing(tagged):
    shop = tagged(TWINS, [*[(1, 1, "view")] * 4, (1, 2, "view"), (1, 5, "hover")], options=EVENTS)
    assert scored(shop.recommend(1)) == [(3, 1 / sqrt(5)), (4, 0.5 / sqrt(5))]


def test_a_dislike_puts_its_twin_below_an_unrelated_item(tagged):
    options = {"like_threshold": 4, "dislike_threshold": 2}
    shop = tagged(TWINS, [(1, 1, None, 5), (1, 2, None, 1)], rating_column="rating", options=options)
    assert scored(shop.recommend(1)) == [(3, 0.5 / sqrt(1.25)), (5, 0), (4, -0.25 / sqrt(1.25))]


@pytest.mark.parametrize(("time_column", "first"), [("at", 4), (None, 3)])
def test_the_newest_rating_stands_or_without_times_the_highest(tagged, time_column, first):
    events = [(1, 1, None, 5, 9), (1, 1, None, 1, 0), (1, 2, None, 4, 0)]
    shop = tagged(TWINS, events, rating_column="rating", time_column=time_column, options={"like_threshold": 4})
    assert ids(shop.recommend(1, 1)) == [first]


def test_an_interaction_without_a_time_weighs_the_same_before_and_after_a_refresh(tx, tagged):
    events = [(1, 1, None, None, None), (1, 2, None, None, 60)]
    shop = tagged(TWINS, events, time_column="at", options={"half_life": "30 days"})
    tx.execute("INSERT INTO events (user_id, item_id, at) VALUES (1, 5, now())")
    before = shop.recommend(1)
    shop.refresh()
    assert scored(shop.recommend(1)) == [(row.item_id, row.score) for row in before]


def test_nothing_to_go_on_gives_popular_items_even_in_parallel_plans(tx, tagged):
    likes = [(2, 3, None, 5), (3, 3, None, 5), (3, 4, None, 5)]
    cancelling, only_empty, only_dislike = (
        [(4, 1, None, 5), (4, 2, None, 1)],
        [(5, 5, None, 5)],
        [(6, 1, None, 1)],
    )
    options = {"like_threshold": 4, "dislike_threshold": 2, "dislike_weight": 1}
    events = likes + cancelling + only_empty + only_dislike
    shop = tagged(["a|b", "a|b", "a|c", "d", "", None], events, rating_column="rating", options=options)
    tx.execute("""
        SET LOCAL debug_parallel_query = on; SET LOCAL parallel_setup_cost = 0;
        SET LOCAL parallel_tuple_cost = 0; SET LOCAL min_parallel_table_scan_size = 0;
        SET LOCAL min_parallel_index_scan_size = 0
    """)
    popular = [(3, 1), (1, 0.5), (4, 0.5), (5, 0.5), (2, 0), (6, 0)]
    for exact in (False, True):
        for user, seen in [(None, []), (99, []), (4, [1, 2]), (5, [5]), (6, [1])]:
            rows = shop.recommend(user, exact=exact)
            assert scored(rows) == [pair for pair in popular if pair[0] not in seen]
            assert {row.source for row in rows} == {"popular"}
            assert shop.scores(user) == shop.taste(user) == []
        assert {row.source for row in shop.similar_items(5, exact=exact)} == {"popular"}
        rows = shop.recommend(2, exact=exact)
        assert scored(rows) == [(1, 0.5), (2, 0.5), (4, 0), (5, 0.5), (6, 0)]
        assert [row.source for row in rows] == ["content"] * 3 + ["popular"] * 2
    assert shop.audience(5) == shop.item_features(5) == []


def test_unknown_ids_are_passed_over(tagged):
    shop = tagged(TWINS, [(1, 5)])
    assert shop.recommend_for([1, 999, None]) == shop.recommend_for([1]) == shop.similar_items(1)
    for rows in (
        shop.recommend_for([999]),
        shop.recommend_for(),
        shop.similar_items(999),
        shop.similar_items(None),
    ):
        assert [(row.item_id, row.source) for row in rows] == [(n, "popular") for n in (5, 1, 2, 3, 4)]
    assert shop.explain(1, 999) == shop.audience(999) == shop.item_features(999) == []


def test_an_audience_is_found_behind_hundreds_of_users_who_have_since_seen_the_item(tx, tagged):
    shop = tagged(TWINS, [*((user, 3) for user in range(1, 401)), (500, 3), (500, 5)])
    tx.execute("INSERT INTO events SELECT n, 1 FROM generate_series(1, 400) AS n WHERE n NOT IN (7, 300)")
    assert [(row.user_id, row.score) for row in shop.audience(1)] == [(7, 0.5), (300, 0.5), (500, 0.353553)]


def test_a_user_without_a_history_gets_the_most_liked_items_that_still_exist(tx, tagged):
    shop = tagged(TWINS, [(1, 4), (2, 4), (3, 4), (4, 4), (1, 2), (2, 2), (1, 5)])
    assert shop.recommend(9, 2) == [(1, 4, 1, "popular"), (2, 2, 0.5, "popular")]
    tx.execute("DELETE FROM items WHERE id = 2")
    assert shop.recommend(9, 2) == [(1, 4, 1, "popular"), (2, 5, 0.25, "popular")]


def test_ticked_interests_count_as_one_liked_item(tagged):
    shop = tagged(["Comedy|Drama", "Comedy", "Horror", "a=b"])
    assert scored(shop.recommend_for(features=["tags=Comedy"], k=2)) == [(2, 1), (1, sqrt(0.5))]
    assert shop.recommend_for(features=["comedy", "tags=Unheard of"]) == shop.recommend_for(features=["tags=Comedy"])
    assert scored(shop.recommend_for([3], features=["tags=Comedy"], k=2)) == [(2, sqrt(0.5)), (1, 0.5)]
    assert ids(shop.recommend_for(features=["tags=a=b"], k=1)) == [4]
    assert {row.source for row in shop.recommend_for(features=["tags=Unheard of"])} == {"popular"}


def test_a_first_like_counts_in_its_own_transaction_and_not_after_a_rollback(tx, tagged):
    shop = tagged(TWINS, [(2, 5)])
    cold = shop.recommend(1)
    with tx.transaction(force_rollback=True):
        tx.execute("INSERT INTO events VALUES (1, 2)")
        assert scored(shop.recommend(1)) == [(4, 0.5), (1, 0), (3, 0), (5, 0)]
    assert shop.recommend(1) == cold
    assert {row.source for row in cold} == {"popular"}
    assert column(tx, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass") == [0]


def test_a_sold_item_goes_at_once_but_a_like_of_it_still_counts(tx, tagged):
    shop = tagged([*TWINS, "a|z|w"], [(1, 1)], options={"eligible": {"in_stock": True}})
    assert ids(shop.recommend(1, 1)) == [3]
    tx.execute("UPDATE items SET in_stock = false WHERE id IN (1, 3)")
    assert scored(shop.recommend(1, 1)) == [(6, 1 / sqrt(6))]
    assert 3 not in ids(shop.recommend(1, among=[3, 4]) + shop.scores(1) + shop.similar_items(6) + shop.recommend(9))


@pytest.mark.parametrize("refreshed", [False, True])
def test_items_that_come_back_in_stock_are_found(tx, tagged, refreshed):
    """The stored rankings keep 50 ineligible items in reserve. Any others wait for a refresh."""
    away = 250 if refreshed else 50
    tags = ["a|b"] + [f"a|b|own{n}" for n in range(away)] + [f"a|own{n}|more{n}" for n in range(600)]
    shop = tagged(tags, [(1, 1)], options={"eligible": {"in_stock": True}})
    tx.execute("UPDATE items SET in_stock = id NOT BETWEEN 2 AND %s", [away + 1])
    shop.fit()
    tx.execute("UPDATE items SET in_stock = true WHERE id BETWEEN %s AND %s", [away - 8, away + 1])
    if refreshed:
        shop.refresh_in_sql()
    assert ids(shop.recommend(1)) == ids(shop.similar_items(1)) == list(range(away - 8, away + 2))


def test_diversity_brings_in_the_second_topic_and_explain_names_what_is_behind_each(tx):
    cooking = [f"pasta sauce recipe dish{n}" for n in range(56)]
    space = [f"rockets orbiting planets mission{n}" for n in range(54)]
    tx.execute("CREATE TABLE items (id int PRIMARY KEY, title text); CREATE TABLE events (user_id int, item_id int)")
    insert(tx, "items", [{"id": n, "title": title} for n, title in enumerate(cooking + space)])
    insert(tx, "events", [{"user_id": 1, "item_id": n} for n in [*range(6), *range(56, 60)]])
    shop = create(tx, fields={"title": {"kind": "text", "language": "english"}}).fit()

    assert max(ids(shop.recommend(1))) < 56
    diverse = ids(shop.recommend(1, diversity=0.5))
    for item, likes, words in [(min(diverse), range(6), cooking[0]), (max(diverse), range(56, 60), space[0])]:
        rows = shop.explain(1, item)
        assert {row.reason for row in rows if row.kind == "item"} == set(map(str, likes))
        assert {row.reason for row in rows if row.kind == "feature"} == {f"title={w}" for w in words.split()[:3]}


def test_a_boosted_item_far_outside_the_shortlist_wins(tx, tagged):
    shop = tagged([*(f"a|t{n % 50}" for n in range(900)), "other"], [(1, 1)])
    tx.execute("UPDATE items SET brand = 'promoted' WHERE id = 901")
    for add, first in [(1.01, (901, 1.01)), (0.99, (51, 1))]:
        boost = [{"where": {"brand": "promoted"}, "add": add}]
        for rows in (
            shop.recommend(1, boost=boost),
            shop.similar_items(1, boost=boost),
            shop.recommend_for([1], boost=boost),
        ):
            assert scored(rows)[0] == first


def test_ties_between_text_keys_break_in_the_databases_order_on_every_path(tx):
    tx.execute("""
        CREATE TABLE items (id text COLLATE "C" PRIMARY KEY, tags text DEFAULT 'same');
        INSERT INTO items SELECT unnest('{a, B, c, D, _e, é, Z, 10, 9}'::text[]);
        CREATE TABLE events AS SELECT 1 AS user_id, 'c' COLLATE "C" AS item_id;
    """)
    shop = create(tx, fields={"tags": "tags"}).fit()
    expected = column(tx, """SELECT id FROM items WHERE id <> 'c' ORDER BY id COLLATE "default" """)
    for rules in (
        {},
        {"exact": True},
        {"filter": {"tags": "same"}},
        {"among": expected},
        {"boost": [{"add": 1}]},
    ):
        assert ids(shop.recommend(1, 5, **rules)) == ids(shop.similar_items("c", 5, **rules)) == expected[:5], rules


def test_the_opposite_of_a_disliked_dense_vector_gains_though_it_neighbours_no_like(tx):
    tx.execute("""
        CREATE TABLE items (id int PRIMARY KEY, place real[]);
        INSERT INTO items VALUES (1, '{1, 0, 0}'), (2, '{0, 1, 0}'), (3, '{0.8, -0.6, 0}');
        INSERT INTO items SELECT n, ARRAY[1, 0, n / 1000.0] FROM generate_series(4, 300) AS n;
        CREATE TABLE events (user_id int, item_id int);
    """)
    shop = create(tx, fields={"place": "vector"}).fit()
    assert scored(shop.recommend_for([1], [2], k=1)) == [(3, 1.1 / sqrt(1.25))]


def test_a_user_who_returns_after_hundreds_of_half_lives_is_weighed_truly(tx, tagged):
    shop = tagged(TWINS, [(1, 5, None, None, 400)], time_column="at", options={"half_life": "1 day"})
    tx.execute("INSERT INTO events (user_id, item_id, at) VALUES (1, 1, now() - interval '24h'), (1, 2, now())")
    assert scored(shop.recommend(1)) == [(4, 0.5 / sqrt(1.25)), (3, 0.25 / sqrt(1.25))]


def test_odd_values_in_the_log_break_no_call_or_job(tx, tagged):
    options = {"weight_column": "rating", "half_life": "1 day", "like_threshold": 1, "max_history": 50}
    shop = tagged(TWINS, [(1, 1, None, 5)], time_column="at", rating_column="rating", options=options)
    numbers = "'{NaN, Infinity, -Infinity, 1e38, 1e-38, 0, -3, 3, NULL}'::real[]"
    times = "'{infinity, -infinity, 0001-01-01, 9999-01-01, now, NULL}'::timestamptz[]"
    tx.execute(f"""
        INSERT INTO events (user_id, item_id, rating, at)
        SELECT u, CASE n WHEN 1 THEN 1 WHEN 2 THEN 2 WHEN 3 THEN 99 END, ({numbers})[1 + (u + n) % 9],
            ({times})[1 + (u / n) % 6]
        FROM generate_series(2, 40) AS u, generate_series(1, 4) AS n;
        INSERT INTO events (item_id) VALUES (3);
    """)
    for job in (shop.refresh_in_sql, shop.refresh, shop.fit):
        job()
        for user in range(2, 41):
            rows = shop.recommend(user)
            assert sorted(ids(rows)) == [3, 4, 5]
            assert all(-1 <= row.score <= 1 for row in rows)
            assert scored(rows) == [(row.item_id, row.score) for row in shop.recommend(user, exact=True)]


def test_an_item_that_moves_to_another_tenant_leaves_at_once_and_arrives_with_a_refresh(tx):
    tx.execute("""
        CREATE TABLE items (id int PRIMARY KEY, tags text, store uuid);
        INSERT INTO items SELECT n, CASE WHEN n < 4 THEN 'a' ELSE 'a|b' END, md5((n % 2)::text)::uuid
        FROM generate_series(1, 9) AS n;
        CREATE TABLE events AS SELECT 1 AS user_id, generate_series(1, 2) AS item_id;
    """)
    odd, even = column(tx, "SELECT store FROM items WHERE id < 3 ORDER BY id")
    shop = create(tx, fields={"tags": "tags"}, options={"tenant_column": "store"}).fit()
    assert ids(shop.recommend(1, 1, tenant=odd)) == [3]
    tx.execute("UPDATE items SET store = %s WHERE id = 3", [even])
    assert ids(shop.recommend(1, 1, tenant=odd)) == ids(shop.similar_items(1, 1)) == [5]
    assert ids(shop.similar_items(3, 1)) == [2]
    shop.refresh_in_sql()
    assert ids(shop.recommend(1, 1, tenant=even)) == ids(shop.similar_items(2, 1)) == [3]
