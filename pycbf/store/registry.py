"""Looking up a recommender's definition."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from pycbf.errors import CbfError
from pycbf.store.install import require_current, required_release
from pycbf.store.statements import Connection, statement, transaction


@dataclass(frozen=True)
class Recommender:
    name: str
    items: str  # qualified, and quoted where it has to be
    item_key: str
    interactions: str
    user_column: str
    item_column: str
    rating_column: str | None
    time_column: str | None
    fields: dict[str, Any]
    options: dict[str, Any]
    item_type: str  # bigint, text or uuid
    user_type: str

    def statement(self, file: str | Path, **tokens: str | sql.Composable) -> sql.Composed:
        """A statement with the tokens that a recommender's own SQL has."""
        return statement(
            file,
            api=self.name,
            model=f"cbf_{self.name}",
            item_key=sql.SQL(self.item_type),
            user_key=sql.SQL(self.user_type),
            **tokens,
        )


def lookup(connection: Connection, name: str) -> Recommender:
    require_current("cbf in this database", required_release(connection))
    try:
        with transaction(connection) as cursor:
            definition = cursor.execute(statement("definition"), [name]).fetchall()[0][0]
    except psycopg.errors.UndefinedObject as error:
        raise CbfError(error.diag.message_primary or "", error.diag.message_hint or "") from None
    require_current(f'recommender "{name}"', definition["release"])
    return Recommender(**{field.name: definition[field.name] for field in fields(Recommender)})


def fitted_names(connection: Connection) -> list[str]:
    """The recommenders that this role may run jobs for and that have a model."""
    with transaction(connection) as cursor:
        names = [name for (name,) in cursor.execute(statement("names")).fetchall()]
        return [name for name in names if cursor.execute(statement("is_fitted", model=f"cbf_{name}")).fetchall()[0][0]]
