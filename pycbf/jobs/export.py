"""Many users' recommendations at once. Each list is one call of `recommend`, so the rules and results are its own."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus

from pycbf.errors import CbfError
from pycbf.jobs.export_files import write_file
from pycbf.progress import SILENT, Advance, Progress
from pycbf.spool import spooled
from pycbf.store.reading import streamed
from pycbf.store.registry import Recommender, lookup
from pycbf.store.statements import Connection, Cursor, statement, transaction
from pycbf.workers import is_scheduled, mapped

_BLOCK_ROWS = 50_000

Query = Callable[[sql.Composable | None], sql.SQL]  # from a query for users' ids, or None for everyone


@dataclass(frozen=True)
class ExportReport:
    name: str
    destination: str
    rows: int
    seconds: float


class _Piece(NamedTuple):
    csv: bytes
    rows: int


def export(
    connection: Connection,
    name: str,
    *,
    into: str | None = None,
    to: Path | None = None,
    users: str | None = None,
    columns: Sequence[str] = (),
    replace: bool = False,
    arguments: Mapping[str, Any] | None = None,
    connections: int = 1,
    progress: Progress = SILENT,
) -> ExportReport:
    """`users` is a query for their ids. `arguments` are those of `recommend`, as text or lists of text."""
    started = time.perf_counter()
    if (into is None) == (to is None):
        raise CbfError("an export goes to either a table or a file", "Give one of --into TABLE and --to FILE.")
    is_shared = connections > 1 or is_scheduled()
    if is_shared and connection.info.transaction_status != TransactionStatus.IDLE:
        raise CbfError(
            "other connections cannot share an open transaction",
            "Use a connection in autocommit mode, or export without connections and scheduler.",
        )
    recommender, arguments = lookup(connection, name), arguments or {}
    chosen = None if users is None else sql.SQL(users.strip().rstrip(";"))
    with progress.step("Exporting") as advance, transaction(connection) as cursor:
        query, labels = _query(cursor, recommender, columns, arguments)
        if is_shared:
            size = max(1, _BLOCK_ROWS // max(1, int(arguments.get("k", 10))))
            pieces = _counted(_shared_pieces(cursor, recommender, query, chosen, size, connections), advance)
        else:
            pieces = _counted(_pieces(cursor, query(chosen)), advance)
        if to is None:
            rows = _into_table(cursor, str(into), labels, replace, query(chosen), pieces if is_shared else None)
        else:
            rows = write_file(_frames(pieces, _schema(recommender, labels)), to, replace)
    return ExportReport(name, str(into or to), rows, round(time.perf_counter() - started, 2))


def _query(
    cursor: Cursor, recommender: Recommender, columns: Sequence[str], arguments: Mapping[str, Any]
) -> tuple[Query, list[str]]:
    """The statement, and the names of its columns."""

    def value(file: str, *values: str) -> sql.SQL:
        return sql.SQL(cursor.execute(recommender.statement(file), values or None).fetchall()[0][0])

    named: dict[str, sql.Composable] = {key: sql.Literal(given) for key, given in arguments.items()}
    named["user_id"] = sql.Identifier("u", "user_id")
    outputs: dict[str, sql.Composable] = {"user_id": named["user_id"]}
    if "tenant_column" in recommender.options:
        outputs["tenant"] = sql.Identifier("u", "tenant")
        named["tenant"] = sql.SQL("u.tenant::") + value("tenant_type")
    outputs |= {label: sql.Identifier("r", label) for label in ("rank", "item_id", "score", "source")}
    outputs |= {f"item.{name}" if name in outputs else name: value("text_column", name) for name in columns}
    tokens: dict[str, Any] = {
        "one_tenant": sql.Literal(arguments.get("tenant")),
        "outputs": sql.SQL(", ").join(part + sql.SQL(" AS ") + sql.Identifier(key) for key, part in outputs.items()),
        "arguments": sql.SQL(", ").join(sql.Identifier(key) + sql.SQL(" => ") + part for key, part in named.items()),
        "items": sql.SQL(recommender.items),
        "key": recommender.item_key,
        "wants_columns": sql.Literal(bool(columns)),
    }

    def query(users: sql.Composable | None) -> sql.SQL:
        return _bare(recommender.statement("export", **_whose(users), **tokens))

    return query, list(outputs)


def _whose(users: sql.Composable | None) -> dict[str, Any]:
    return {"everyone": sql.Literal(users is None), "users": users or sql.SQL("SELECT NULL")}


def _bare(query: sql.Composed) -> sql.SQL:
    return sql.SQL(query.as_string().rstrip().removesuffix(";"))


def _pieces(cursor: Cursor, query: sql.SQL) -> Iterator[_Piece]:
    with cursor.copy(statement("export_out", query=query)) as copy:
        lines = iter(copy)
        while some := list(islice(lines, _BLOCK_ROWS)):
            yield _Piece(b"".join(some), len(some))


def _shared_pieces(
    cursor: Cursor, recommender: Recommender, query: Query, users: sql.SQL | None, size: int, connections: int
) -> Iterator[_Piece]:
    """Each block of `size` users is read on a connection of its own, and all in one snapshot."""
    connection = cursor.connection
    # A worker's password is its own business: none is sent to the cluster.
    dsn, password = connection.info.dsn, None if is_scheduled() else connection.info.password

    def blocks() -> Iterator[list[str]]:
        # A lock kept from here would make a migration wait for us, the blocks for it, and us for the blocks.
        with connection.transaction(force_rollback=True):
            keys = (key for (key,) in streamed(cursor, recommender.statement("export_users", **_whose(users))))
            yield from iter(lambda: list(islice(keys, size)), [])

    def read(keys: list[str]) -> list[_Piece]:
        try:
            own = psycopg.connect(dsn, password=password or None, prepare_threshold=None)
        except psycopg.OperationalError as error:
            raise CbfError(
                f"a block of the export could not connect: {error}",
                "Export with --connections 1. Dask workers take a password from their own PGPASSWORD or .pgpass.",
            ) from None
        with own, own.cursor() as reader:
            reader.execute(statement("import_snapshot", snapshot=sql.Literal(snapshot)))
            return list(_pieces(reader, query(_bare(statement("export_block", keys=sql.Literal(keys))))))

    with spooled(blocks()) as spool:
        (snapshot,) = cursor.execute(statement("export_snapshot")).fetchall()[0]
        for pieces in mapped(read, spool, threads=connections):
            yield from pieces


def _counted(pieces: Iterator[_Piece], advance: Advance) -> Iterator[_Piece]:
    for piece in pieces:
        advance(piece.rows)
        yield piece


def _into_table(
    cursor: Cursor, table: str, labels: list[str], replace: bool, query: sql.SQL, pieces: Iterator[_Piece] | None
) -> int:
    """From the pieces, or else from the query. An existing table is emptied, so that its views and grants stay."""
    parts, existing, is_bound = cursor.execute(statement("export_target"), {"table": table}).fetchall()[0]
    target = sql.Identifier(*parts)
    if existing is not None and (is_bound or not replace or existing != labels):
        raise CbfError(
            f"{table} already exists" + ("" if existing == labels else ", and is not such an export"),
            "Give --replace to replace its rows." if existing == labels and not is_bound else "Name another table.",
        )
    with spooled(pieces or ()) as spool:  # all of them, before this connection takes any lock
        cursor.execute(statement("export_create" if existing is None else "export_clear", table=target, query=query))
        if pieces is None:
            return cursor.execute(statement("export_insert", table=target, query=query)).rowcount
        with cursor.copy(statement("export_in", table=target)) as copy:
            for piece in spool:
                copy.write(piece.csv)
        return cursor.rowcount


def _schema(recommender: Recommender, labels: list[str]) -> pl.Schema:
    numbers: dict[str, Any] = {"rank": pl.Int32, "score": pl.Float64}
    keys = {"user_id": recommender.user_type, "item_id": recommender.item_type}
    numbers |= {label: pl.Int64 for label, kind in keys.items() if kind == "bigint"}
    return pl.Schema({label: numbers.get(label, pl.String) for label in labels})


def _frames(pieces: Iterator[_Piece], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    """At least one frame, so that a file without rows still has its columns."""
    yield schema.to_frame()
    for piece in pieces:
        # Behind a header, as a first key that starts like a byte order mark or a gzip file would be taken for one.
        yield pl.read_csv(b"header\n" + piece.csv, has_header=False, skip_lines=1, schema=schema)
