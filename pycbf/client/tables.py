"""What the database can tell about the tables that a recommender is to read."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from psycopg.sql import Identifier

from pycbf.client.session import Session
from pycbf.errors import CbfError
from pycbf.store.statements import statement

SQL = Path(__file__).parent / "sql"


def plain(name: str) -> str:
    """One spelling for `movie_id`, `movieId` and `Movie ID`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # integer, fraction, time, uuid, text or other
    is_primary: bool
    referred_table: str | None
    referred_column: str | None

    @property
    def can_be_key(self) -> bool:
        return self.kind in ("integer", "text", "uuid")


class Table:
    """A table or view, with its columns."""

    def __init__(self, session: Session, name: str) -> None:
        found = session.rows(statement(SQL / "relation.sql"), {"name": name})
        if not found:
            raise CbfError(
                f'there is no table or view "{name}"',
                "Check its name and schema, or make it with `pycbf load FILE --table NAME`.",
            )
        self._session = session
        self.name: str = found[0]["table_name"]
        self.qualified: str = found[0]["qualified"]
        self.identifier = Identifier(found[0]["schema_name"], self.name)
        rows = session.rows(statement(SQL / "columns.sql"), {"relation": self.qualified})
        self.columns = [Column(*row.values()) for row in rows]

    def column(self, name: str) -> Column:
        """The column of this name, or of the name that loading gives to this heading."""
        exact = [column for column in self.columns if column.name == name]
        similar = exact or [column for column in self.columns if plain(column.name) == plain(name)]
        if len(similar) == 1:
            return similar[0]
        known = ", ".join(column.name for column in self.columns)
        raise CbfError(f'column "{name}" is not in {self.qualified}', f"Its columns are {known}.")

    def is_unique(self, column: Column) -> bool:
        """Whether every row has a value, and no two the same."""
        query = statement(SQL / "is_unique.sql", items=self.identifier, key=column.name)
        return bool(self._session.rows(query)[0]["is_unique"])

    def share_of_items(self, column: Column, items: "Table", key: Column) -> float:
        """The share of the column's values that are keys of `items`."""
        query = statement(
            SQL / "share_of_items.sql",
            interactions=self.identifier,
            column=column.name,
            items=items.identifier,
            key=key.name,
        )
        return float(self._session.rows(query)[0]["share"])
