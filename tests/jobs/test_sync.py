"""The sync, and the refresh that follows it, against brute force."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from pycbf.errors import CbfError
from pycbf.features.pretrained import cached
from pycbf.jobs import link
from pycbf.jobs import sync as sync_module
from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from pycbf.jobs.sync import Syncer, sync
from pycbf.progress import SILENT
from tests.support.api import column, create, ids, insert
from tests.support.oracle import Oracle, stored_vectors
from tests.support.shop import MIXED, Shop
from tests.support.watcher import Watcher


def counts(report):
    return report.added, report.edited, report.deleted, report.rejected


def assert_in_step(db):
    assert column(db, "SELECT unsynced_items FROM cbf.status") == [0]
    assert column(db, "SELECT linked_slot = last_slot FROM cbf_shop.state") == [True]
    assert column(db, "SELECT item_id FROM cbf_shop.vectors ORDER BY 1") == column(
        db, "SELECT id FROM items ORDER BY 1"
    )
    slots = column(db, "SELECT slot FROM cbf_shop.vectors ORDER BY 1")
    assert column(db, "SELECT slot FROM cbf_shop.neighbours WHERE NOT blended ORDER BY 1") == slots
    sizes = db.execute("SELECT tenant, count(*) FROM cbf_shop.vectors GROUP BY 1 ORDER BY 1").fetchall()
    assert db.execute("SELECT tenant, items FROM cbf_shop.tenants ORDER BY 1").fetchall() == sizes


def assert_neighbours_are_true(db):
    """Each list holds true scores in order, and every listed item of its tenant that beats its last place."""
    keys, vectors = stored_vectors(db, "shop")
    similarity = np.rint((vectors @ vectors.T).toarray() * 1e6)
    stored = db.execute(
        "SELECT v.slot, v.tenant, v.listed, n.slots, n.scores FROM cbf_shop.vectors v "
        "JOIN cbf_shop.neighbours n ON n.slot = v.slot AND NOT n.blended WHERE v.sparse IS NOT NULL ORDER BY v.item_id"
    ).fetchall()
    assert len(stored) == len(keys)
    row_of = {slot: row for row, (slot, *_) in enumerate(stored)}
    for row, (_, tenant, _, slots, scores) in enumerate(stored):
        live = [(-score, row_of[slot]) for slot, score in zip(slots, scores, strict=True) if slot in row_of]
        assert live == sorted(set(live))
        assert all(abs(similarity[row, near] + score) <= 2 for score, near in live)
        beating = np.flatnonzero(similarity[row] > (scores[-1] if len(scores) == 100 else 0) + 2)
        assert {n for n in beating if n != row and stored[n][1:3] == (tenant, True)} <= {near for _, near in live}


def test_new_stock_is_there_after_a_sync_and_sold_stock_is_gone_at_once(db, teas):
    db.execute("ALTER TABLE items ADD sold boolean DEFAULT false")
    shop = create(db, fields={"title": "text"}, options={"eligible": {"sold": False}}).fit()
    db.execute("INSERT INTO items VALUES (4, 'green tea matcha'); UPDATE items SET sold = true WHERE id = 3")
    assert [(row.item_id, row.source) for row in shop.recommend(1)] == [(2, "content"), (4, "popular")]
    assert counts(shop.sync()) == (1, 0, 0, 0)
    assert shop.recommend(1)[0][1:] == (4, 1, "content")  # the unknown word counts for nothing
    assert ids(shop.similar_items(1, k=1)) == [4]
    assert counts(shop.sync()) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("key", "options"),
    [("int", {}), ("text", {"eligible": {"in_stock": True}}), ("uuid", {"tenant_column": "store"})],
)
def test_after_any_writes_a_sync_and_a_refresh_give_the_exact_results(db, key, options, monkeypatch):
    monkeypatch.setattr(link, "_ITEMS", 7)
    monkeypatch.setattr(sync_module, "_ITEMS", 9)
    shop = Shop(db, items=560, users=12, key=key)
    api = shop.create(MIXED, options=options)
    syncer, extended = Syncer("shop", SILENT), 0
    tenant = {"tenant": 1} if "tenant_column" in options else {}
    for _ in range(3):
        for user in range(25):
            shop.write(user % 3)
        insert(db, "items", [shop.item(shop.items + n) for n in range(5)])
        shop.items += 5
        db.execute("UPDATE items SET store = 3 - store, in_stock = true WHERE id = ANY(%s)", [shop.some_items(3)])
        db.execute("UPDATE items SET title = title || ' t1w1' WHERE id = ANY(%s)", [shop.some_items(5)])
        syncer.run(db, thorough=False, retry=False)
        assert_in_step(db)
        assert_neighbours_are_true(db)
        oracle = Oracle(db, "shop")
        for is_refreshed in (False, True):
            if is_refreshed:
                extended += api.refresh().extended
                oracle.refreshed()
            for user in map(shop.key, range(shop.users)):
                for k in (10, 150):
                    rows = api.recommend(user, k=k, **tenant)
                    if is_refreshed or all(row.source == "content" for row in rows):
                        oracle.recommend(user, k=k, **tenant).check(rows)
        for item in column(db, "SELECT item_id FROM cbf_shop.vectors ORDER BY slot DESC LIMIT 5"):
            oracle.similar_items(item).check(api.similar_items(item))
        assert column(db, "SELECT stale_users FROM cbf.status") == [0]
    assert extended > 5


def test_a_synced_item_gets_the_vector_that_the_fit_gave_its_twin(db):
    shop = Shop(db, items=100)
    api = shop.create(MIXED | {"price": "number", "brand": "category"})
    api.alter(fields={"brand": "text"})
    db.execute("CREATE TEMP TABLE twins AS TABLE items; UPDATE twins SET id = id + 1000; INSERT INTO items TABLE twins")
    report = api.sync()
    assert (counts(report), report.refit_reason) == ((100, 0, 0, 0), "the fields were altered after the last fit")
    keys, vectors = stored_vectors(db, "shop")
    half = len(keys) // 2
    assert [key + 1000 for key in keys[:half]] == keys[half:]
    assert abs(vectors[:half] - vectors[half:]).max() < 1e-6


def test_editing_one_item_again_and_again_wears_out_no_list(db):
    api = Shop(db, items=200).create(MIXED)
    syncer = Syncer("shop", SILENT)
    for turn in range(8):
        db.execute("UPDATE items SET title = title || %s WHERE id = 0", [f" unknown{turn}"])
        assert counts(syncer.run(db, thorough=False, retry=False)) == (0, 1, 0, 0)
    gone = "SELECT max((SELECT count(*) FROM unnest(slots) s WHERE s NOT IN (SELECT slot FROM cbf_shop.vectors)))"
    assert column(db, gone + " FROM cbf_shop.neighbours")[0] <= 1
    assert_neighbours_are_true(db)
    assert api.refresh().extended > 0


def test_a_blend_keeps_what_it_knows_of_an_edited_item_and_guesses_for_a_new_one(db):
    shop = Shop(db, items=150, users=60)
    api = shop.create(MIXED, options={"strategy": "weighted"})
    signals = "SELECT origin, warmth, prior, links::text, factors::text FROM cbf_shop.vectors WHERE item_id = %s"
    (known,) = column(db, "SELECT item_id FROM cbf_shop.vectors ORDER BY warmth DESC LIMIT 1")
    (unmet,) = column(db, "SELECT min(item_id) FROM cbf_shop.vectors WHERE warmth = 0 AND dense IS NOT NULL")
    before, syncer = db.execute(signals, [known]).fetchall(), Syncer("shop", SILENT, eager=True)
    syncer.run(db, thorough=True, retry=True)
    db.execute("UPDATE items SET title = 't0w1 t0w2' WHERE id = %s", [known])
    twin = (
        "INSERT INTO items (id, title, tags, style, store) SELECT 900, title, tags, style, 1 FROM items WHERE id = %s"
    )
    db.execute(twin, [unmet])
    assert counts(syncer.run(db, thorough=False, retry=False)) == (1, 1, 0, 0)
    assert db.execute(signals, [known]).fetchall() == before
    assert column(db, "SELECT count(*) FROM cbf_shop.neighbours WHERE blended") == [151]
    holders = "SELECT slot FROM cbf_shop.neighbours n WHERE blended AND slot < 150 AND slots[:90] @> "
    holders += "(SELECT ARRAY[slot] FROM cbf_shop.vectors WHERE item_id = %s)"
    assert (
        len(set(column(db, holders, [900])) & set(column(db, holders, [unmet])))
        >= len(column(db, holders, [unmet])) - 2
        > 0
    )

    assert api.refresh().extended > 10
    for user in range(shop.users):
        fast, exact = api.recommend(user, k=30), api.recommend(user, k=30, exact=True)
        assert [row.score for row in fast] == pytest.approx([row.score for row in exact], abs=2e-5)
        twins = api.recommend(user, among=[900, unmet])
        assert twins[0].score == pytest.approx(twins[1].score, abs=2e-5)


def test_a_change_to_any_table_of_a_joined_view_is_found(db, teas):
    db.execute("""
        CREATE TABLE labels (id int, label text);
        INSERT INTO labels VALUES (1, 'hot'), (2, 'cold'), (3, 'cold');
        CREATE VIEW labelled AS
            SELECT id, string_agg(label, '|') AS labels FROM items JOIN labels USING (id) GROUP BY id;
    """)
    shop = create(db, items="labelled", item_key="id", fields={"labels": "tags"}).fit()
    syncer = Syncer("shop", SILENT)
    assert counts(syncer.run(db, thorough=False, retry=False)) == (0, 0, 0, 0)
    db.execute("UPDATE labels SET label = 'hot' WHERE id = 3; DELETE FROM items WHERE id = 2")
    assert counts(syncer.run(db, thorough=False, retry=False)) == (0, 1, 1, 0)
    assert [row[1:3] for row in shop.recommend(1)] == [(3, 1)]


def test_a_write_that_commits_late_is_found_without_comparing_every_item(db, other, teas):
    create(db, fields={"title": "text"}).fit()
    syncer = Syncer("shop", SILENT)
    with other.transaction(), other.transaction():
        other.execute("UPDATE items SET title = 'tea' WHERE id = 2")
        db.execute("UPDATE items SET title = 'coffee' WHERE id = 3")
        assert counts(syncer.run(db, thorough=False, retry=False)) == (0, 1, 0, 0)
    assert counts(syncer.run(db, thorough=False, retry=False)) == (0, 1, 0, 0)
    (now,) = column(db, "SELECT pg_current_xact_id()::text")
    db.execute("INSERT INTO items VALUES (4, 'tea')")
    assert column(db, "SELECT cbf_shop.written(%s)", [now]) == [[4]]
    db.execute("DELETE FROM items WHERE id = 1")
    assert counts(syncer.run(db, thorough=False, retry=False)) == (1, 0, 1, 0)


def test_only_a_changed_field_is_embedded_and_a_changed_model_is_refused(db, teas, monkeypatch):
    encoded = []

    class Counting:
        identity = "first"

        def __init__(self, field):
            pass

        def encode(self, contents):
            encoded.extend(contents)
            return np.array([np.random.default_rng(list(content)).normal(size=4) for content in contents], np.float32)

    def synced_after(statement):
        encoded.clear()
        db.execute(statement)
        return shop.sync().edited, encoded

    monkeypatch.setattr(cached, "find_model", Counting)
    shop = create(db, fields={"title": {"kind": "embedding", "model": "m"}, "price": "number"}).fit()
    assert synced_after("UPDATE items SET sound = NULL") == (0, [])
    assert synced_after("UPDATE items SET price = 9 WHERE id = 1") == (1, [])
    assert synced_after("UPDATE items SET title = 'green tea' WHERE id = 1") == (0, [])
    assert synced_after("UPDATE items SET title = 'white tea' WHERE id = 1") == (1, [b"white tea"])
    Counting.identity = "second"
    with pytest.raises(CbfError, match="has changed since the last fit"):
        synced_after("UPDATE items SET title = 'red tea' WHERE id = 1")
    assert encoded == []


def test_bad_items_are_recorded_and_the_rest_are_synced(db, teas):
    shop = create(db, fields={"title": "text", "sound": "vector"}).fit()
    before = shop.similar_items(3)
    db.execute("""
        ALTER TABLE items DROP CONSTRAINT items_pkey;
        UPDATE items SET sound = '{NaN, 1}' WHERE id = 3;
        INSERT INTO items VALUES (4, 'coffee', 1, '{1, 2, 3}'), (5, 'coffee', 1, '{0, -1}');
        INSERT INTO items VALUES (6, 'one'), (6, 'two');
    """)
    watcher = Watcher()
    assert counts(sync(db, "shop", watcher)) == (1, 0, 0, 3)
    assert any("item 4 has 3 dimensions" in note for note in watcher.notes)
    assert column(db, "SELECT item_id FROM cbf_shop.rejects ORDER BY 1") == [3, 4, 6]
    assert db.execute("SELECT unsynced_items, rejected_items, healthy FROM cbf.status").fetchall() == [(0, 3, False)]
    assert shop.similar_items(3, k=2) == before
    assert counts(Syncer("shop", SILENT).run(db, thorough=True, retry=False)) == (0, 0, 0, 0)

    db.execute("UPDATE items SET sound = '{1, 1}' WHERE id IN (3, 4); DELETE FROM items WHERE id = 6")
    assert counts(shop.sync()) == (1, 0, 0, 0)
    assert column(db, "SELECT count(*) FROM cbf_shop.rejects") == [0]


def test_unknown_words_make_a_fit_due_and_known_ones_do_not(db):
    shop = Shop(db, items=200)
    api = shop.create()
    insert(db, "items", [shop.item(n) for n in range(200, 240)])
    assert api.sync().refit_reason is None
    insert(db, "items", [shop.item(n) | {"title": "quite other words than before"} for n in range(240, 260)])
    assert "unknown to it" in api.sync().refit_reason
    assert api.fit().sync().refit_reason is None


def test_a_catalogue_may_empty_and_fill_again(db, teas):
    shop = create(db, fields={"title": "text", "sound": "vector"}).fit()
    db.execute("DELETE FROM items")
    assert counts(shop.sync()) == (0, 0, 3, 0)
    shop.refresh()
    assert shop.recommend(1) == []
    db.execute("INSERT INTO items VALUES (1, 'tea'), (7, 'coffee'), (8, 'tea'), (9, NULL)")
    assert counts(shop.sync()) == (4, 0, 0, 0)
    shop.refresh()
    assert ids(shop.recommend(1)) == [8, 7, 9]
    assert_in_step(db)


def test_a_change_that_a_fit_overwrites_is_synced_again(db, other, teas):
    shop = create(db, fields={"title": "text"}).fit()
    syncer = Syncer("shop", SILENT)

    def meanwhile():
        other.execute("UPDATE items SET title = 'green tea' WHERE id = 2")
        assert [syncer.run(other, thorough=False, retry=False).edited for _ in range(3)] == [1, 0, 0]

    fit(db, "shop", Watcher("Publishing", meanwhile))
    assert syncer.run(other, thorough=False, retry=False).edited == 1
    assert shop.recommend(1)[0][1:3] == (2, 1)


@pytest.mark.parametrize("step", ["Encoding", "Neighbours"])
@pytest.mark.parametrize("rival", [fit, sync])
def test_a_sync_that_is_overtaken_holds_no_lock_and_loses_nothing(db, other, step, rival):
    shop = Shop(db, items=150)
    shop.create(MIXED)
    db.execute("UPDATE items SET title = 't0w1 t1w1' WHERE id < 5")

    def meanwhile():
        other.execute("ALTER TABLE items ADD note text; UPDATE items SET title = 't2w2' WHERE id < 9")
        rival(other, "shop")

    sync(db, "shop", Watcher(step, meanwhile))
    assert_in_step(db)
    assert_neighbours_are_true(db)


def test_a_refresh_that_a_sync_overtakes_leaves_the_new_items_in_reach(db, other):
    shop = Shop(db, items=150)
    api = shop.create()
    insert(db, "items", [shop.item(200)])
    insert(db, "events", [shop.event(1)])
    api.sync()

    def meanwhile():
        other.execute("ALTER TABLE events ADD note text")
        insert(other, "items", [shop.item(n) for n in range(201, 230)])
        sync(other, "shop")

    refresh(db, "shop", Watcher("Shortlists", meanwhile))
    oracle = Oracle(db, "shop")
    for user in range(shop.users):
        oracle.recommend(user).check(api.recommend(user))


def test_workers_at_once_store_each_change_once(db, dsn):
    Shop(db, items=150).create(MIXED)
    db.execute("UPDATE items SET title = title || ' t1w1' WHERE id % 3 = 0")

    def run(_):
        with psycopg.connect(dsn, autocommit=True) as connection:
            return sync(connection, "shop").edited

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(run, range(3))) == 50
    assert_in_step(db)
    assert_neighbours_are_true(db)
