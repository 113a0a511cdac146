"""The extension and the plain install."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pycbf.errors import CbfError
from pycbf.jobs.fit import fit
from pycbf.store.install import install, install_extension, installed
from tests.conftest import database, throwaway_cluster
from tests.support.api import column, refused
from tests.support.oracle import Oracle
from tests.support.shop import MIXED, Shop

FUNCTIONS = "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'cbf'::regnamespace ORDER BY 1"


@pytest.fixture(scope="module")
def own_server(server_programs):
    install_extension(str(server_programs / "bin/pg_config"))
    with throwaway_cluster(server_programs) as cluster:
        cluster.start()
        yield cluster.dsn


@pytest.fixture
def bare(own_server):
    with database(own_server) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


def create_extension(db):
    db.execute("CREATE EXTENSION cbf CASCADE")


def test_both_installs_define_the_same_functions(bare):
    with bare.transaction(force_rollback=True):
        create_extension(bare)
        from_extension = column(bare, FUNCTIONS)
    assert not installed(bare)
    install(bare)
    install(bare)
    assert installed(bare)
    assert column(bare, FUNCTIONS) == from_extension


def test_the_installs_refuse_to_mix(bare):
    for first, second, message in [
        (create_extension, install, "as an extension"),
        (install, create_extension, "pycbf install"),
    ]:
        with bare.transaction(force_rollback=True):
            first(bare)
            with refused(bare, "42710", message):
                second(bare)


@pytest.mark.parametrize("put_in", [install, create_extension])
def test_a_hosted_database_needs_no_superuser_search_path_or_pgvector_in_public(bare, own_server, put_in):
    role = f"owner_{put_in.__name__}"
    bare.execute(f"""
        CREATE ROLE {role} LOGIN; ALTER DATABASE {bare.info.dbname} OWNER TO {role};
        CREATE SCHEMA "Extensions"; GRANT USAGE ON SCHEMA "Extensions" TO public;
        CREATE EXTENSION vector SCHEMA "Extensions";
    """)
    with psycopg.connect(make_conninfo(own_server, dbname=bare.info.dbname, user=role), autocommit=True) as db:
        shop = Shop(db, items=100)
        db.execute("""ALTER TABLE items ALTER style TYPE "Extensions".vector(8); SET search_path = ''""")
        put_in(db)
        api = shop.create(MIXED, items="public.items", interactions="public.events")
        db.execute("INSERT INTO public.events (user_id, item_id) VALUES (1, 50), (1, 51), (900, 50), (900, 52)")
        oracle = Oracle(db, "shop")
        for user in (1, 2, 900):
            for rules in ({}, {"exact": True}, {"diversity": 0.5, "filter": {"attrs.colour": "red"}}):
                oracle.recommend(user, **rules).check(api.recommend(user, **rules))
        api.refresh()
        assert all([api.scores(1), api.explain(1, 2), api.taste(1), api.audience(2), api.item_features(2)])
        assert all([api.similar_items(2), api.recommend_for([2], features=["tag1"])])


def test_a_server_without_pgvector_says_so_and_is_left_as_it_was(bare, server_programs):
    (control,) = server_programs.glob("share/**/vector.control")
    away = control.rename(control.with_suffix(".away"))
    try:
        with refused(bare, "0A000", "does not have pgvector"):
            install(bare)
    finally:
        away.rename(control)
    assert column(bare, "SELECT to_regnamespace('cbf')") == [None]


def test_a_job_on_a_database_without_cbf_names_the_command(bare):
    with pytest.raises(CbfError, match="pycbf install"):
        fit(bare, "shop")


def test_a_missing_pg_config_names_the_remedy(tmp_path):
    with pytest.raises(CbfError, match="--pg-config"):
        install_extension(str(tmp_path / "pg_config"))
