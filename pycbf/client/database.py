"""The way in: a database with cbf, its tables and its recommenders."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import psycopg
from psycopg.sql import Literal

from pycbf.client.arguments import as_json
from pycbf.client.inference import Choice, infer_columns
from pycbf.client.recommender import Recommender
from pycbf.client.rows import Rows
from pycbf.client.servers import Server, choose_server, open_connection
from pycbf.client.session import Parameters, Query, Session
from pycbf.client.tables import SQL, Table
from pycbf.errors import CbfError
from pycbf.progress import Progress
from pycbf.store.install import install, required_release, upgrade
from pycbf.store.registry import fitted_names
from pycbf.store.statements import statement

if TYPE_CHECKING:
    import pandas
    import polars

    from pycbf.jobs.sync import SyncReport
    from pycbf.loading import Loaded


class Definition(TypedDict, total=False):
    """The optional arguments of `cbf.create_recommender`. False means that there is no such column."""

    item_key: str | None
    user_column: str | None
    item_column: str | None
    rating_column: Choice
    time_column: Choice
    fields: Mapping[str, Any] | None
    options: Mapping[str, Any] | None


COLUMN_ROLES = ("item_key", "user_column", "item_column", "rating_column", "time_column")


class LoggedNotes(Progress):
    def note(self, message: str) -> None:
        # The lowest level that shows where logging is not set up, as in a notebook.
        logging.getLogger("pycbf").warning(message)


def connect(target: str | psycopg.Connection[Any] | None = None, *, progress: Progress | None = None) -> "Database":
    """Open a database by its connection string, or work on a psycopg connection of your own.

    Without `target`: PYCBF_DSN, then libpq's PG* variables, then the embedded server.
    Your own connection is never committed, rolled back or closed.
    Notes go to the logger "pycbf", or to `progress`.
    """
    progress = progress or LoggedNotes()
    if isinstance(target, psycopg.Connection):
        return Database(target, progress, server=None)
    if target is not None and not isinstance(target, str):
        raise CbfError(
            f"cannot work on a {type(target).__module__}.{type(target).__name__}",
            "Give a connection string or a psycopg.Connection (version 3, not async).",
        )
    server = choose_server(target, progress)
    return Database(open_connection(server.dsn), progress, server)


class Database:
    """Made by `connect`. Like a connection, it serves one thread at a time."""

    def __init__(self, connection: psycopg.Connection[Any], progress: Progress, server: Server | None) -> None:
        self.connection = connection
        self.progress = progress
        self._server = server  # None for the caller's connection
        self._session = Session(connection, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, unless it is the caller's."""
        if self._server:
            self.connection.close()

    def install(self) -> None:
        """Install cbf without extension files, unless the database has it already."""
        with self._session.job() as connection:
            install(connection)

    def upgrade(self) -> None:
        """Bring cbf, and the recommenders that this role owns, to the version of this package."""
        with self._session.job() as connection:
            upgrade(connection)

    def require_cbf(self) -> None:
        """Raise unless the database has cbf."""
        with self._session.job() as connection:
            required_release(connection)

    def query(self, sql: Query, parameters: Parameters | None = None) -> Rows:
        """Run a statement of your own, with psycopg's placeholders."""
        with self._session.job():
            return self._session.rows(sql, parameters)

    def load(
        self,
        source: "str | os.PathLike[str] | pandas.DataFrame | polars.DataFrame",
        table: str,
        **options: Any,
    ) -> "Loaded":
        """Make a table of a file or a data frame, in one transaction.

        Options: `key`, and `mode` ("create", "append" or "replace"); for files, those of `pycbf load`.
        """
        from pycbf.loading.files import load_file, load_frame

        with self._session.job() as connection:
            if isinstance(source, str | os.PathLike):
                return load_file(connection, Path(source), table, progress=self.progress, **options)
            return load_frame(connection, source, table, progress=self.progress, **options)

    def load_movielens(self, folder: str | os.PathLike[str] | None = None, **options: Any) -> "list[Loaded]":
        """Make the tables `movies` and `ratings` of a MovieLens folder, or of a download from GroupLens."""
        from pycbf.loading.movielens import load_movielens

        with self._session.job() as connection:
            return load_movielens(
                connection, Path(folder) if folder is not None else None, progress=self.progress, **options
            )

    def create(
        self,
        name: str,
        items: str,
        interactions: str,
        *,
        show_sql: Callable[[str], object] | None = None,
        **definition: Unpack[Definition],
    ) -> Recommender:
        """Create a recommender over two tables or views, inferring what is left out and plain.

        Each statement that was run goes to `show_sql`, or else into a note.
        """
        statements = [self._create_sql(name, items, interactions, definition)]
        with self._session.job() as connection, connection.transaction():
            self._session.rows(statements[0])
            # On any other server, whether an application's table gets an index is its owner's decision.
            if self._server and self._server.is_embedded:
                statements += self._create_indexes(name)
        for sql in statements:
            (show_sql or self.progress.note)(sql)
        return self.recommender(name)

    def recommender(self, name: str) -> Recommender:
        """An existing recommender."""
        return Recommender(self._session, name)

    def status(self) -> Rows:
        """The rows of `cbf.status`: how each recommender is doing."""
        self.require_cbf()
        return self.query(statement(SQL / "statuses.sql"))

    def sync(self) -> "list[SyncReport]":
        """Sync every fitted recommender. The first error is raised once the others have had their turn."""
        self.require_cbf()
        with self._session.job() as connection:
            names = fitted_names(connection)
        reports, errors = [], []
        for name in names:
            try:
                reports.append(self.recommender(name).sync())
            except CbfError as error:
                errors.append(type(error)(f"{name}: {error.message}", error.hint))
        if errors:
            raise errors[0]
        return reports

    def watch(
        self,
        name: str | None = None,
        *,
        interval: float = 0.5,
        stop: Event | None = None,
        on_sync: "Callable[[SyncReport], object]" = lambda report: None,
    ) -> None:
        """Keep one recommender in sync, or every fitted one, until `stop` is set. Errors become notes."""
        from pycbf.jobs.watch import watch

        if self._server is None:
            raise CbfError("watch cannot reconnect on your connection", "Give pycbf.connect() a connection string.")
        self.require_cbf()
        if name is not None:
            self.recommender(name)  # a wrong name is no error to outlast
        reconnect = partial(open_connection, self._server.dsn)
        watch(reconnect, name, self.progress, interval=interval, stop=stop or Event(), on_sync=on_sync)

    def _create_indexes(self, name: str) -> list[str]:
        [missing] = self._session.rows(statement(SQL / "missing_index.sql"), {"name": name}).column("statement")
        if not missing:
            return []
        self._session.rows(missing)
        self.progress.note("Created the missing index, as this is the embedded server.")
        return [missing]

    def _create_sql(self, name: str, items: str, interactions: str, definition: Definition) -> str:
        if unknown := definition.keys() - Definition.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {**dict.fromkeys(Definition.__annotations__), **definition}
        self.require_cbf()
        with self._session.job():
            tables = Table(self._session, items), Table(self._session, interactions)
            columns = infer_columns(*tables, {role: given[role] for role in COLUMN_ROLES}, self.progress)
        arguments = {
            "items": tables[0].qualified,
            "interactions": tables[1].qualified,
            **columns,
            **{part: as_json(given[part]) for part in ("fields", "options") if given[part] is not None},
        }
        lines = [_quoted(name), *(f"{key} => {_quoted(text)}" for key, text in arguments.items() if text)]
        return "SELECT cbf.create_recommender(" + ",\n  ".join(lines) + ");"


def _quoted(text: str) -> str:
    return Literal(text).as_string().strip()
