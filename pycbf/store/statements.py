"""Loading SQL from files, and running it on any psycopg connection."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import tuple_row

Connection = psycopg.Connection[Any]
Cursor = psycopg.Cursor[tuple[Any, ...]]


@cache
def _pieces(file: str | Path) -> list[str]:
    path = file if isinstance(file, Path) else Path(__file__).with_name("sql") / f"{file}.sql"
    return re.split(r"\b_([a-z][a-z_]*)_\b", path.read_text("utf-8"))


def statement(file: str | Path, **tokens: str | sql.Composable) -> sql.Composed:
    """A file of store/sql by name, or any other by path, with each `_token_` replaced.

    A string is quoted as an identifier.
    """
    parts: list[sql.Composable] = []
    for place, piece in enumerate(_pieces(file)):
        value = tokens[piece] if place % 2 else sql.SQL(piece)
        parts.append(sql.Identifier(value) if isinstance(value, str) else value)
    return sql.Composed(parts)


@contextmanager
def transaction(connection: Connection) -> Iterator[Cursor]:
    """A transaction, or a savepoint in the caller's, with a cursor that ignores the connection's factories."""
    with connection.transaction(), psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        yield cursor


@contextmanager
def job_transaction(connection: Connection) -> Iterator[Cursor]:
    """A transaction in which a role that cannot see every row fails, rather than work on some."""
    with transaction(connection) as cursor:
        settings = {"row_security": "off", "jit": "off", "work_mem": "64MB", "cursor_tuple_fraction": "1"}
        before = cursor.execute(statement("settings"), [list(settings), list(settings.values())]).fetchall()
        yield cursor
        cursor.execute(statement("settings"), [list(settings), [row[0] for row in before]])
