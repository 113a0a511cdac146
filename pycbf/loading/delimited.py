"""CSV, TSV and their relatives, as batches of text."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path

import polars as pl

from pycbf.errors import CbfError
from pycbf.loading.batches import Batch, Lines, Piece, Row, row_batches, text_batch
from pycbf.loading.headers import SAMPLE_ROWS, find_header, is_blank, usual_width
from pycbf.loading.text import LONGEST_LINE, Block, read_blocks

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

    def rows(self, block: Block, more: Iterator[Block], *, strict: bool = True) -> Iterator[Row]:
        """Parse the block, and as many more as it takes to end outside quotes."""
        pending = deque(StringIO(block.text))

        def lines() -> Iterator[str]:
            while pending:
                yield pending.popleft().replace(self.delimiter, self.separator)
                if not pending and (following := next(more, None)):
                    pending.extend(StringIO(following.text))

        reader = csv.reader(
            lines(),
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        while pending:
            start = block.first_line + reader.line_num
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

    def sample(self, block: Block) -> list[Row]:
        return list(islice(self.rows(block, iter(()), strict=False), SAMPLE_ROWS))

    def plain_cells(self, block: Block, names: Sequence[str]) -> pl.DataFrame | None:
        """Parse quickly if each line is one full row. Polars would pad short rows and pass stray quotes."""
        text = block.text.replace(self.delimiter, self.separator)
        if text.count(self.separator) != block.lines * (len(names) - 1):
            return None
        if self.quote and self.quote in text:
            ends = rf"\x{ord(self.separator):02x}\n"
            if not pl.Series([text]).str.contains(rf'\A(?:(?:"[^"{ends}]*"|[^"{ends}]*)[{ends}])*\z').item():
                return None
        with suppress(pl.exceptions.PolarsError):  # a long row, which the careful parser will name
            cells = pl.read_csv(
                b"\n" + text.encode(),  # Polars would take a first value such as x^2 for a zlib stream
                skip_lines=1,
                has_header=False,
                separator=self.separator,
                quote_char=self.quote,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=False,
            )
            if cells.height == block.lines:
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
        start = next(read_blocks(path, encoding), Block("", 1, 0))
        self.delimiter = re.sub(r"^(\\t|tab)$", "\t", delimiter or _find_delimiter(start, quotes))
        if set(self.delimiter) & set('"\r\n'):
            raise CbfError(f"{delimiter!r} cannot separate values", "Give one such as --delimiter ';'.")
        self._dialect = _Dialect(self.delimiter, quotes)
        self.header = find_header(self._dialect.sample(start), columns, header_line)
        # Not from the sample, whose last row may be the header.
        rows = self._dialect.rows(start, iter(()), strict=False)
        below = (row.line for row in rows if row.line > self.header.line)
        self._first_line = next(below, start.lines + 1)

    def __iter__(self) -> Iterator[Piece]:
        blocks = read_blocks(self._path, self._encoding)
        start = next(blocks).text.split("\n", self._first_line - 1)[-1]
        for block in chain([Block(start, self._first_line, start.count("\n"))], blocks):
            has_quotes = self._dialect.quote and self._dialect.quote in block.text
            if has_quotes or (self.delimiter != "\t" and "\t" in block.text):
                yield from self._parse(block, blocks)
            elif block.lines:
                tabbed = block.text.replace(self.delimiter, "\t")
                yield Lines(tabbed, block.first_line, block.lines, partial(self._parse, block, iter(())))

    def _parse(self, block: Block, more: Iterator[Block]) -> Iterator[Batch]:
        cells = self._dialect.plain_cells(block, self.header.names)
        if cells is None:
            yield from row_batches(self._full(self._dialect.rows(block, more)), self.header.names)
        else:
            yield text_batch(cells, pl.int_range(block.lines, eager=True) + block.first_line)

    def _full(self, rows: Iterator[Row]) -> Iterator[Row]:
        width = len(self.header.names)
        for row in rows:
            if len(row.cells) == width:
                yield row
            elif not is_blank(row):
                raise CbfError(
                    f"line {row.line} has {len(row.cells)} values instead of {width}: "
                    f"{self.delimiter.join(row.cells)[:80]!r}",
                    f"Mend the line, quoting any value that holds {self.delimiter!r}. "
                    "If the file was misjudged, give --delimiter, --header-line or --columns.",
                )


def _find_delimiter(start: Block, quotes: bool) -> str:
    """The delimiter that splits the most rows into one and the same number of values."""

    def even_rows(delimiter: str) -> int:
        rows = [row for row in _Dialect(delimiter, quotes).sample(start) if not is_blank(row)]
        width = usual_width(rows)
        return sum(len(row.cells) == width for row in rows) if width > 1 else 0

    best = max(_DELIMITERS, key=even_rows)
    return best if even_rows(best) else ","
