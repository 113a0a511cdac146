"""Reads only read, from any session, and stay on their indexes."""

from functools import partial

import psycopg
import pytest

from pycbf.store.install import install
from tests.support import reads
from tests.support.api import column, insert
from tests.support.shop import MIXED, Shop

READS = [*reads.READS, "profiles ORDER BY 1 LIMIT 2"]  # which only the owner may read
results = partial(reads.results, reads=READS)


def build(db, **size):
    """User 2 has a like that came after the fit."""
    shop = Shop(db, **size)
    shop.create(MIXED)
    insert(db, "events", [shop.event(2)])


@pytest.fixture(scope="module")
def expected(module_dsn):
    with psycopg.connect(module_dsn, autocommit=True) as db:
        build(db, items=2000, users=300)
        return results(db)


def test_reads_work_read_only_and_leave_no_setting_lock_or_object_behind(tx, expected):
    tx.execute("SET TRANSACTION READ ONLY; DO $$ BEGIN PERFORM '[1]'::vector; END $$")
    settings = tx.execute("SELECT name, setting FROM pg_settings").fetchall()
    assert results(tx) == expected
    assert tx.execute("SELECT name, setting FROM pg_settings").fetchall() == settings
    locks = "SELECT DISTINCT mode FROM pg_locks WHERE pid = pg_backend_pid() AND locktype <> 'virtualxid'"
    assert column(tx, locks) == ["AccessShareLock"]
    assert tx.execute("SELECT pg_current_xact_id_if_assigned(), pg_my_temp_schema()").fetchone() == (None, 0)


@pytest.mark.parametrize(
    "settings",
    [
        "SET search_path = ''",
        "CREATE SCHEMA decoy; CREATE TABLE decoy.items (); CREATE TEMP TABLE events (); SET search_path = decoy",
        "SET TimeZone = 'Asia/Tokyo'; SET IntervalStyle = sql_standard; SET array_nulls = off",
        "SET enable_indexscan = off; SET enable_nestloop = off; SET enable_hashagg = off; SET jit = off",
        "SET debug_parallel_query = on; SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0",
    ],
)
def test_results_do_not_depend_on_the_sessions_settings(tx, expected, settings):
    tx.execute(settings)
    for read, rows, wanted in zip(READS, results(tx), expected, strict=True):
        assert [pytest.approx(row, abs=2e-6) for row in rows] == wanted, read


def test_past_the_sixth_call_results_stay_and_no_large_table_is_scanned(tx, expected):
    scanned = """
        SELECT relname, seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables
        WHERE relname IN ('items', 'events', 'vectors', 'neighbours', 'shortlists')
    """
    for read, wanted in [*zip(READS[:4], expected, strict=False), ("similar_items(4)", None)]:
        for _ in range(8):
            before = dict(tx.execute(scanned).fetchall())
            rows = tx.execute(f"SELECT * FROM shop.{read}", prepare=True).fetchall()
            assert rows == (wanted or rows)
            assert max(count - before[table] for table, count in tx.execute(scanned)) < 300, read


@pytest.mark.parametrize("condition", ["i.id = 16", "i.id + 0 = 16"])
def test_scores_is_inlined_so_that_the_callers_conditions_come_first(tx, expected, condition):
    query = f"SELECT s.* FROM shop.scores(2) s JOIN items i ON i.id = s.item_id WHERE {condition}"
    query += " ORDER BY distance LIMIT 5"
    ((plan,),) = column(tx, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")

    def nodes(node):
        return [node, *(inner for child in node.get("Plans", []) for inner in nodes(child))]

    assert "scores" not in [node.get("Function Name") for node in nodes(plan["Plan"])]
    assert [n["Actual Rows"] for n in nodes(plan["Plan"]) if n.get("Relation Name") == "vectors"] == [1]


def test_a_hot_standby_gives_the_same_results(new_cluster):
    cluster = new_cluster()
    cluster.start()
    with psycopg.connect(cluster.dsn, autocommit=True) as db:
        install(db)
        build(db)
        on_primary = results(db)
    cluster.stop()
    (cluster.data / "standby.signal").touch()
    cluster.start()
    with psycopg.connect(cluster.dsn, autocommit=True) as db:
        assert column(db, "SELECT pg_is_in_recovery()") == [True]
        assert results(db) == on_primary
