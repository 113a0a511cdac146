"""The pieces in which data passes from a reader to the table, so that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

BATCH_CHARACTERS = 1 << 21


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Batch:
    """Some rows, and where each stands in the user's data."""

    cells: pl.DataFrame
    positions: pl.Series
    unit: str = "line"

    @property
    def count(self) -> int:
        return self.cells.height

    def place(self, index: int) -> str:
        return f"{self.unit} {self.positions[index]}"


@dataclass(frozen=True)
class Lines:
    """Whole rows with tabs between their values, not yet parsed. If they are clean, they never need to be."""

    text: str
    first: int
    count: int
    parse: Callable[[], Iterable[Batch]]

    def place(self, index: int) -> str:
        return f"line {self.first + index}"


Piece = Batch | Lines


def parsed(pieces: Iterable[Piece]) -> Iterator[Batch]:
    for piece in pieces:
        yield from piece.parse() if isinstance(piece, Lines) else [piece]


def text_batch(cells: pl.DataFrame, positions: pl.Series, unit: str = "line") -> Batch:
    """Trim the cells, make the empty ones NULL and leave out the empty rows."""
    trimmed = pl.all().str.strip_chars()
    cells = cells.lazy().select(pl.when(trimmed != "").then(trimmed).name.keep()).collect()
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Batch(cells.filter(filled), positions.filter(filled), unit)


def row_batches(rows: Iterable[Row], names: Sequence[str], unit: str = "line") -> Iterator[Batch]:
    """Batches of rows that each have one cell for each name."""
    for group in _groups(rows):
        lines, cells = zip(*group, strict=True)
        columns = dict(zip(names, zip(*cells, strict=True), strict=True))
        yield text_batch(pl.DataFrame(columns, dict.fromkeys(names, pl.String)), pl.Series(lines), unit)


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    size = 0
    for row in rows:
        group.append(row)
        size += sum(map(len, row.cells)) + 8 * len(row.cells)  # a short cell costs more than its characters
        if size >= BATCH_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group
