"""Data that is ordinary in an application, and easy for a recommender to get wrong."""

import pytest

from pycbf.errors import CbfError
from pycbf.jobs.sync import sync
from tests.support.api import column, create, ids, notices

TABLES = """
    CREATE TABLE items (id int PRIMARY KEY, tag text, amount numeric, born numeric, store int);
    INSERT INTO items SELECT n, 'tag' || n % 10, n, 0, 1 FROM generate_series(1, 60) n;
    CREATE TABLE events (user_id int, item_id int, rating int, at numeric);
    CREATE INDEX ON events (user_id);
"""
FIELDS = {"tag": "category"}


@pytest.fixture(autouse=True)
def tables(db):
    db.execute(TABLES)


def test_swapping_two_ratings_changes_the_list(db):
    db.execute("INSERT INTO events SELECT u, u + d, 5 - 4 * d FROM generate_series(1, 40) u, generate_series(0, 1) d")
    api = create(db, fields=FIELDS, rating_column="rating").fit()
    db.execute("UPDATE events SET rating = 6 - rating")
    assert [api.recommend(user, 1)[0].item_id % 10 for user in range(1, 41)] == [
        (user + 1) % 10 for user in range(1, 41)
    ]


def test_a_fit_without_ratings_asks_for_the_threshold(db):
    api = create(db, fields=FIELDS, rating_column="rating")
    with pytest.raises(CbfError, match="like_threshold"):
        api.fit()
    api.alter(options={"like_threshold": 4})
    api.fit()
    db.execute("INSERT INTO events VALUES (1, 1, 1)")
    assert api.recommend(1, 1)[0].source == "popular"


def test_a_key_without_an_index_is_pointed_out(db):
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey")
    with notices(db) as said:
        create(db, fields=FIELDS, item_key="id")
    assert "CREATE INDEX CONCURRENTLY ON public.items (id);" in str(said)


def test_an_item_may_be_both_liked_and_disliked_under_a_trained_strategy(db):
    db.execute("INSERT INTO events SELECT u, u + d FROM generate_series(1, 40) u, generate_series(0, 3) d")
    api = create(db, fields=FIELDS, options={"strategy": "weighted"}).fit()
    assert len(set(ids(api.recommend_for([1, 2], [1]))) - {1, 2}) == 10


def test_unix_times_may_be_nan_or_milliseconds_before_1970(db):
    db.execute("INSERT INTO events VALUES (1, 1, 5, 'NaN'); UPDATE items SET born = -315619200000 WHERE id = 11")
    options = {"item_time_column": "born", "max_age": "100 years", "half_life": "1 day"}
    api = create(db, fields=FIELDS, time_column="at", options=options).fit()
    assert ids(api.recommend(1, 2)) == [11, 21]
    assert column(db, "SELECT extract(year FROM born_at AT TIME ZONE 'UTC') FROM cbf_shop.items(false, 11)") == [1960]


def test_a_deleted_item_of_an_unknown_tenant_is_similar_to_nothing(db):
    api = create(db, fields=FIELDS, options={"tenant_column": "store"}).fit()
    db.execute("DELETE FROM items WHERE id = 1")
    assert api.similar_items(1) == []


def test_sync_notices_a_change_of_sign(db):
    create(db, fields={"amount": "number"}).fit()
    db.execute("UPDATE items SET amount = -amount WHERE id = 50")
    assert sync(db, "shop").edited == 1
