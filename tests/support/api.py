"""Calling a recommender's SQL as an application does."""

from contextlib import contextmanager
from functools import partial

import psycopg
import pytest
from psycopg import sql
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb

from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from pycbf.jobs.sync import sync

JSON_ARGUMENTS = {"filter", "boost", "max_per", "fields", "options"}


def call(db, schema, function, /, *positional, **named):
    """The rows of `schema.function(...)`, as named tuples."""
    arguments = [sql.Placeholder()] * len(positional) + [
        sql.SQL("{} => %s").format(sql.Identifier(name)) for name in named
    ]
    values = [Jsonb(v) if name in JSON_ARGUMENTS and v is not None else v for name, v in named.items()]
    query = sql.SQL("SELECT * FROM {}({})").format(sql.Identifier(schema, function), sql.SQL(", ").join(arguments))
    return db.cursor(row_factory=namedtuple_row).execute(query, [*positional, *values]).fetchall()


class Api:
    """One recommender. Any other attribute is the SQL function of that name: `api.recommend(1, k=5)`."""

    def __init__(self, db, name):
        self.db = db
        self.name = name

    def __getattr__(self, function):
        return partial(call, self.db, self.name, function)

    def fit(self):
        fit(self.db, self.name)
        return self

    def refresh(self):
        return refresh(self.db, self.name)

    def sync(self):
        return sync(self.db, self.name)

    def refresh_in_sql(self):
        self.db.execute(f"CALL {self.name}.refresh()")

    def alter(self, **changes):
        call(self.db, "cbf", "alter_recommender", self.name, **changes)


def create(db, name="shop", items="items", interactions="events", **arguments):
    call(db, "cbf", "create_recommender", name, items, interactions, **arguments)
    return Api(db, name)


def insert(db, table, rows):
    """Append dicts that have the same keys."""
    if rows:
        columns = sql.SQL(", ").join(map(sql.Identifier, rows[0]))
        with db.cursor().copy(sql.SQL("COPY {} ({}) FROM STDIN").format(sql.SQL(table), columns)) as copy:
            for row in rows:
                copy.write_row([Jsonb(value) if isinstance(value, dict) else value for value in row.values()])


def column(db, query, values=None):
    return [row[0] for row in db.execute(query, values)]


def ids(rows):
    return [row.item_id for row in rows]


@contextmanager
def refused(db, sqlstate, match):
    """The block must raise this error, with a hint. A transaction that is open survives it."""
    with pytest.raises(psycopg.Error, match=match) as caught, db.transaction():
        yield
    assert caught.value.sqlstate == sqlstate, caught.value
    assert caught.value.diag.message_hint, caught.value


@contextmanager
def notices(db):
    """Collects the message and hint of each notice."""
    heard = []

    def listen(notice):
        heard.append((notice.message_primary, notice.message_hint))

    db.add_notice_handler(listen)
    yield heard
    db.remove_notice_handler(listen)
