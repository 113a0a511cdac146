import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import pycbf
from pycbf.client.servers import UnreachableError

VARIABLES = {
    "host": "PGHOST",
    "port": "PGPORT",
    "user": "PGUSER",
    "dbname": "PGDATABASE",
    "password": "PGPASSWORD",
}


def database_of(target=None):
    with pycbf.connect(target) as db:
        return db.query("SELECT current_database() AS name")[0]["name"]


def test_a_dsn_outranks_pycbf_dsn_which_outranks_libpq_variables(server_dsn, empty_dsn, monkeypatch):
    parts = conninfo_to_dict(empty_dsn)
    for part in parts.keys() & VARIABLES.keys():
        monkeypatch.setenv(VARIABLES[part], parts[part])
    assert database_of() == parts["dbname"]
    monkeypatch.setenv("PYCBF_DSN", make_conninfo(server_dsn, dbname="postgres"))
    assert database_of() == "postgres"
    assert database_of(empty_dsn) == parts["dbname"]


def test_an_empty_dsn_is_not_taken_for_the_default_server():
    with pytest.raises(pycbf.CbfError, match="empty"):
        pycbf.connect("")


def test_an_unreachable_server_is_named_without_the_password(tmp_path):
    with pytest.raises(UnreachableError, match="cannot connect") as raised:
        pycbf.connect(f"host={tmp_path} password=hunter2")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql+psycopg://me:hunter2@/shop",
        "postgresql://me:hunter2%zz@/shop",
        "postgresql://me:a@hunter2@/shop",
        "postgresql://me:hunter2/a@/shop",
        "password=a hunter2",
    ],
)
def test_a_malformed_dsn_is_refused_without_the_password(dsn, tmp_path):
    separator = "?" if "://" in dsn else " "
    with pytest.raises(pycbf.CbfError, match="not valid") as raised:
        pycbf.connect(f"{dsn}{separator}host={tmp_path}")
    assert "hunter2" not in str(raised.value)
    assert raised.value.__cause__ is None
