"""Jobs give the same results in blocks, on threads and on a Dask cluster of worker processes."""

import os
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Client, LocalCluster

import pycbf
from pycbf import model, scheduler, workers
from pycbf.cli import main
from pycbf.errors import CbfError
from pycbf.features import markup
from pycbf.jobs import export
from pycbf.models.search import checked, index
from pycbf.progress import Progress
from pycbf.store import reading
from tests.support.shop import MIXED, Shop

SCORES = """
    SELECT user_id, tenant_number, slot, score
    FROM cbf_shop.shortlists, hashtext(tenant) AS tenant_number, unnest(slots, scores) AS u (slot, score)
    ORDER BY 1, 2, 3, 4
"""
TABLES = {"vectors": "slot", "neighbours": "slot, blended", "shortlists": "user_id", "popularity": "item_id"}


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with LocalCluster(**options, silence_logs="CRITICAL") as started, Client(started, set_as_default=False) as client:
        yield client


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(markup, "CHUNK_CHARACTERS", 8000)
    monkeypatch.setattr(model, "_MEANS", 16)
    monkeypatch.setattr(export, "_BLOCK_ROWS", 70)
    monkeypatch.setattr(scheduler, "_LARGE", 2000)


class Killer(Progress):
    """Kills a worker once the step has its first result."""

    def __init__(self, cluster, title):
        self.title = title
        cluster.wait_for_workers(2)
        self.victims = list(cluster.run(os.getpid).values())[:1]

    @contextmanager
    def step(self, title, total=None):
        def advance(done):
            if title == self.title and self.victims:
                os.kill(self.victims.pop(), signal.SIGKILL)

        yield advance


def stored(db):
    rows = {
        table: db.execute(f"SELECT t::text FROM cbf_shop.{table} t ORDER BY {key}").fetchall()
        for table, key in TABLES.items()
    }
    assert all(rows.values())
    return rows


def test_results_come_in_order_and_tasks_are_taken_only_a_few_ahead():
    taken = []
    results = workers.mapped(
        lambda n: time.sleep(n % 3 / 1000) or -n, (taken.append(n) or n for n in range(99)), threads=2
    )
    assert next(results) == 0
    assert len(taken) <= 8
    assert list(results) == [-n for n in range(1, 99)]


def test_every_worker_gets_blocks_and_a_changed_array_is_sent_again(cluster):
    cluster.wait_for_workers(2)
    table = np.zeros(100_000)
    with workers.scheduled(cluster.scheduler.address):
        for value in 1, 2:
            table[:] = value
            sums, processes = zip(*workers.mapped(lambda n: (table[:n].sum(), os.getpid()), range(8)), strict=True)
            assert sums == tuple(value * n for n in range(8))
            assert set(processes) == set(cluster.run(os.getpid).values())


def test_a_fit_on_dask_stores_what_a_local_one_does_though_a_worker_is_killed(db, cluster, small_blocks, monkeypatch):
    monkeypatch.setattr(index, "SMALL_JOB_SECONDS", -1)
    monkeypatch.setattr(index, "QUERIES_FOR_A_GRAPH", 0)
    monkeypatch.setattr(checked, "FEWEST_QUERIES", 0)
    monkeypatch.setattr(checked, "ITEMS_PER_MATCH", -1)
    Shop(db, items=3000, users=80).create(MIXED)
    local, killer = stored(db), Killer(cluster, "Neighbours")
    pycbf.connect(db, progress=killer).recommender("shop").fit(scheduler=cluster.scheduler.address)
    assert not killer.victims
    assert stored(db) == local


def test_a_refresh_and_an_export_on_dask_give_the_local_results(db, dsn, cluster, small_blocks, tmp_path):
    shop = Shop(db, items=600, users=150)
    shop.create(MIXED)
    for user in range(0, 150, 2):
        shop.write(user)
    recommender = pycbf.connect(db).recommender("shop")
    recommender.sync()
    with db.transaction(force_rollback=True):
        recommender.refresh()
        local = stored(db)
    with pytest.raises(SystemExit, match="0"):
        main(["refresh", "shop", "--scheduler", cluster.scheduler.address, "--dsn", dsn])
    assert stored(db) == local

    killer = Killer(cluster, "Exporting")
    recommender.export(to=tmp_path / "local.csv", k=5, columns=["title"])
    remote = pycbf.connect(db, progress=killer).recommender("shop")
    remote.export(to=tmp_path / "dask.csv", k=5, columns=["title"], scheduler=cluster.scheduler.address)
    assert not killer.victims
    assert (tmp_path / "dask.csv").read_text() == (tmp_path / "local.csv").read_text()


def test_an_error_on_a_worker_reads_as_it_does_here(db, cluster, small_blocks):
    Shop(db, items=100, users=30).create()
    with pytest.raises(CbfError, match="prize"):
        pycbf.connect(db).recommender("shop").export(into="a", filter={"prize": 1}, scheduler=cluster.scheduler.address)


def test_a_scheduler_that_is_not_there_or_has_no_workers_is_named(monkeypatch):
    monkeypatch.setattr(scheduler, "WAIT_SECONDS", 0.5)
    with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as empty:
        address = empty.scheduler_address
        with pytest.raises(CbfError, match="has no workers"), workers.scheduled(address):
            pass
    with pytest.raises(CbfError, match=f"could not reach a Dask scheduler at {address}"), workers.scheduled(address):
        pass


@pytest.mark.parametrize("options", [{}, {"strategy": "weighted", "tenant_column": "store"}])
def test_users_in_blocks_get_what_they_get_all_at_once(db, monkeypatch, options):
    shop = Shop(db, items=300, users=30)
    shop.create(fields={"title": {"kind": "text", "weighting": {"method": "gini"}}}, options=options)
    recommender = pycbf.connect(db).recommender("shop")
    outcomes = []
    for size in 1000, 4:
        monkeypatch.setattr(reading, "BLOCK_USERS", size)
        with db.transaction(force_rollback=True):
            recommender.fit()
            fitted = db.execute(SCORES).fetchall()
            db.execute("UPDATE items SET title = 't1w1 t1w2' WHERE id % 100 = 3; DELETE FROM events WHERE id % 20 = 0")
            recommender.sync()
            report = recommender.refresh()
            outcomes.append(fitted + db.execute(SCORES).fetchall())
        assert min(report.shortlists, report.extended) > 4
    np.testing.assert_allclose(*outcomes, atol=2)  # a product of another shape may round a millionth the other way


@pytest.mark.parametrize(("key", "options"), [("text", {}), ("uuid", {"tenant_column": "store"})])
def test_an_export_on_several_connections_is_one_snapshot(db, dsn, other, small_blocks, key, options):
    Shop(db, items=200, users=150, key=key).create(options=options)
    db.execute("""UPDATE items SET brand = CASE WHEN price < 20 THEN '' ELSE brand || E'",\\r\\n\\\\.\\n' END""")

    class Writer(Progress):
        @contextmanager
        def step(self, title, total=None):
            # A migration as well: it must not have to wait for the whole export.
            yield lambda done: other.execute("SET lock_timeout = '20s'; DELETE FROM events; LOCK events")

    pycbf.connect(db).recommender("shop").export(into="one", columns=["brand"])
    pycbf.connect(db, progress=Writer()).recommender("shop").export(into="many", columns=["brand"], connections=2)
    one, many = (db.execute(f"SELECT * FROM {table} t ORDER BY t::text").fetchall() for table in ("one", "many"))
    assert len(one) >= 1500
    assert many == one
    assert db.execute("SELECT count(*) FROM events").fetchone() == (0,)


def test_an_open_transaction_is_not_exported_on_other_connections(db):
    Shop(db, items=100, users=3).create()
    with db.transaction(), pytest.raises(CbfError, match="open transaction"):
        pycbf.connect(db).recommender("shop").export(into="mail", connections=2)
