"""Backups, a streaming standby and a connection pooler."""

import shutil
import subprocess
from contextlib import contextmanager

import psycopg
import pytest

import pycbf
from pycbf.embedded.system import give_to_server, server_account
from pycbf.jobs.sync import sync
from pycbf.store.install import install
from tests.conftest import database, throwaway_cluster
from tests.operations.helpers import catalogue, log_in, new_role, small_shop, unavailable, wait_for
from tests.support.api import Api, call, column, create, ids
from tests.support.reads import results
from tests.support.shop import MIXED, Shop


def add_twin(db):
    """An item that is just like number 4."""
    db.execute(
        "INSERT INTO items SELECT 500, title, tags, style, brand, price, true, NULL, NULL, 1 FROM items WHERE id = 4"
    )


def rights(db):
    """The catalogue without the definitions, whose aliases and casts PostgreSQL words anew on a restore."""
    return {(name, *rest) for name, _, *rest in catalogue(db)}


@pytest.fixture(scope="module")
def other_cluster(server_programs):
    with throwaway_cluster(server_programs) as cluster:
        cluster.start()
        yield cluster


@pytest.mark.parametrize("kind", ["extension", "plain"])
def test_a_dump_restores_whole_in_another_cluster(kind, admin, cluster, other_cluster, server_folder):
    install(admin) if kind == "plain" else admin.execute("CREATE EXTENSION cbf CASCADE")
    small_shop(admin, options={"strategy": "weighted", "factors": 2})
    owner, app = new_role(admin), new_role(admin)
    admin.execute(f"GRANT SELECT ON items, events TO {owner}, {app}")
    call(admin, "cbf", "set_owner", "shop", owner)
    call(admin, "cbf", "grant_usage", "shop", app)
    profiles = "SELECT * FROM shop.profiles ORDER BY 1"
    expected = results(admin), admin.execute(profiles).fetchall()
    with psycopg.connect(other_cluster.dsn, autocommit=True) as db:
        db.execute(f"CREATE ROLE {owner} LOGIN; CREATE ROLE {app} LOGIN")

    give_to_server(server_folder / "dumps")
    dump = server_folder / "dumps" / "dump"
    for form, restore in [
        ("plain", ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"]),
        ("custom", ["pg_restore", "--exit-on-error", *(["--jobs=3"] if kind == "extension" else [])]),
    ]:
        cluster.run("pg_dump", f"--format={form}", f"--file={dump}", admin.info.dsn)
        with database(other_cluster.dsn) as dsn, psycopg.connect(dsn, autocommit=True) as db:
            other_cluster.run(*restore, dump, f"--dbname={dsn}")
            with log_in(db, app) as reader:
                assert (results(reader), db.execute(profiles).fetchall()) == expected
            assert rights(db) == rights(admin)
            add_twin(db)
            with log_in(db, owner) as worker:
                sync(worker, "shop")
            assert ids(Api(db, "shop").similar_items(4, 1)) == [500]
            assert column(db, "SELECT synced_items FROM cbf_shop.state") == [1]
            create(db, "second", fields=MIXED)


def test_a_dump_by_a_role_that_cannot_see_the_whole_model_fails_rather_than_leave_rows_out(admin, cluster):
    install(admin)
    small_shop(admin)
    role = new_role(admin, "IN ROLE pg_read_all_data")
    dump = ["pg_dump", f"{admin.info.dsn} user={role}"]
    assert "row-level security" in cluster.run(*dump, check=False).stderr
    admin.execute(f"ALTER ROLE {role} BYPASSRLS")
    assert "COPY cbf_shop.shortlists" in cluster.run(*dump).stdout


def test_a_streaming_standby_serves_the_whole_old_model_during_a_refit_and_then_the_new(admin, cluster, new_cluster):
    install(admin)
    shop, app = small_shop(admin), new_role(admin)
    admin.execute(f"GRANT SELECT ON items, events TO {app}")
    call(admin, "cbf", "grant_usage", "shop", app)
    # With no delay allowed, any lock or clean-up that met a reader would cancel it.
    standby = new_cluster(hot_standby_feedback="on", max_standby_streaming_delay="0", wal_receiver_status_interval="1")
    give_to_server(standby.folder)
    cluster.run("pg_basebackup", "-d", cluster.dsn, "-D", standby.data, "-R", "--checkpoint=fast", "--no-sync")
    standby.start()

    with psycopg.connect(standby.dsn, dbname=admin.info.dbname, user=app, autocommit=True) as reader:

        def catch_up():
            position = column(admin, "SELECT pg_current_wal_lsn()")
            wait_for(lambda: column(reader, "SELECT pg_last_wal_replay_lsn() >= %s", position) == [True])

        assert column(reader, "SELECT pg_is_in_recovery()") == [True]
        reader.execute("SET lock_timeout = '100ms'")
        admin.execute("UPDATE items SET title = 'renamed ' || id % 9")
        catch_up()
        old = results(admin)
        with admin.transaction():
            shop.fit()
            admin.execute("SELECT pg_switch_wal()")
            catch_up()
            assert results(reader) == old
        catch_up()
        new = results(admin)
        assert results(reader) == new != old

        # A long reader outlasts whole jobs, with their vacuums.
        with reader.transaction():
            reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            assert results(reader) == new
            add_twin(admin)
            sync(admin, "shop")
            shop.fit()
            shop.alter(options={})
            catch_up()
            assert results(reader) == new
        assert results(reader) == results(admin) != new


@contextmanager
def pgbouncer(cluster, dbname, folder):
    """In transaction mode, on a private socket. Each transaction gets another session, wiped clean."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        unavailable("PgBouncer is not installed")
    give_to_server(folder)
    (folder / "pgbouncer.ini").write_text(f"""
[databases]
{dbname} = host={cluster.folder} user=postgres
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = any
pool_mode = transaction
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
""")
    (folder / "pgbouncer.ini").chmod(0o644)
    account = server_account()
    as_user = {"user": account.pw_uid, "group": account.pw_gid} if account else {}
    with subprocess.Popen([program, "--quiet", folder / "pgbouncer.ini"], **as_user) as process:
        try:
            wait_for((folder / ".s.PGSQL.6432").exists)
            yield f"host={folder} port=6432 dbname={dbname} user=postgres"
        finally:
            process.terminate()


def test_the_install_the_jobs_and_every_read_work_through_pgbouncer(admin, cluster, server_folder):
    with pgbouncer(cluster, admin.info.dbname, server_folder / "pooler") as dsn, pycbf.connect(dsn) as db:
        db.connection.execute("SET work_mem = '99MB'")
        assert column(db.connection, "SHOW work_mem") != ["99MB"]

        db.install()
        Shop(admin, items=100, users=12)
        shop = db.create("shop", "items", "events", fields=MIXED, rating_column=False, time_column=False)
        shop.fit()
        add_twin(admin)
        shop.sync()
        admin.execute("INSERT INTO events (user_id, item_id) VALUES (2, 50)")
        assert shop.refresh().shortlists
        db.upgrade()
        for _ in range(8):
            assert shop.similar_items(4, 1).column("item_id") == [500]
        db.connection.execute("CALL shop.refresh()")
        assert results(db.connection) == results(admin)
