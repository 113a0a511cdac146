"""A server on which these tests may create roles and extensions, whichever one the other tests use."""

import psycopg
import pytest

from pycbf.store.install import install_extension
from tests.conftest import database, throwaway_cluster


@pytest.fixture(scope="package")
def cluster(server_programs):
    install_extension(str(server_programs / "bin/pg_config"))
    with throwaway_cluster(server_programs) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def admin(cluster):
    """A superuser's connection to an empty database."""
    with database(cluster.dsn) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        yield connection
