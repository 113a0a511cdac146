import psycopg
import pytest

from tests.support.api import create, insert


@pytest.fixture(scope="module")
def module_dsn(new_database):
    return new_database()


@pytest.fixture
def tx(module_dsn):
    """A connection to the module's database, in a transaction that is rolled back after the test."""
    with (
        psycopg.connect(module_dsn, autocommit=True) as connection,
        connection.transaction(force_rollback=True),
    ):
        yield connection


@pytest.fixture
def tagged(tx):
    """Fits `shop` on items 1, 2, ... with the given tags, and (user, item, kind, rating, days ago) events."""

    def build(tags, events=(), **arguments):
        tx.execute("""
            CREATE TABLE items (id int PRIMARY KEY, tags text, brand text, in_stock boolean DEFAULT true);
            CREATE TABLE events (user_id int, item_id int, kind text, rating real, at timestamptz);
            CREATE INDEX ON events (user_id);
        """)
        insert(tx, "items", [{"id": n, "tags": text} for n, text in enumerate(tags, 1)])
        tx.cursor().executemany(
            "INSERT INTO events VALUES (%s, %s, %s, %s, now() - %s::int * interval '24 hours')",
            [(*event, *(None, None, 0)[len(event) - 2 :]) for event in events],
        )
        return create(tx, fields={"tags": {"kind": "tags", "idf": "none"}}, **arguments).fit()

    return build
