"""Loading a file or a data frame into a table."""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, get_args

import polars as pl
import psycopg

from pycbf.errors import CbfError
from pycbf.loading import Column, DateOrder, DecimalMark, Loaded, Mode
from pycbf.loading.batches import Piece
from pycbf.loading.delimited import DelimitedFile
from pycbf.loading.frames import BATCH_ROWS, as_polars, column_type, typed_batches
from pycbf.loading.headers import Header, column_name, column_names, without_totals
from pycbf.loading.inference import Plan, Undecided, Wishes, choose
from pycbf.loading.jsonlines import JsonLines
from pycbf.loading.tables import Table, loading, require_columns
from pycbf.progress import SILENT, Progress

Names = str | Sequence[str] | None
"""Column names, as a sequence or with commas between."""


def load_file(
    connection: psycopg.Connection[Any],
    path: str | Path,
    table: str,
    *,
    key: Names = None,
    columns: Names = None,
    encoding: str | None = None,
    timezone: str | None = None,
    mode: Mode = "create",
    progress: Progress = SILENT,
    text: Names = None,
    delimiter: str | None = None,
    quotes: bool = True,
    header_line: int | None = None,
    sheet: str | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
) -> Loaded:
    """Load a delimited, JSON Lines, Parquet or xlsx file, whole or not at all. See docs/loading.md."""
    path, headings = Path(path), _split(columns)
    if not path.is_file():  # a pipe would not do, as some files are read twice
        raise CbfError(f"{path} is not a file", "Give the path of a saved file.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst"):
        raise CbfError(f"{suffix} files cannot be loaded", "Unpack it, or save it as .csv or .xlsx.")
    conventions = _conventions(date_order, decimal)
    with _reading(path), loading(connection):
        load = _FileLoad(
            connection,
            Table(connection, table, mode),
            _split(key),
            _split(text),
            conventions,
            timezone,
            progress,
        )
        if suffix in (".parquet", ".pq"):
            return load.parquet(path)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return load.infer(JsonLines(path, encoding), [], point_is_usual=True)
        if suffix in (".xlsx", ".xlsm"):
            from pycbf.loading.sheets import Sheet  # openpyxl is slow to import

            cells = Sheet(path, sheet=sheet, columns=headings, header_line=header_line, progress=progress)
            return load.below(cells.header, cells, point_is_usual=True)
        lines = DelimitedFile(
            path,
            encoding=encoding,
            delimiter=delimiter,
            quotes=quotes,
            columns=headings,
            header_line=header_line,
        )
        # Semicolons are how spreadsheets save in the countries where 1.234 is over a thousand.
        return load.below(lines.header, lines, point_is_usual=lines.delimiter != ";")


def load_frame(
    connection: psycopg.Connection[Any],
    frame: Any,
    table: str,
    *,
    key: Names = None,
    timezone: str | None = None,
    mode: Mode = "create",
    progress: Progress = SILENT,
) -> Loaded:
    """Load a pandas or Polars frame under its own column names. Lists become arrays, nested values jsonb."""
    cells, types = as_polars(frame)
    columns = [Column(name, type_name) for name, type_name in types.items()]
    batches = typed_batches(cells.iter_slices(BATCH_ROWS))
    with loading(connection):
        target = Table(connection, table, mode)
        return target.write(columns, batches, key=_split(key), timezone=timezone, progress=progress)


@dataclass(frozen=True)
class _FileLoad:
    """The part of a load that is the same for every format."""

    connection: psycopg.Connection[Any]
    table: Table
    key: Sequence[str]
    text: Sequence[str]
    conventions: set[str]
    timezone: str | None
    progress: Progress

    def parquet(self, path: Path) -> Loaded:
        scan = pl.scan_parquet(path, glob=False)
        schema = scan.collect_schema()
        types = map(column_type, schema.names(), schema.dtypes())
        columns = list(map(Column, column_names(schema.names()), types))
        return self._write(columns, typed_batches(scan.collect_batches(chunk_size=BATCH_ROWS)))

    def below(self, header: Header, source: Iterable[Piece], *, point_is_usual: bool) -> Loaded:
        if header.lines_skipped:
            self.progress.note(f"Took line {header.line} as the header, and left out the lines above it.")
        return self.infer(source, header.names, point_is_usual=point_is_usual)

    def infer(self, source: Iterable[Piece], names: list[str], *, point_is_usual: bool) -> Loaded:
        """Try the types of the first batch. If a later value belies them, survey the file and start again."""
        types = {column_name(name): kind for name, kind in self.table.fixed_types.items()}
        types |= dict.fromkeys(map(column_name, self.text), "text")
        wishes = Wishes(types, self.conventions, point_is_usual)
        with suppress(Undecided), self.connection.transaction():
            pieces = without_totals(source)
            first = list(islice(pieces, 1))
            plan = choose(first, names, wishes, whole=False)
            if not self._retypes(plan):  # a view would refuse a change that the rest might not call for
                return self._follow(plan, chain(first, pieces))
        with self.progress.step("Choosing the column types"):
            plan = choose(without_totals(source), names, wishes, whole=True)
        try:
            return self._follow(plan, source)
        except Undecided:
            raise CbfError("the file changed while it was read", "Load it again once it is saved.") from None

    def _retypes(self, plan: Plan) -> bool:
        old = {column_name(name): kind for name, kind in self.table.types.items() if name not in self.table.fixed_types}
        return any(old.get(column.name, column.type) != column.type for column in plan.columns)

    def _follow(self, plan: Plan, batches: Iterable[Piece]) -> Loaded:
        if plan.empty == plan.readings.keys() and self.table.mode != "append":
            raise CbfError("the file has no rows", "Check that the export worked.")
        loaded = self._write(plan.columns, plan.apply(batches), untyped=plan.empty)
        for note in plan.notes:
            self.progress.note(note)
        return loaded

    def _write(self, columns: list[Column], batches: Iterable[Piece], untyped: Collection[str] = ()) -> Loaded:
        text = [column_name(name) for name in self.text]
        require_columns(text, [column.name for column in columns], "the file", "Name one of them with --text.")
        # An application's column "userId" takes the file's userid.
        existing = {column_name(name): name for name in self.table.types}
        named = []
        for column in columns:
            name = existing.get(column.name, column.name)
            kind = self.table.types.get(name, column.type) if column.name in untyped else column.type
            named.append(Column(name, "text" if column.name in text else kind))
        key = [existing.get(name, name) for name in map(column_name, self.key)]
        return self.table.write(named, batches, key=key, timezone=self.timezone, progress=self.progress)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.ComputeError) as error:
        raise CbfError(
            f"could not read {path}: {error}",
            "Check that it is whole, readable and of the kind that its name says.",
        ) from error


def _conventions(date_order: str | None, decimal: str | None) -> set[str]:
    if date_order not in (None, *get_args(DateOrder)):
        raise CbfError(f"unknown date order {date_order!r}", "Give --date-order dmy or --date-order mdy.")
    if decimal not in (None, *get_args(DecimalMark)):
        raise CbfError(f"unknown decimal mark {decimal!r}", "Give --decimal '.' or --decimal ','")
    return set(filter(None, [date_order, decimal]))


def _split(names: Names) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names or [])
