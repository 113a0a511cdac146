"""Servers, databases and data for the tests.

The server is a throwaway embedded cluster (PYCBF_TEST_POSTGRES picks its version), or the one at
PYCBF_TEST_DSN, or a container of docker/Dockerfile when PYCBF_TEST_DOCKER=1.
"""

import asyncio
import os
import signal
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pycbf.embedded.cluster import Cluster
from pycbf.embedded.programs import DEFAULT_VERSION, package_cache, programs
from pycbf.embedded.system import readable_by_all

ROOT = Path(__file__).parents[1]
POSTGRES_VERSION = os.environ.get("PYCBF_TEST_POSTGRES", DEFAULT_VERSION)


def pytest_configure():
    # A run that is killed by a time limit still stops its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which may not be committed."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no data sets in {folder}")
    return folder


@contextmanager
def reachable_folder():
    """A temporary folder that the server's user can enter, unlike `tmp_path` under root."""
    with tempfile.TemporaryDirectory(prefix="pycbf-test-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def server_folder():
    with reachable_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def server_programs():
    """PostgreSQL with an extension folder of this session's own, so that tests can install into it."""
    import rattler

    # The programs have their folder compiled in, so they are installed again from the cache, not copied.
    records = [rattler.PrefixRecord.from_path(path) for path in programs(POSTGRES_VERSION).glob("conda-meta/*.json")]
    with reachable_folder() as private:
        with readable_by_all():
            asyncio.run(rattler.install(records, private, cache_dir=package_cache(), show_progress=False))
        yield private


@contextmanager
def throwaway_cluster(server_programs, **settings):
    with reachable_folder() as folder:
        cluster = Cluster(folder / "cluster", server_programs, {"fsync": "off", **settings})
        try:
            yield cluster
        finally:
            cluster.stop("immediate")


@pytest.fixture
def new_cluster(server_programs):
    """Makes extra clusters, not yet started: `new_cluster(wal_level="logical")`. Removed after the test."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(throwaway_cluster(server_programs, **settings))


@contextmanager
def container_dsn():
    from testcontainers.core.image import DockerImage
    from testcontainers.postgres import PostgresContainer

    build = {"dockerfile_path": "docker/Dockerfile", "buildargs": {"PG_MAJOR": POSTGRES_VERSION}}
    with DockerImage(ROOT, **build) as image, PostgresContainer(str(image), driver=None) as container:
        yield container.get_connection_url()


@pytest.fixture(scope="session")
def server_dsn(request):
    """A role that can create databases on the server under test."""
    if dsn := os.environ.get("PYCBF_TEST_DSN"):
        yield dsn
    elif os.environ.get("PYCBF_TEST_DOCKER") == "1":
        with container_dsn() as dsn:
            yield dsn
    else:
        with throwaway_cluster(request.getfixturevalue("server_programs")) as cluster:
            cluster.start()
            yield cluster.dsn


@contextmanager
def database(server_dsn, template="template0"):
    name = f"pycbf_test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8'")
    try:
        yield make_conninfo(server_dsn, dbname=name)
    finally:
        with psycopg.connect(server_dsn, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def empty_dsn(server_dsn):
    """A fresh database with nothing in it."""
    with database(server_dsn) as dsn:
        yield dsn


@pytest.fixture(scope="session")
def cbf_template(server_dsn):
    """The name of a database with the plain install of cbf."""
    from pycbf.store.install import install

    with database(server_dsn) as dsn:
        with psycopg.connect(dsn, autocommit=True) as connection:
            install(connection)
        yield conninfo_to_dict(dsn)["dbname"]


@pytest.fixture(scope="session")
def new_database(server_dsn, cbf_template):
    """Makes databases with cbf installed that last the session: `dsn = new_database()`."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(database(server_dsn, cbf_template))


@pytest.fixture
def dsn(server_dsn, cbf_template):
    """A fresh database with cbf installed."""
    with database(server_dsn, cbf_template) as dsn:
        yield dsn


@pytest.fixture
def db(dsn):
    """An autocommit connection to `dsn`."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection
