"""The worker, and the commands sync, status and forget."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue
from threading import Event

import pytest

import pycbf
from pycbf.cli import main
from pycbf.jobs import watch
from tests.support.api import column, create
from tests.support.watcher import Watcher

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def watching(dsn, name="shop"):
    """Yields a function that waits for the next report, and the notes."""
    reports, stop, watcher = Queue(), Event(), Watcher()
    with pycbf.connect(dsn, progress=watcher) as client, ThreadPoolExecutor(1) as thread:
        worker = thread.submit(client.watch, name, interval=0.05, stop=stop, on_sync=reports.put)
        try:
            yield lambda: reports.get(timeout=PATIENCE), watcher.notes
        finally:
            stop.set()
            worker.result()


@pytest.fixture
def shop(db, teas):
    return create(db, fields={"title": "text"}).fit()


def test_the_worker_outlasts_a_lost_connection_a_broken_binding_and_a_fit(db, dsn, shop):
    with watching(dsn) as (next_report, notes):
        db.execute("INSERT INTO items VALUES (4, 'green tea')")
        assert next_report().added == 1
        assert shop.recommend(1)[0][1:] == (4, 1, "content")

        db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'pycbf'"
        )
        db.execute("DELETE FROM items WHERE id = 4")
        assert next_report().deleted == 1
        assert any("Connecting again" in note for note in notes)

        db.execute("ALTER TABLE items RENAME title TO name")
        until(lambda: column(db, "SELECT count(error) > 0 FROM cbf.runs WHERE error LIKE '%title%'") == [True])
        db.execute("ALTER TABLE items RENAME name TO title")
        shop.fit()
        db.execute("UPDATE items SET title = 'tea' WHERE id = 2")
        assert next_report().edited == 1
    assert column(db, "SELECT problems @? '$[*] ? (@.severity == \"error\")' FROM cbf.status") == [False]


def test_without_a_name_the_worker_takes_on_each_recommender_once_it_is_fitted(db, dsn, teas):
    with watching(dsn, None) as (next_report, notes):
        create(db, "idle", fields={"title": "text"})
        create(db, fields={"title": "text"}).fit()
        db.execute("INSERT INTO items VALUES (4, 'green tea')")
        assert next_report().name == "shop"
    assert notes == []


def test_a_change_that_only_the_clock_makes_is_found(db, dsn, teas, monkeypatch):
    monkeypatch.setattr(watch, "THOROUGH_SECONDS", 0.2)
    db.execute("ALTER TABLE items ADD out_at timestamptz DEFAULT now()")
    db.execute("UPDATE items SET out_at = 'infinity' WHERE id = 3")
    create(db, fields={"title": "text"}, options={"eligible": {"out_at": {"lte": "now"}}}).fit()
    with watching(dsn) as (next_report, _):
        db.execute("UPDATE items SET out_at = now() + interval '1 second' WHERE id = 3")
        assert next_report().relisted == 1


def test_sigterm_stops_the_worker_cleanly_even_while_it_waits_for_a_lock(db, dsn, other, shop):
    command = [sys.executable, "-m", "pycbf.cli", "sync", "shop", "--watch", "--json", "--dsn", dsn]
    db.execute("INSERT INTO items VALUES (4, 'green tea')")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert json.loads(worker.stdout.readline())["added"] == 1
            with other.transaction():
                other.execute("SET LOCAL lock_timeout = 0; SELECT cbf._lock('shop')")
                db.execute("INSERT INTO items VALUES (5, 'tea')")
                until(lambda: column(db, "SELECT count(*) FROM pg_locks WHERE NOT granted") != [0])
                db.execute("SET lock_timeout = '1s'; ALTER TABLE items ADD note text")
                worker.send_signal(signal.SIGTERM)
                assert worker.communicate(timeout=PATIENCE) == ("", "")
        finally:
            worker.kill()
    assert worker.returncode == 0
    assert shop.sync().added == 1


def test_the_commands_print_reports_and_give_exit_codes_for_monitoring(db, dsn, teas, capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([*arguments, "--dsn", dsn])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed.out + printed.err

    assert "no recommender" in run("status", "--check", code=4)
    shop = create(db, fields={"title": "text"})
    assert "pycbf fit shop" in run("sync", "shop", code=1)
    assert "ERROR: it is not fitted" in run("status")
    shop.fit()
    db.execute("CREATE INDEX ON events (user_id); INSERT INTO items VALUES (4, 'tea')")
    assert json.loads(run("status", "shop", "--check", "--json", code=4))["unsynced_items"] == 1
    assert "added: 1" in run("sync")
    assert json.loads(run("sync", "shop", "--json"))["added"] == 0
    assert run("status", "--check").startswith("shop: healthy")
    assert "are shop" in run("status", "shpo", code=1)

    db.execute("CREATE TABLE gone AS TABLE items; INSERT INTO items VALUES (5, 'tea')")
    create(db, "broken", items="gone", item_key="id", fields={"title": "text"}).fit()
    db.execute("DROP TABLE gone")
    assert "ERROR: broken: " in run("sync", code=1)
    assert shop.recommend(1)[1][1::2] == (5, "content")

    assert "bigint" in run("forget", "shop", "one", code=1)
    run("forget", "shop", "1")
    assert column(db, "SELECT count(*) FROM shop.profiles") == [0]
