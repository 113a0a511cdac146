"""Sending batches to the server with COPY."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import psycopg
from psycopg.sql import SQL, Identifier

from pycbf.errors import CbfError
from pycbf.loading.batches import Lines, Piece
from pycbf.progress import Advance

# PostgreSQL's text cannot hold a NUL.
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": ""}


def copy_batches(
    cursor: psycopg.Cursor[Any],
    table: Identifier,
    names: Sequence[str],
    batches: Iterable[Piece],
    advance: Advance,
) -> int:
    """Copy each batch while a thread prepares the next, and count the rows.

    Each batch is a COPY of its own. Within one long COPY, libpq would buffer all that the server lags by.
    """
    statement = SQL("COPY {} ({}) FROM STDIN (ENCODING 'UTF8', NULL {})")
    columns = SQL(", ").join(map(Identifier, names))
    encoded = ((batch, *_encode(batch)) for batch in batches)
    rows = 0
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, encoded, None)
        while ready := upcoming.result():
            upcoming = reader.submit(next, encoded, None)
            batch, data, null = ready
            try:
                with cursor.copy(statement.format(table, columns, null)) as copy:
                    copy.write(data)
            except (psycopg.DataError, psycopg.IntegrityError) as error:
                raise CbfError(
                    f"{_place(error, batch)}{explain(error)}",
                    "Mend or remove that row. To load a column of a new table as it is, give --text COLUMN.",
                ) from error
            rows += batch.count
            advance(batch.count)
    return rows


@contextmanager
def local_time_zone(cursor: psycopg.Cursor[Any], name: str | None) -> Iterator[None]:
    """Have the server read times without an offset in this zone, then restore the caller's."""
    try:
        # The server would also take "+09:00", and by POSIX's rule read it as west of Greenwich.
        zone = ZoneInfo(name).key if name else "UTC"
    except (KeyError, ValueError, OSError) as error:
        raise CbfError(f"unknown time zone {name!r}", "Give --timezone a name such as Asia/Tokyo.") from error
    [(before,)] = cursor.execute("SELECT current_setting('TimeZone')")
    cursor.execute("SELECT set_config('TimeZone', %s, true)", [zone])
    yield  # after an error, the rollback restores it
    cursor.execute("SELECT set_config('TimeZone', %s, true)", [before])


def explain(error: psycopg.Error) -> str:
    """The server's message and its detail, on one line."""
    detail = error.diag.message_detail
    return (error.diag.message_primary or str(error)) + (f" ({' '.join(detail.split())})" if detail else "")


def _encode(batch: Piece) -> tuple[bytes, str]:
    """COPY's text format, in which each row is one line, and how it spells NULL."""
    if isinstance(batch, Lines):
        return batch.text.encode(), ""
    buffer = BytesIO()
    escaped = batch.cells.with_columns(pl.col(pl.String).str.replace_many(_ESCAPES))
    escaped.write_csv(buffer, include_header=False, separator="\t", null_value=r"\N", quote_style="never")
    return buffer.getvalue(), r"\N"


def _place(error: psycopg.Error, batch: Piece) -> str:
    """Turn the server's position within one COPY into the position within the user's data."""
    found = re.search(r"^COPY .*?, line (\d+)(, column [^:]*)?", error.diag.context or "", re.MULTILINE)
    return f"{batch.place(int(found[1]) - 1)}{found[2] or ''}: " if found else ""
