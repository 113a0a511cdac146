"""Choosing the type of each column of text, from all its values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from pycbf.errors import CbfError
from pycbf.loading import Column
from pycbf.loading.batches import Batch, Lines, Piece, parsed
from pycbf.loading.headers import unnamed
from pycbf.loading.readings import EMPTY, NESTED, READINGS, TEXT, Reading, tidy

_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_WIDEST_PATTERN = 50  # columns; far wider ones would not compile
_NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double precision")

# Values that their author probably meant otherwise: a pattern for the name, one for the values, and advice.
_NEAR_MISSES = (
    (
        "",
        r"[-+]?(?:\p{Sc} ?[0-9][0-9.,]*|[0-9][0-9.,]*(?: ?[%\p{Sc}]| \pL{1,3}))",
        "a unit, so it stays text",
    ),
    ("", r"[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}(?: .*)?", "no century, so it stays text"),
    ("", r"[1-9][.,][0-9]{1,5}E\+1[0-9]", "the look of an id that a spreadsheet has rounded"),
    (
        "date|time|release|_at$|日",
        r"[2-4][0-9]{4}(?:[.,][0-9]+)?",
        "the look of a spreadsheet's serial date, but stays a number",
    ),
)


class Undecided(Exception):
    """The first batch was not enough to choose the types."""


@dataclass(frozen=True)
class Wishes:
    """What the user, the format and an existing table say about the types."""

    types: Mapping[str, str]
    conventions: Collection[str]  # those that the user named
    point_is_usual: bool  # whether this kind of file means a fraction by 1.234


@dataclass(frozen=True)
class Plan:
    """How to read each column, and what to tell the user about it."""

    readings: dict[str, Reading]
    notes: list[str]

    @property
    def empty(self) -> set[str]:
        return {name for name, reading in self.readings.items() if reading is EMPTY}

    @property
    def columns(self) -> list[Column]:
        """All but the columns with neither a name nor a value, which spreadsheets leave behind."""
        return [
            Column(name, reading.type)
            for index, (name, reading) in enumerate(self.readings.items())
            if reading is not EMPTY or name != unnamed(index)
        ]

    def apply(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Respell the pieces for PostgreSQL, checking every value against its reading."""
        names = [column.name for column in self.columns]
        for piece in pieces:
            if isinstance(piece, Lines) and self._is_clean(piece.text):
                yield piece
                continue
            for batch in parsed([piece]):
                cells = {values.name: self._read(values) for values in batch.cells}
                absent = pl.repeat(None, batch.count, dtype=pl.String, eager=True)
                yield replace(batch, cells=pl.DataFrame({name: cells.get(name, absent) for name in names}))

    def _is_clean(self, lines: str) -> bool:
        """Whether the lines need no respelling. Matching one pattern costs a fraction of parsing them."""
        patterns = [reading.verbatim for reading in self.readings.values()]
        if not all(patterns) or len(patterns) > _WIDEST_PATTERN:
            return False
        # The first value is required, so that an empty row is not clean.
        row = f"(?:{patterns[0]})" + "".join(rf"\t(?:{pattern})?" for pattern in patterns[1:])
        matches = pl.Series([lines]).str.contains(rf"\A(?:{row}\n)*\z").item()
        return matches is True and unicodedata.is_normalized("NFC", lines)

    def _read(self, values: pl.Series) -> pl.Series:
        read = self.readings[values.name].read(values) if values.name in self.readings else None
        if read is None:
            raise Undecided
        return read


@dataclass
class _Evidence:
    """The readings that one column's values have left standing, and examples for messages."""

    name: str
    readings: list[Reading]
    filled: bool = False
    valued: bool = False  # whether any cell was more than a mark for "missing"
    marked: str = ""  # the first value with a mark between digits, which a convention has to explain
    misfit: str = ""  # the value that ruled out the last reading
    notes: list[str] = field(default_factory=list)

    @property
    def conventions(self) -> set[str]:
        """The conventions that could decide this column: none, one, or two rivals."""
        if not (self.valued and self.readings and self.readings[0].convention):
            return set()
        return {reading.convention for reading in self.readings if reading.convention}

    def observe(self, batch: Batch) -> None:
        cells = batch.cells[self.name]
        self.filled |= cells.null_count() < cells.len()
        if not self.readings or (values := tidy(cells.unique()).drop_nulls()).is_empty():
            return
        if not self.valued:
            self._note_near_misses(batch, values)
        before, self.readings = self.readings, [one for one in self.readings if one.fits(values).all()]
        if not self.readings:
            self._explain_text(batch, before)
        elif not self.marked and values.str.contains("[0-9][-/.,][0-9]").any():
            self.marked = self._first(batch, tidy(cells).str.contains("[0-9][-/.,][0-9]"))
        self.valued = True

    def _note_near_misses(self, batch: Batch, values: pl.Series) -> None:
        for name, pattern, remark in _NEAR_MISSES:
            if re.search(name, self.name) and values.str.contains(f"^(?:{pattern})$").all():
                example = self._first(batch, tidy(batch.cells[self.name]).is_not_null())
                self.notes.append(f'In column "{self.name}", {example} has {remark}.')

    def _explain_text(self, batch: Batch, candidates: list[Reading]) -> None:
        values = tidy(batch.cells[self.name])
        best = max(candidates, key=lambda reading: reading.fits(values).sum())
        fits = best.fits(values)
        self.misfit = self._first(batch, ~fits)
        mostly = self.valued or 2 * fits.sum() > fits.count()
        if mostly and not values.str.contains("^[0-9]+$").all():  # ids that stay text surprise nobody
            self.notes.append(f'Column "{self.name}" is text, not {best.type}, because of {self.misfit}.')

    def _first(self, batch: Batch, where: pl.Series) -> str:
        index = where.arg_true()[0]
        return f"{batch.cells[self.name][index].removeprefix(NESTED)[:40]!r} on {batch.place(index)}"


def choose(pieces: Iterable[Piece], names: Iterable[str], wishes: Wishes, *, whole: bool) -> Plan:
    """Plan from these pieces. If they are not the `whole` file, raise Undecided where more could matter."""
    columns = {name: _Evidence(name, _candidates(name, wishes)) for name in names}
    for batch in parsed(pieces):
        for name in batch.cells.columns:
            columns.setdefault(name, _Evidence(name, _candidates(name, wishes))).observe(batch)
    for column in columns.values():
        only_marks = column.filled and column.readings and not column.valued
        if not whole and (only_marks or len(column.conventions) > 1):
            raise Undecided
    shown = {min(column.conventions) for column in columns.values() if len(column.conventions) == 1}
    readings = {name: _decide(column, shown, wishes) for name, column in columns.items()}
    notes = [note for name, column in columns.items() if name not in wishes.types for note in column.notes]
    if wishes.point_is_usual and "," not in wishes.conventions:
        notes += [  # "28,12" might also be a list of two ids
            f'In column "{name}", {columns[name].marked} was read as one number; --text {name} undoes that.'
            for name, reading in readings.items()
            if reading.convention == "," and columns[name].marked
        ]
    return Plan(readings, notes)


def _candidates(name: str, wishes: Wishes) -> list[Reading]:
    refused = {_RIVALS[convention] for convention in wishes.conventions}
    wanted = _family(wishes.types[name]) if name in wishes.types else None
    return [one for one in READINGS if one.convention not in refused and wanted in (None, _family(one.type))]


def _family(type_name: str) -> str:
    if type_name.endswith("[]"):
        return "array"
    if type_name.startswith(_NUMBERS):
        return "number"
    return "time" if type_name.startswith(("date", "timestamp")) else type_name


def _decide(column: _Evidence, shown: set[str], wishes: Wishes) -> Reading:
    """The column's reading. Between rivals, it follows the conventions `shown` by the other columns."""
    wanted = wishes.types.get(column.name, "")
    if not column.filled:
        return EMPTY
    if not column.readings and _family(wanted) in ("number", "time"):
        # The server would take 007 for 7, and 01/02/03 by a date order of its own.
        raise CbfError(
            f'column "{column.name}" holds {wanted}, and {column.misfit} does not fit',
            "Mend that value, or change the column's type.",
        )
    if not column.readings or not (column.valued or wanted):
        return TEXT
    if len(column.conventions) < 2 or not column.marked:
        return column.readings[0]
    usual = {"."} if wishes.point_is_usual and "," not in column.marked else set()
    settled = column.conventions & (shown | usual)
    if len(settled) != 1:
        raise _ambiguous(column)
    return next(reading for reading in column.readings if reading.convention in settled)


def _ambiguous(column: _Evidence) -> CbfError:
    if "dmy" in column.conventions:
        doubt, remedy = "the day or the month comes first", "--date-order dmy or --date-order mdy"
    else:
        doubt, remedy = "the mark sets off decimals or thousands", "--decimal '.' or --decimal ','"
    return CbfError(
        f'column "{column.name}" is ambiguous: no value shows whether {doubt} in {column.marked}',
        f"Give {remedy}, or --text {column.name} to keep it as text.",
    )
