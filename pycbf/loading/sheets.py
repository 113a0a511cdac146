"""One sheet of an Excel workbook, as batches of text."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from pycbf.errors import CbfError
from pycbf.loading.batches import Batch, Row, row_batches
from pycbf.loading.headers import SAMPLE_ROWS, find_header
from pycbf.progress import Progress


class Sheet:
    """Each iteration reads the sheet from its start."""

    def __init__(
        self,
        path: Path,
        *,
        sheet: str | None,
        columns: Sequence[str] | None,
        header_line: int | None,
        progress: Progress,
    ) -> None:
        self._path = path
        with closing(self._open()) as workbook:
            self.title = sheet or _only_sheet(workbook)
            if not sheet and len(workbook.sheetnames) > 1:
                progress.note(f'Took the sheet "{self.title}"; --sheet chooses another.')
            if self.title not in [one.title for one in workbook.worksheets]:
                raise CbfError(
                    f'{path.name} has no sheet "{sheet}"', f"Its sheets are {', '.join(workbook.sheetnames)}."
                )
        sample = list(islice(self._rows(), SAMPLE_ROWS))
        width = max((len(row.cells) for row in sample), default=0)
        self.header = find_header([_padded(row, width) for row in sample], columns, header_line)

    def __iter__(self) -> Iterator[Batch]:
        return row_batches(self._body(), self.header.names, "row")

    def _body(self) -> Iterator[Row]:
        width = len(self.header.names)
        for row in self._rows():
            if row.line <= self.header.line:
                continue
            if len(row.cells) > width:
                raise CbfError(
                    f"row {row.line} has {row.cells[-1][:40]!r} to the right of the table",
                    "Give that column a name in the header, or clear the cell.",
                )
            yield _padded(row, width)

    def _rows(self) -> Iterator[Row]:
        with closing(self._open()) as workbook:
            try:
                for number, row in enumerate(_cells(workbook[self.title]), 1):
                    cells = [_text(cell) for cell in row]
                    while cells and not cells[-1].strip():
                        cells.pop()
                    yield Row(number, cells)
            except (BadZipFile, ParseError) as error:
                raise self._damaged(error) from error

    def _open(self) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and features that hold no data
                return load_workbook(self._path, read_only=True, data_only=True)
        except (BadZipFile, KeyError, ParseError, ValueError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> CbfError:
        return CbfError(
            f"{self._path.name} is not a readable workbook: {error}",
            "Save it again as .xlsx, without a password.",
        )


def _only_sheet(workbook: Any) -> str:
    """The one sheet that holds a table. A sheet of notes has no rows of several cells."""
    widths = {
        str(sheet.title): [sum(cell.value is not None for cell in row) for row in islice(_cells(sheet), SAMPLE_ROWS)]
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    }
    tables = [title for title, rows in widths.items() if sum(width > 1 for width in rows) > 1]
    found = tables or [title for title, rows in widths.items() if any(rows)]
    if len(found) > 1:
        raise CbfError(f"the workbook has several sheets: {', '.join(found)}", "Choose one with --sheet NAME.")
    return found[0] if found else str(workbook.worksheets[0].title)


def _cells(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    return sheet.iter_rows()


def _padded(row: Row, width: int) -> Row:
    return Row(row.line, row.cells + [""] * (width - len(row.cells)))


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return str(unescape(value)).replace("\0", "").replace("\r\n", "\n")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # an id that the sheet shows with leading zeros
    return str(value)
