"""The table that a load fills: creating it, or making an existing one ready."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, get_args

import psycopg
from psycopg import errors
from psycopg.rows import tuple_row
from psycopg.sql import SQL, Composable, Identifier

from pycbf.errors import CbfError
from pycbf.loading import Column, Loaded, Mode
from pycbf.loading.batches import Piece
from pycbf.loading.copying import copy_batches, explain, local_time_zone
from pycbf.progress import Progress

# A replacing load chooses among these afresh. Any other type was somebody's decision, and stays.
_CHOSEN_TYPES = {"text", "bigint", "double precision", "boolean", "date", "timestamp with time zone"}

_HINTS: dict[type[psycopg.Error], str] = {
    errors.UniqueViolation: "Remove the repeated rows, or give a --key that tells them apart.",
    errors.InvalidSchemaName: "Create the schema, or name one that exists, as in --table public.items.",
    errors.InsufficientPrivilege: "Connect as a role that may write there, or give another --table.",
}
_IN_USE = "Load under another name, or use --append, or drop what depends on the table first."
_HINTS |= dict.fromkeys([errors.DependentObjectsStillExist, errors.FeatureNotSupported], _IN_USE)


class Table:
    """One table and the way to load it. Use it inside `loading`."""

    def __init__(self, connection: psycopg.Connection[Any], name: str, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise CbfError(f"unknown mode {mode!r}", "Give create, append or replace.")
        self._cursor = psycopg.Cursor(connection, row_factory=tuple_row)
        self._name = self._parse(name)
        self.mode = mode
        self._describe()
        if self._exists and mode == "create":
            raise CbfError(
                f"table {self._spelling} already exists",
                "Give --append to add to it, --replace to overwrite its rows, or another name.",
            )

    @property
    def fixed_types(self) -> dict[str, str]:
        """The existing columns whose type this load cannot change."""
        if self.mode == "append":
            return self.types
        return {name: kind for name, kind in self.types.items() if kind not in _CHOSEN_TYPES}

    def write(
        self,
        columns: Sequence[Column],
        batches: Iterable[Piece],
        *,
        key: Sequence[str],
        timezone: str | None,
        progress: Progress,
    ) -> Loaded:
        """Copy in the batches, whose cells are spelled as PostgreSQL reads them."""
        names = [column.name for column in columns]
        if not names:
            raise CbfError("there are no columns to load", "Check that the export worked.")
        require_columns(key, names, "the data", "Name one of them with --key.")
        if not self._exists:
            self._create(columns, key)
        elif self.mode == "replace":
            self._reshape(columns, key)
        else:
            self._check_append(names, key)
        with local_time_zone(self._cursor, timezone), progress.step(f"Loading {self._spelling}") as advance:
            rows = copy_batches(self._cursor, self._name, names, batches, advance)
        if not rows and self._exists and self.mode == "replace":
            raise CbfError(
                f"there are no rows to replace those of {self._spelling}",
                "Check that the export worked. To empty the table, use TRUNCATE.",
            )
        if key and set(key) != set(self._key):
            # Building the index afterwards is several times quicker than growing it row by row.
            self._alter("ADD PRIMARY KEY ({})", SQL(", ").join(map(Identifier, key)))
        self._cursor.execute(SQL("ANALYZE {}").format(self._name))
        self._describe()
        return Loaded(self._spelling, rows, tuple(Column(name, self.types[name]) for name in names))

    def _parse(self, name: str) -> Identifier:
        try:
            [(parts,)] = self._cursor.execute("SELECT parse_ident(%s)", [name])
        except psycopg.DataError as error:
            raise CbfError(
                f"{name!r} is not a table name", "Use letters, digits and _, as in items or shop.items."
            ) from error
        return Identifier(*parts)

    def _describe(self) -> None:
        query = files(__package__).joinpath("describe_table.sql").read_bytes()
        quoted = self._name.as_string(self._cursor)
        found = self._cursor.execute(query, [quoted]).fetchone()
        self._exists = found is not None
        self.types: dict[str, str]
        self._spelling, self.types, self._key, self._key_name = found or (quoted, {}, [], None)

    def _create(self, columns: Sequence[Column], key: Sequence[str]) -> None:
        definitions = (
            SQL("{} {}{}").format(Identifier(c.name), SQL(c.type), SQL(" NOT NULL" if c.name in key else ""))
            for c in columns
        )
        self._cursor.execute(SQL("CREATE TABLE {} ({})").format(self._name, SQL(", ").join(definitions)))

    def _reshape(self, columns: Sequence[Column], key: Sequence[str]) -> None:
        """Empty the table and change only what differs, so that views, grants and policies stay."""
        # Unlike DELETE, this refuses to cascade along a foreign key into another table.
        self._cursor.execute(SQL("TRUNCATE {}").format(self._name))
        if key and self._key and set(key) != set(self._key):
            self._alter("DROP CONSTRAINT {}", Identifier(self._key_name))
        for column in columns:
            old = self.types.get(column.name)
            wide_enough = old == column.type or (old, column.type) == ("double precision", "bigint")
            if old is None:
                self._alter("ADD {} {}", Identifier(column.name), SQL(column.type))
            elif old in _CHOSEN_TYPES and not wide_enough:
                self._alter("ALTER {} TYPE {} USING NULL", Identifier(column.name), SQL(column.type))
        for name in self.types.keys() - {column.name for column in columns}:
            self._alter("DROP {}", Identifier(name))

    def _check_append(self, names: Sequence[str], key: Sequence[str]) -> None:
        require_columns(names, list(self.types), self._spelling, "Rename the column, or add it to the table.")
        if key and self._key and set(key) != set(self._key):
            raise CbfError(
                f"{self._spelling} already has the key {', '.join(self._key)}", "Leave out --key to keep it."
            )

    def _alter(self, action: str, *parts: Composable) -> None:
        self._cursor.execute(SQL("ALTER TABLE {} " + action).format(self._name, *parts))


@contextmanager
def loading(connection: psycopg.Connection[Any]) -> Iterator[None]:
    """One transaction, in which whatever the server refuses becomes a message."""
    try:
        with connection.transaction():
            yield
    except psycopg.OperationalError:
        raise
    except psycopg.DatabaseError as error:
        hint = _HINTS.get(type(error), "Mend the data, or load it into another table.")
        raise CbfError(f"nothing was loaded: {explain(error)}", hint) from error


def require_columns(names: Sequence[str], known: Sequence[str], where: str, remedy: str) -> None:
    for name in names:
        if name not in known:
            raise CbfError(f'column "{name}" is not in {where}', f"Its columns are {', '.join(known)}. {remedy}")
