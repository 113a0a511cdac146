import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from pycbf.embedded.cluster import Cluster
from pycbf.embedded.system import give_to_server
from pycbf.errors import CbfError


def value(dsn, query):
    with psycopg.connect(dsn) as connection:
        return connection.execute(query).fetchone()[0]


def execute(dsn, statement):
    with psycopg.connect(dsn) as connection:
        connection.execute(statement)


def test_a_test_database_is_utf8_and_can_have_pgvector(empty_dsn):
    execute(empty_dsn, "CREATE EXTENSION vector")
    assert value(empty_dsn, "SELECT '[3,4]'::vector <-> '[0,0]'") == 5
    assert value(empty_dsn, "SHOW server_encoding") == "UTF8"


def test_simultaneous_starts_give_one_private_server_whatever_the_environment(new_cluster, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    cluster = new_cluster()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(Cluster.start, [cluster] * 3))
    assert cluster.log.read_text().count("ready to accept connections") == 1
    assert value(cluster.dsn, "SHOW listen_addresses") == ""
    assert cluster.folder.stat().st_mode & 0o777 == 0o700
    assert cluster.data.stat().st_uid != 0


def test_data_outlives_a_stop_in_a_folder_too_long_for_a_socket(server_folder, server_programs):
    cluster = Cluster(server_folder / ("it's long, " * 12 + "é"), server_programs, {"fsync": "off"})
    try:
        cluster.start()
        execute(cluster.dsn, "CREATE TABLE kept AS SELECT 7 AS n")
        socket_folder = Path(conninfo_to_dict(cluster.dsn)["host"])
        assert socket_folder.stat().st_mode & 0o777 == 0o700
        assert [cluster.stop(), cluster.stop()] == [True, False]
        assert not socket_folder.exists()
        cluster.start()
        assert value(cluster.dsn, "SELECT n FROM kept") == 7
    finally:
        cluster.stop()


def test_a_server_that_cannot_start_shows_the_reason(new_cluster):
    with pytest.raises(CbfError, match="shared_buffers"):
        new_cluster(shared_buffers="plenty").start()


def test_a_base_backup_starts_as_a_standby(new_cluster):
    primary, standby = new_cluster(), new_cluster()
    primary.start()
    give_to_server(standby.folder)
    standby.run("pg_basebackup", "-d", primary.dsn, "-D", standby.data, "-R", "-c", "fast", "--no-sync")
    standby.start()
    assert value(standby.dsn, "SELECT pg_is_in_recovery()")


def test_extension_files_of_a_test_session_are_its_own(server_programs):
    done = subprocess.run([server_programs / "bin/pg_config", "--sharedir"], capture_output=True, text=True)
    assert Path(done.stdout.strip(), "extension").resolve().is_relative_to(server_programs.resolve())
