"""Many users' recommendations at once. Each list is one call of `recommend`, so the rules and results are its own."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl
from psycopg import sql

from pycbf.errors import CbfError
from pycbf.progress import SILENT, Advance, Progress
from pycbf.store.reading import streamed
from pycbf.store.registry import Recommender, lookup
from pycbf.store.statements import Connection, Cursor, statement, transaction

_BATCH = 50_000
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


@dataclass(frozen=True)
class ExportReport:
    name: str
    destination: str
    rows: int
    seconds: float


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
    progress: Progress = SILENT,
) -> ExportReport:
    """`users` is a query for their ids. `arguments` are those of `recommend`, as text or lists of text."""
    started = time.perf_counter()
    if (into is None) == (to is None):
        raise CbfError("an export goes to either a table or a file", "Give one of --into TABLE and --to FILE.")
    recommender = lookup(connection, name)
    with progress.step("Exporting") as advance, transaction(connection) as cursor:
        query, labels = _query(cursor, recommender, users, columns, arguments or {})
        if to is None:
            rows = _into_table(cursor, query, str(into), labels, replace)
        else:
            rows = _to_file(_frames(cursor, query, _schema(recommender, labels), advance), to, replace)
    return ExportReport(name, str(into or to), rows, round(time.perf_counter() - started, 2))


def _query(
    cursor: Cursor, recommender: Recommender, users: str | None, columns: Sequence[str], arguments: Mapping[str, Any]
) -> tuple[sql.Composed, list[str]]:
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
    query = recommender.statement(
        "export",
        everyone=sql.Literal(users is None),
        users=sql.SQL("SELECT NULL" if users is None else users.strip().rstrip(";")),
        one_tenant=sql.Literal(arguments.get("tenant")),
        outputs=sql.SQL(", ").join(part + sql.SQL(" AS ") + sql.Identifier(label) for label, part in outputs.items()),
        arguments=sql.SQL(", ").join(sql.Identifier(key) + sql.SQL(" => ") + part for key, part in named.items()),
        items=sql.SQL(recommender.items),
        key=recommender.item_key,
        wants_columns=sql.Literal(bool(columns)),
    )
    return query, list(outputs)


def _into_table(cursor: Cursor, query: sql.Composed, table: str, labels: list[str], replace: bool) -> int:
    """An existing table is emptied and filled, so its readers, views and grants are undisturbed."""
    parts, existing, is_bound = cursor.execute(statement("export_target"), {"table": table}).fetchall()[0]
    target = sql.Identifier(*parts)
    if existing is None:
        return cursor.execute(statement("export_create", table=target, query=_bare(query))).rowcount
    if is_bound or not replace or existing != labels:
        raise CbfError(
            f"{table} already exists" + ("" if existing == labels else ", and is not such an export"),
            "Give --replace to replace its rows." if existing == labels and not is_bound else "Name another table.",
        )
    cursor.execute(statement("export_clear", table=target))
    return cursor.execute(statement("export_insert", table=target, query=_bare(query))).rowcount


def _bare(query: sql.Composed) -> sql.SQL:
    return sql.SQL(query.as_string().rstrip().removesuffix(";"))


def _schema(recommender: Recommender, labels: list[str]) -> pl.Schema:
    numbers: dict[str, Any] = {"rank": pl.Int32, "score": pl.Float64}
    keys = {"user_id": recommender.user_type, "item_id": recommender.item_type}
    numbers |= {label: pl.Int64 for label, kind in keys.items() if kind == "bigint"}
    return pl.Schema({label: numbers.get(label, pl.String) for label in labels})


def _frames(cursor: Cursor, query: sql.Composed, schema: pl.Schema, advance: Advance) -> Iterator[pl.DataFrame]:
    """At least one frame, so that a file without rows still has its columns."""
    texts = [place for place, kind in enumerate(schema.values()) if kind == pl.String]
    rows = streamed(cursor, query)
    yield schema.to_frame()
    while batch := list(islice(rows, _BATCH)):
        values: list[Sequence[Any]] = list(zip(*batch, strict=True))
        for place in texts:
            values[place] = [None if value is None else str(value) for value in values[place]]
        yield pl.DataFrame(values, schema, orient="col")
        advance(len(batch))


def _to_file(frames: Iterator[pl.DataFrame], path: Path, replace: bool) -> int:
    """The file appears whole or not at all."""
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())
    if write is None:
        raise CbfError(f"cannot tell the format of {path}", "End its name with .csv or .parquet.")
    if path.exists() and not replace:
        raise CbfError(f"{path} already exists", "Give --replace to overwrite it.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pycbf-") as folder:
            draft = Path(folder) / path.name
            with draft.open("wb") as file:
                rows = write(frames, file)
            draft.replace(path)
    except OSError as error:
        raise CbfError(f"could not write {path}: {error.strerror}", "Check its folder and the free space.") from None
    return rows


def _write_csv(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, in the header too."""
    rows = 0
    for number, frame in enumerate(frames):
        safe = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
        safe.columns = pl.Series(frame.columns).str.replace(_FORMULA, "'$1").to_list()
        safe.write_csv(file, include_header=number == 0, quote_style="non_numeric")
        rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    """By way of one file for each frame, so that memory does not grow with the export."""
    parts, rows = [], 0
    for number, frame in enumerate(frames):
        parts.append(Path(file.name).with_name(f"{number}.part"))
        frame.write_parquet(parts[-1])
        rows += len(frame)
    pl.scan_parquet(parts, glob=False).sink_parquet(file)
    return rows
