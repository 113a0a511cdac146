"""CSV, TSV and their relatives, as batches of text."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import chain, islice
from pathlib import Path

import polars as pl

from pycbf.errors import CbfError
from pycbf.loading.batches import Batch, Row, row_batches, text_batch
from pycbf.loading.headers import SAMPLE_ROWS, find_header, is_blank, usual_width
from pycbf.loading.text import LONGEST_LINE, read_blocks

_DELIMITERS = ("::", "\t", ";", ",", "|")  # a tie goes to the one less likely to be part of a value
_STAND_IN = "\x1f"  # for a delimiter of several bytes, which the parsers do not take


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quotes: bool

    @property
    def separator(self) -> str:
        return self.delimiter if len(self.delimiter.encode()) == 1 else _STAND_IN

    @property
    def quote(self) -> str | None:
        return '"' if self.quotes and self.delimiter != "::" else None

    def rows(self, block: str, more: Iterator[str], line: int, *, strict: bool = True) -> Iterator[Row]:
        """Parse the block, and as many more as it takes to end outside quotes."""
        pending = deque(StringIO(block))

        def lines() -> Iterator[str]:
            while pending:
                yield pending.popleft().replace(self.delimiter, self.separator)
                if not pending:
                    pending.extend(StringIO(next(more, "")))

        reader = csv.reader(
            lines(),
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        while pending:
            start = line + reader.line_num
            try:
                cells = next(reader)
            except csv.Error as error:
                raise CbfError(
                    f"line {start} has a quote that is not closed at the end of its value",
                    "Double each quote within a value. If the file never quotes values, give --no-quotes.",
                ) from error
            if self.separator != self.delimiter:
                cells = [cell.replace(self.separator, self.delimiter) for cell in cells]
            yield Row(start, cells)

    def sample(self, block: str) -> list[Row]:
        return list(islice(self.rows(block, iter(()), 1, strict=False), SAMPLE_ROWS))

    def plain_cells(self, block: str, lines: int, names: Sequence[str]) -> pl.DataFrame | None:
        """Parse quickly if each line is one full row. Polars would pad short rows and pass stray quotes."""
        if self.separator != self.delimiter:
            block = block.replace(self.delimiter, self.separator)
        if block.count(self.separator) != lines * (len(names) - 1):
            return None
        if self.quote and self.quote in block:
            ends = rf"\x{ord(self.separator):02x}\n"
            if not pl.Series([block]).str.contains(rf'\A(?:(?:"[^"{ends}]*"|[^"{ends}]*)[{ends}])*\z').item():
                return None
        with suppress(pl.exceptions.PolarsError):  # a long row, which the careful parser will name
            cells = pl.read_csv(
                block.encode(),
                has_header=False,
                separator=self.separator,
                quote_char=self.quote,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=False,
            )
            if cells.height == lines:
                return cells
        return None


class DelimitedFile:
    """Each iteration reads the file from its start."""

    def __init__(
        self,
        path: Path,
        *,
        encoding: str | None = None,
        delimiter: str | None = None,
        quotes: bool = True,
        columns: Sequence[str] | None = None,
        header_line: int | None = None,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        self._path, self._encoding = path, encoding
        start = next(read_blocks(path, encoding), "")
        self.delimiter = re.sub(r"^(\\t|tab)$", "\t", delimiter or _find_delimiter(start, quotes))
        if set(self.delimiter) & set('"\r\n'):
            raise CbfError(f"{delimiter!r} cannot separate values", "Give one such as --delimiter ';'.")
        self._dialect = _Dialect(self.delimiter, quotes)
        sample = self._dialect.sample(start)
        self.header = find_header(sample, columns, header_line)
        below = (row.line for row in sample if row.line > self.header.line)
        self._first_line = next(below, start.count("\n") + 1)

    def __iter__(self) -> Iterator[Batch]:
        names = self.header.names
        blocks = read_blocks(self._path, self._encoding)
        first = next(blocks).split("\n", self._first_line - 1)[-1]
        line, lines = self._first_line, 0  # where the current block starts, and its length

        def counted() -> Iterator[str]:
            nonlocal line, lines
            for block in chain([first], blocks):
                line, lines = line + lines, block.count("\n")
                yield block

        remaining = counted()
        for block in remaining:
            cells = self._dialect.plain_cells(block, lines, names)
            if cells is None:
                yield from row_batches(self._full(self._dialect.rows(block, remaining, line)), names)
            else:
                yield text_batch(cells, pl.int_range(line, line + lines, eager=True))

    def _full(self, rows: Iterator[Row]) -> Iterator[Row]:
        width = len(self.header.names)
        for row in rows:
            if len(row.cells) == width:
                yield row
            elif not is_blank(row):
                raise CbfError(
                    f"line {row.line} has {len(row.cells)} values where there are {width} columns: "
                    f"{self.delimiter.join(row.cells)[:80]!r}",
                    f"Mend the line, quoting any value that holds {self.delimiter!r}. "
                    "If the file was misjudged, give --delimiter, --header-line or --columns.",
                )


def _find_delimiter(start: str, quotes: bool) -> str:
    """The delimiter that splits the most rows into one and the same number of values."""

    def even_rows(delimiter: str) -> int:
        rows = [row for row in _Dialect(delimiter, quotes).sample(start) if not is_blank(row)]
        width = usual_width(rows)
        return sum(len(row.cells) == width for row in rows) if width > 1 else 0

    best = max(_DELIMITERS, key=even_rows)
    return best if even_rows(best) else ","
