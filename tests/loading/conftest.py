import psycopg
import pytest

from pycbf.loading.files import load_file
from pycbf.progress import Progress


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


@pytest.fixture
def connection(server_dsn):
    """A connection with an empty schema, both gone after the test. A database for each would be slow."""
    with (
        psycopg.connect(server_dsn, autocommit=True) as connection,
        connection.transaction(force_rollback=True),
    ):
        connection.execute("CREATE SCHEMA loading_test; SET LOCAL search_path = loading_test")
        yield connection


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def load(connection, tmp_path, notes):
    """Save text or bytes as a file, load it into `t`, and give the types by column."""

    def load(content, name="data.csv", table="t", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        loaded = load_file(connection, path, table, progress=notes, **options)
        return {column.name: column.type for column in loaded.columns}

    return load


@pytest.fixture
def rows(connection):
    return lambda source="t": connection.execute(f"SELECT * FROM {source}").fetchall()


@pytest.fixture
def tables(connection):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'loading_test' ORDER BY 1"
    return lambda: [name for (name,) in connection.execute(query)]


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of a few rows, so that a short file has many."""
    monkeypatch.setattr("pycbf.loading.text.BATCH_CHARACTERS", 120)
    monkeypatch.setattr("pycbf.loading.batches.BATCH_CHARACTERS", 120)
