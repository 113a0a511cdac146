"""cbf.status and cbf.runs."""

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from pycbf.errors import CbfError
from pycbf.jobs.fit import fit
from tests.support.api import column, create
from tests.support.watcher import Watcher


def status(db):
    return db.cursor(row_factory=namedtuple_row).execute("SELECT * FROM cbf.status WHERE name = 'shop'").fetchone()


def remedies(db, *severities):
    return [problem["remedy"] for problem in status(db).problems if problem["severity"] in severities]


@pytest.fixture
def shop(db, teas):
    db.execute("CREATE INDEX ON events (user_id)")
    return create(db, fields={"title": "text", "sound": "vector"}).fit()


def test_following_each_remedy_makes_a_recommender_healthy(db, teas):
    shop = create(db, fields={"title": "text"})
    unfitted, unindexed = remedies(db, "error", "warning")
    assert (unfitted, status(db).healthy) == ("Run: pycbf fit shop", False)
    db.execute(unindexed.removeprefix("Run: "))
    shop.fit()
    assert status(db).healthy

    db.execute("UPDATE items SET price = 5; UPDATE items SET title = 'tea' WHERE id = 2; INSERT INTO items VALUES (4)")
    db.execute("INSERT INTO events VALUES (2, 1), (3, 1), (3, 2)")
    row = status(db)
    assert (row.items, row.users, row.unsynced_items, row.stale_users, row.synced_at) == (3, 1, 2, 2, None)
    assert remedies(db, "error", "warning") == ["Run: pycbf sync shop"]
    shop.sync()
    assert (status(db).healthy, status(db).stale_users) == (True, 3)
    assert "Run: pycbf refresh shop" in remedies(db, "note")
    shop.refresh()
    row = status(db)
    assert (row.items, row.users, row.unsynced_items, row.stale_users, row.last_error) == (4, 3, 0, 0, None)
    assert row.fitted_at < row.synced_at < row.refreshed_at
    assert row.bytes > column(db, "SELECT pg_total_relation_size('cbf_shop.vectors')")[0]
    shop.refresh_in_sql()
    assert status(db).refreshed_at > row.refreshed_at


def test_unsynced_items_are_a_warning_only_when_no_sync_has_run_lately(db, shop):
    shop.sync()
    db.execute("INSERT INTO items VALUES (4, 'tea')")
    assert status(db).healthy
    db.execute("UPDATE cbf_shop.state SET synced_at = now() - interval '6 minutes'")
    assert not status(db).healthy


@pytest.mark.parametrize(
    ("migration", "cause"),
    [
        ("ALTER TABLE items RENAME title TO name", "title"),
        ("ALTER TABLE events RENAME TO log", "events"),
        ("ALTER TABLE events ALTER user_id TYPE text", "type of a key"),
        ("DROP TABLE items", "items"),
    ],
)
def test_a_broken_binding_is_named_and_the_rest_still_shows(db, shop, migration, cause):
    db.execute(migration)
    row = status(db)
    assert (row.healthy, row.items, row.unsynced_items) == (False, 3, None)
    assert cause in row.problems[0]["problem"]
    assert "cbf.rebind('shop'" in row.problems[0]["remedy"]


def test_a_fitted_field_that_is_gone_calls_for_a_fit(db, shop):
    shop.alter(fields={"title": "text"})
    db.execute("ALTER TABLE items DROP sound")
    assert [remedy.endswith("pycbf fit shop") for remedy in remedies(db, "error")] == [True]
    shop.fit()
    assert status(db).healthy


def test_a_failed_job_is_an_error_until_it_succeeds(db, shop):
    db.execute("UPDATE items SET sound = '{NaN, 1}' WHERE id = 3")
    with pytest.raises(CbfError):
        shop.fit()
    assert status(db).last_error.startswith('fit: field "sound" of item 3')
    assert remedies(db, "error") == ["Mend that, then run: pycbf fit shop"]
    db.execute("UPDATE items SET sound = NULL WHERE id = 3")
    shop.fit()
    assert status(db).healthy
    runs = db.execute("SELECT job, report -> 'items', error IS NULL FROM cbf.runs ORDER BY ended_at").fetchall()
    assert runs == [("fit", 3, True), ("fit", None, False), ("fit", 3, True)]


def test_the_text_of_a_librarys_error_and_a_servers_detail_are_not_stored(db, shop):
    def library():
        raise OSError("https://user:hunter2@host")

    def server():
        db.execute("DO $$ BEGIN RAISE 'refused' USING DETAIL = 'hunter2'; END $$")

    for fault in (library, server):
        with pytest.raises((OSError, psycopg.Error), match="hunter2"):
            fit(db, "shop", Watcher("Neighbours", fault))
    assert column(db, "SELECT error FROM cbf.runs ORDER BY ended_at") == [None, "OSError", "refused"]


def test_the_history_keeps_the_last_runs_of_each_job(db, shop):
    for seconds in range(60):
        db.execute("CALL cbf_shop.record_run('sync', %s, NULL, NULL)", [seconds])
    assert column(db, "SELECT seconds FROM cbf.runs WHERE job = 'sync' ORDER BY 1") == list(range(10, 60))
    assert column(db, "SELECT count(*) FROM cbf.runs WHERE job = 'fit'") == [1]


def test_status_only_reads_and_needs_no_search_path(db, shop):
    expected = status(db)
    db.execute("SET default_transaction_read_only = on; SET search_path = ''")
    assert status(db) == expected


def test_risky_versions_of_pgvector_are_named(db):
    query = "SELECT v FROM unnest(%s::text[]) AS v WHERE cbf._pgvector_risk(v) LIKE '%%' || v || '%%'"
    versions = ["0.7.4", "0.8.3", "0.8.4", "0.8.6", "0.8.10", "0.10.0", "0.8.1.google-1"]
    assert column(db, query, [versions]) == ["0.7.4", "0.8.3", "0.8.6", "0.8.1.google-1"]
