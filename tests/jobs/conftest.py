import psycopg
import pytest


@pytest.fixture
def teas(db):
    db.execute("""
        CREATE TABLE items (id int PRIMARY KEY, title text, price real, sound real[]);
        CREATE TABLE events (user_id int, item_id int, rating real);
        INSERT INTO items VALUES
            (1, 'green tea', 1, '{1, 0}'), (2, 'coffee', 2, '{0, 1}'), (3, 'black tea', 3, '{1, 1}');
        INSERT INTO events VALUES (1, 1, 5);
    """)


@pytest.fixture
def other(dsn):
    """A second session, which fails rather than wait."""
    with psycopg.connect(dsn, autocommit=True, options="-c lock_timeout=100ms") as connection:
        yield connection
