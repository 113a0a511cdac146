"""Chooses a server and connects to it, without ever repeating a password."""

import os
import re
from typing import NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import TupleRow

from pycbf.errors import CbfError
from pycbf.progress import Progress

SERVER_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE", "PGUSER")
CONNECT_TIMEOUT_SECONDS = 10


class UnreachableError(CbfError):
    """The server did not answer, refused the login, or went away."""


class Server(NamedTuple):
    dsn: str
    is_embedded: bool = False


def choose_server(dsn: str | None, progress: Progress) -> Server:
    """The given server, else PYCBF_DSN, else libpq's variables, else the embedded one, which is started."""
    if dsn == "":
        # An unset shell variable must not send a job to some other database.
        raise CbfError("the connection string is empty", "Give one, or leave it out for the default server.")
    if dsn := dsn or os.environ.get("PYCBF_DSN"):
        _check(dsn)
        return Server(dsn)
    if variables := [name for name in SERVER_VARIABLES if os.environ.get(name)]:
        progress.note(f"Using the server named by {', '.join(variables)}.")
        return Server("")

    from pycbf.embedded.server import start

    cluster = start(progress)
    progress.note(f"Using the embedded server in {cluster.folder}.")
    return Server(cluster.dsn, is_embedded=True)


def open_connection(dsn: str) -> psycopg.Connection[TupleRow]:
    """An autocommit connection that gives up on a silent server."""
    timeout = os.environ.get("PGCONNECT_TIMEOUT", CONNECT_TIMEOUT_SECONDS)
    defaults = {"connect_timeout": timeout, "fallback_application_name": "pycbf", "client_encoding": "UTF8"}
    try:
        connection = psycopg.connect(make_conninfo("", **{**defaults, **conninfo_to_dict(dsn)}), autocommit=True)
        # A pooler gives a process id of its own. It may lose a prepared statement, or run another client's.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
        return connection
    except psycopg.Error as error:
        reason = str(error).splitlines()[0].removeprefix("connection failed: ")
        raise UnreachableError(
            f"cannot connect to PostgreSQL: {reason}",
            "Check that the server runs, and its address and login in --dsn, PYCBF_DSN or the PG* variables. "
            "With none of these set, pycbf uses its embedded server.",
        ) from None


def _check(dsn: str) -> None:
    """Refuse what libpq would misread, as its own messages would then quote the password."""
    malformed = CbfError(
        "the connection string is not valid",
        'Write "postgresql://user:password@host:5432/database", with any @, / or % in the password as '
        '%40, %2F or %25, or "host=... dbname=... user=...".',
    )
    try:
        conninfo_to_dict(dsn)
    except psycopg.ProgrammingError:
        raise malformed from None
    if re.match("postgres(ql)?://[^@/]*[@/][^=]*@", dsn):  # the password's tail would be read as the host
        raise malformed
