"""Finding the table in a file that people laid out: its header, and rows that are not data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pycbf.errors import CbfError
from pycbf.loading.batches import Piece, Row, parsed
from pycbf.loading.readings import MISSING

SAMPLE_ROWS = 200

_MOST_COLUMNS = 1600  # PostgreSQL's limit
_NAME_BYTES = 63  # likewise
_FIGURE = re.compile(r"[-+]?\d[-+\d.,:/ TZe]*", re.IGNORECASE)  # a number, a date or a time
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合計|総計|合计|总计|합계|итого):?")


@dataclass(frozen=True)
class Header:
    """The column names, and the line that they stand on (0 if they are not in the file)."""

    names: list[str]
    line: int
    lines_skipped: bool = False


def column_name(heading: str) -> str:
    """`Price (EUR)` becomes `price_eur`, which SQL takes without quotes."""
    folded = unicodedata.normalize("NFKC", heading).strip().lower()
    name = "_".join(re.findall(r"(?:[\w+#%]|[^\0-\x7f])+", folded))
    return name.encode()[:_NAME_BYTES].decode(errors="ignore")


def column_names(headings: Sequence[str]) -> list[str]:
    """A distinct name for each heading."""
    if len(headings) > _MOST_COLUMNS:
        raise CbfError(f"there are {len(headings):,} columns, and a table holds {_MOST_COLUMNS:,}", "Leave some out.")
    names = [column_name(heading) or unnamed(index) for index, heading in enumerate(headings)]
    for name, count in Counter(names).items():
        if count > 1:
            raise CbfError(f'{count} columns are named "{name}"', "Give each column a name of its own.")
    return names


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def usual_width(rows: Iterable[Row]) -> int:
    """The length of row that holds the most cells, which a few title lines do not sway."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: counts[width] * width, default=0)


def is_blank(row: Row) -> bool:
    return not "".join(row.cells).strip()


def find_header(sample: Sequence[Row], columns: Sequence[str] | None, line: int | None) -> Header:
    """The header among a file's first rows. The user's `columns` and `line` overrule the search."""
    rows = [Row(row.line, [cell.strip() for cell in row.cells]) for row in sample if not is_blank(row)]
    if not rows:
        raise CbfError("the file is empty", "Check that the export worked.")
    if line is not None:
        header = next((row for row in rows if row.line == line), None)
        if header is None:
            raise CbfError(f"there is no header on line {line}", "Count --header-line from 1.")
    elif columns:
        _refuse_second_header(Row(0, list(columns)), rows)
        return Header(column_names(columns), 0)
    else:
        header = _search(rows)
    body = [row for row in rows if row.line > header.line]
    if line is None:
        _refuse_second_header(header, body)
    return Header(column_names(columns or _fit(header.cells, body)), header.line, header is not rows[0])


def without_totals(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Pass the pieces on, but refuse a last row of sums, which would become a user or an item."""
    last: list[Piece] = []
    for piece in pieces:
        if piece.count:
            last = [piece]
            yield piece
    for batch in [batch for batch in parsed(last) if batch.count][-1:]:
        label, *sums = (cell for cell in batch.cells.row(-1) if cell)
        if _TOTAL.fullmatch(label.lower()) and all(map(_FIGURE.fullmatch, sums)):
            raise CbfError(
                f'{batch.place(-1)} ("{label}") looks like a totals row',
                "Delete it. If it is data, move it above the last row.",
            )


def _search(rows: Sequence[Row]) -> Row:
    """The first row that spans the table. Titles and `Exported by: X` pairs above it do not."""
    filled = [[index for index, cell in enumerate(row.cells) if cell] for row in rows]
    used = {index for indexes in filled for index in indexes if index < usual_width(rows)} or {0}
    spanning = (
        row
        for row, indexes in zip(rows, filled, strict=True)
        if 2 * len(indexes) > len(used) and (len(indexes) > 2 or max(used) in indexes)
    )
    header = next(spanning, rows[0])
    if _figure_in(header) and len(filled[0]) > 1 and not _figure_in(rows[0]):
        return rows[0]  # a header with too few names, not a title
    if figure := _figure_in(header) or _code_in(header, [row for row in rows if row.line > header.line]):
        raise CbfError(
            f'line {header.line} has the value "{figure}" where a column name should be',
            "For a file without a header, name the columns, as in --columns user_id,item_id,rating. "
            f"If that line is the header, give --header-line {header.line}.",
        )
    return header


def _figure_in(row: Row) -> str | None:
    return next(filter(_FIGURE.fullmatch, row.cells), None)


def _code_in(header: Row, body: Sequence[Row]) -> str | None:
    """A cell shaped like all those below it, as u1 is above u2 and u37."""

    def shape(cell: str) -> str | int:
        is_hash = len(cell) >= 10 and " " not in cell and len(re.findall(r"\d", cell)) > 2
        return len(cell) if is_hash else re.sub(r"\d+", "0", cell)

    for cell, *below in zip(header.cells, *(row.cells for row in body), strict=False):
        if re.search(r"\d", cell) and set(map(shape, below)) == {shape(cell)}:
            return str(cell)
    return None


def _fit(headings: list[str], body: Sequence[Row]) -> list[str]:
    """Allow for a separator that ends only the header, or only the rows."""
    width = usual_width(body) or len(headings)
    if any(headings[width:]) or any(len(row.cells) == len(headings) or any(row.cells[len(headings) :]) for row in body):
        return headings
    return (headings + [""] * width)[:width]


def _refuse_second_header(header: Row, body: Sequence[Row]) -> None:
    """A first row of names or units would turn every column of numbers into text."""
    if len(body) < 3 or _figure_in(body[0]):
        return
    first = body[0]
    words = [
        cell
        for index, cell in enumerate(first.cells)
        if cell
        and cell.lower() not in MISSING
        and not re.search(r"\d\d|\d$", cell)
        and all(_FIGURE.fullmatch("".join(row.cells[index : index + 1])) for row in body[1:])
    ]
    only_units = set(first.cells) <= {"", "-", *words}
    under_groups = words and not all(header.cells)
    if len(words) > 1 or only_units or under_groups or first.cells == header.cells:
        shown = ", ".join(filter(None, first.cells))[:80]
        raise CbfError(
            f"line {first.line} ({shown}) looks like names or units, not data",
            f"If it holds the column names, give --header-line {first.line}. Otherwise delete it, "
            "or fill in its numbers.",
        )
