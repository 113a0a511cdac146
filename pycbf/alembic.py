"""Operations for an application's own Alembic migrations. Importing this module adds them to `op`.

Each calls one function of the schema cbf, with the same arguments. They work on any driver, and with `--sql`.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from alembic.operations import MigrateOperation, Operations
from psycopg import sql
from sqlalchemy import DDL

from pycbf.store.statements import statement


@Operations.register_operation("install_cbf")
@Operations.register_operation("create_recommender")
@Operations.register_operation("alter_recommender")
@Operations.register_operation("rebind_recommender")
@Operations.register_operation("drop_recommender")
@Operations.register_operation("grant_recommender_usage")
@Operations.register_operation("revoke_recommender_usage")
@Operations.register_operation("set_recommender_owner")
class CbfOperation(MigrateOperation):
    def __init__(self, command: sql.Composable) -> None:
        self.command = command

    @classmethod
    def install_cbf(cls, operations: Operations) -> None:
        """The plain install, unless the database has cbf already."""
        # In a process of its own, as Alembic's `op` serves one run of migrations at a time.
        command = [sys.executable, "-X", "utf8", "-m", "pycbf.cli", "install", "--sql"]
        script = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        operations.invoke(cls(statement("install_unless_present", script=sql.Literal(script))))

    @classmethod
    def create_recommender(
        cls, operations: Operations, name: str, items: str, interactions: str, **arguments: Any
    ) -> None:
        operations.invoke(cls(_call("create_recommender", name, items=items, interactions=interactions, **arguments)))

    @classmethod
    def alter_recommender(cls, operations: Operations, name: str, **arguments: Any) -> None:
        operations.invoke(cls(_call("alter_recommender", name, **arguments)))

    @classmethod
    def rebind_recommender(cls, operations: Operations, name: str, **arguments: Any) -> None:
        operations.invoke(cls(_call("rebind", name, **arguments)))

    @classmethod
    def drop_recommender(cls, operations: Operations, name: str, **arguments: Any) -> None:
        operations.invoke(cls(_call("drop_recommender", name, **arguments)))

    @classmethod
    def grant_recommender_usage(cls, operations: Operations, name: str, role: str) -> None:
        operations.invoke(cls(_call("grant_usage", name, role=role)))

    @classmethod
    def revoke_recommender_usage(cls, operations: Operations, name: str, role: str) -> None:
        operations.invoke(cls(_call("revoke_usage", name, role=role)))

    @classmethod
    def set_recommender_owner(cls, operations: Operations, name: str, role: str) -> None:
        operations.invoke(cls(_call("set_owner", name, role=role)))


@Operations.implementation_for(CbfOperation)
def _execute(operations: Operations, operation: CbfOperation) -> None:
    # DDL, unlike text(), takes no colon for a parameter.
    command = operation.command.as_string().rstrip(";\n")
    operations.execute(DDL(command.replace("%", "%%")))  # type: ignore[no-untyped-call]


def _call(function: str, name: str, /, **arguments: Any) -> sql.Composed:
    named = [
        sql.SQL("{} => {}").format(
            sql.Identifier(key), json.dumps(dict(value)) if isinstance(value, Mapping) else value
        )
        for key, value in {"name": name, **arguments}.items()
    ]
    return sql.SQL("SELECT {}({})").format(sql.Identifier("cbf", function), sql.SQL(", ").join(named))
