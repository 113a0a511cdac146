"""Runs reads and jobs on a connection that may be the caller's, and makes the server's errors readable."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.errors import Diagnostic
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row, tuple_row
from psycopg.sql import Composed

from pycbf.client.rows import Rows
from pycbf.client.servers import UnreachableError
from pycbf.errors import CbfError
from pycbf.progress import Progress

Query = str | bytes | Composed
Parameters = Sequence[Any] | Mapping[str, Any]

# For errors that come without a hint, by SQLSTATE or its class.
HINTS = {
    "22": "Check that ids and other values have the types of their columns.",
    "25006": "This needs a primary server and a transaction that may write.",
    "25P02": "An earlier statement of this transaction failed: roll it back.",
    "40": "Try again.",
    "42501": "Connect as a role that has this right, or have it granted.",
    "42P01": "Check the table's name and schema, or make it with `pycbf load`.",
    "42703": "Check the column's name.",
}


class Session:
    def __init__(self, connection: psycopg.Connection[Any], progress: Progress) -> None:
        self.connection = connection
        self.progress = progress

    def rows(self, query: Query, parameters: Parameters | None = None, prepare: bool | None = None) -> Rows:
        """Run one statement, in one round trip."""
        try:
            cursor = psycopg.Cursor(self.connection, row_factory=dict_row)
            cursor.execute(query, parameters, prepare=prepare)
            rows = cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._readable(error) from error
        return Rows(rows, list(rows[0]) if rows else [column.name for column in cursor.description or []])

    @contextmanager
    def job(self) -> Iterator[psycopg.Connection[Any]]:
        """Lend the connection as jobs expect it, and pass on the server's notices."""
        connection = self.connection
        habits = connection.row_factory, connection.cursor_factory, connection.prepare_threshold
        # Jobs gain nothing from prepared statements, which older poolers lose.
        connection.row_factory, connection.cursor_factory, connection.prepare_threshold = (
            tuple_row,
            psycopg.Cursor,
            None,
        )
        connection.add_notice_handler(self._note)
        try:
            if not connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
                # Opens the caller's transaction, so that a job's own become savepoints and commit nothing.
                connection.execute("SELECT")
            yield connection
        except psycopg.Error as error:
            raise self._readable(error) from error
        finally:
            connection.remove_notice_handler(self._note)
            connection.row_factory, connection.cursor_factory, connection.prepare_threshold = habits

    def _note(self, notice: Diagnostic) -> None:
        parts = notice.message_primary, notice.message_detail, notice.message_hint
        self.progress.note("\n".join(filter(None, parts)))

    def _readable(self, error: psycopg.Error) -> CbfError:
        message = "\n".join(filter(None, [error.diag.message_primary, error.diag.message_detail])) or str(error)
        if self.connection.closed:
            return UnreachableError(f"the connection ended: {message}", "Check the server and connect again.")
        state = error.sqlstate or ""
        hint = error.diag.message_hint or HINTS.get(state) or HINTS.get(state[:2])
        return CbfError(message, hint or "The server's log may say more.")
