"""The pieces in which data passes from a reader to the table, so that memory stays flat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import polars as pl

BATCH_CHARACTERS = 1 << 21

T = TypeVar("T")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Batch:
    """Some rows, and where each stands in the user's data."""

    cells: pl.DataFrame
    positions: pl.Series
    unit: str = "line"

    def place(self, index: int) -> str:
        return f"{self.unit} {self.positions[index]}"


def text_batch(cells: pl.DataFrame, positions: pl.Series, unit: str = "line") -> Batch:
    """Trim the cells, make the empty ones NULL and leave out the empty rows."""
    trimmed = pl.all().str.strip_chars()
    cells = cells.lazy().select(pl.when(trimmed != "").then(trimmed).name.keep()).collect()
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Batch(cells.filter(filled), positions.filter(filled), unit)


def row_batches(rows: Iterable[Row], names: Sequence[str], unit: str = "line") -> Iterator[Batch]:
    """Batches of rows that each have one cell for each name."""
    for group in in_groups((row, sum(map(len, row.cells)) + len(names)) for row in rows):
        lines, cells = zip(*group, strict=True)
        columns = dict(zip(names, zip(*cells, strict=True), strict=True))
        yield text_batch(pl.DataFrame(columns, dict.fromkeys(names, pl.String)), pl.Series(lines), unit)


def in_groups(sized: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Gather things into lists of about one batch's size."""
    group: list[T] = []
    total = 0
    for thing, size in sized:
        group.append(thing)
        total += size
        if total >= BATCH_CHARACTERS:
            yield group
            group, total = [], 0
    if group:
        yield group
