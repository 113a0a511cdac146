"""Erasing a user, also while a job holds them in memory."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from tests.support.api import column, create, refused
from tests.support.watcher import Watcher

USER = "ada@example.com"


def holders(db, key):
    """The recommender's tables and views that have the key anywhere in a row."""
    relations = column(
        db,
        "SELECT oid::regclass::text FROM pg_class "
        "WHERE relnamespace::regnamespace::text IN ('shop', 'cbf_shop', 'cbf') AND relkind IN ('r', 'm', 'v')",
    )
    return {name for name in relations if column(db, f"SELECT 1 FROM {name} r WHERE strpos(r::text, %s) > 0", [key])}


@pytest.fixture
def shop(db, teas):
    db.execute("ALTER TABLE events ALTER user_id TYPE text")
    db.execute("INSERT INTO events VALUES (%s, 1), ('bob@example.com', 1)", [USER])
    return create(db, fields={"title": "text"}).fit()


def test_a_forgotten_user_is_in_no_table_or_view_and_the_others_stay(db, shop):
    everywhere = holders(db, USER)
    assert everywhere >= {"cbf_shop.likes", "cbf_shop.shortlists", "shop.profiles"}
    with db.transaction():
        db.execute("DELETE FROM events WHERE user_id = %s", [USER])
        db.execute("CALL shop.forget(%s)", [USER])
    assert holders(db, USER) == set()
    assert holders(db, "bob@example.com") == everywhere
    assert shop.recommend(USER)[0].source == "popular"
    db.execute("CALL shop.forget('nobody')")


@pytest.mark.parametrize("job", [fit, refresh])
def test_a_job_that_read_the_user_earlier_does_not_write_them_back(db, other, shop, job):
    db.execute("INSERT INTO events VALUES (%s, 2), ('bob@example.com', 2)", [USER])
    job(db, "shop", Watcher("Publishing", lambda: other.execute("CALL shop.forget(%s)", [USER])))
    assert holders(db, USER) == set()
    assert "shop.profiles" in holders(db, "bob@example.com")
    job(db, "shop")  # the interactions are still there
    assert "shop.profiles" in holders(db, USER)


def test_forget_waits_for_a_job_that_is_publishing(db, other, shop):
    other.execute("SET lock_timeout = 0")
    with ThreadPoolExecutor(1) as thread:
        with db.transaction():
            shop.fit()
            forgetting = thread.submit(other.execute, "CALL shop.forget(%s)", [USER])
            while not forgetting.done() and column(db, "SELECT count(*) FROM pg_locks WHERE NOT granted") == [0]:
                time.sleep(0.01)
        forgetting.result()
    assert holders(db, USER) == set()


def test_forget_refuses_a_null_and_a_snapshot_that_may_be_old(db, shop):
    with refused(db, "22004", "cannot be NULL"):
        db.execute("CALL shop.forget(NULL)")
    db.execute("SET default_transaction_isolation = 'repeatable read'")
    with refused(db, "25000", "would miss"):
        db.execute("CALL shop.forget(%s)", [USER])
