"""The ways to read a column of text as a type, and to respell its values for PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

# These mean NULL among numbers, dates and booleans. Among words they stay: NA is also Namibia.
MISSING = [
    *("na", "n/a", "nan", "nat", "null", "none", r"\n", "-", "0000-00-00", "0000-00-00 00:00:00"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
]

NESTED = "\0"  # starts a cell that holds a JSON array or object; no other cell has a NUL

_PLAIN_FORMS = dict(zip("０１２３４５６７８９．，－−／：\xa0\u202f", "0123456789.,--/:  ", strict=True))


@dataclass(frozen=True)
class Reading:
    """Values that match `pattern` are of `type`. Rival readings differ in `convention`."""

    type: str
    pattern: str
    respell: Callable[[pl.Series], pl.Series] | None = None
    convention: str | None = None
    clean: str | None = None  # the values that `respell` would leave as they are, if they are common

    @property
    def verbatim(self) -> str | None:
        """A pattern for values that can go to the server as they stand."""
        return self.clean or (None if self.respell else self.pattern)

    def fits(self, values: pl.Series) -> pl.Series:
        return values.str.contains(f"^(?:{self.pattern})$")

    def read(self, values: pl.Series) -> pl.Series | None:
        """The values as PostgreSQL reads them, or None if one does not fit."""
        if self is TEXT:
            # macOS saves an accent apart from its letter, and ="007" is how exports keep zeros from Excel.
            return values.str.normalize("NFC").str.replace('^="([^"]*)"$', "${1}")
        if not self.fits(values).all():
            values = tidy(values)
            if self is EMPTY or not self.fits(values).all():
                return None
        return self.respell(values) if self.respell else values


def tidy(values: pl.Series) -> pl.Series:
    """Full-width digits as plain ones, and the marks of a missing value as NULL."""
    values = values.str.replace_many(_PLAIN_FORMS)
    return values.set(values.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def array_literals(lists: pl.Series) -> pl.Series:
    """Lists of plain values as `{"a","b",NULL}`."""
    escaped = pl.element().cast(pl.String).str.replace_many({"\\": "\\\\", '"': '\\"'})
    return "{" + lists.list.eval(('"' + escaped + '"').fill_null("NULL")).list.join(",") + "}"


def _replacing(*rules: tuple[str, str]) -> Callable[[pl.Series], pl.Series]:
    def respell(values: pl.Series) -> pl.Series:
        for pattern, replacement in rules:
            values = values.str.replace_all(pattern, replacement)
        return values

    return respell


# No leading zeros, no plus before a telephone number and no more digits than the type holds: those are ids.
_SIGNED = r"\+[1-9][0-9]{0,5}"
_INTEGER = "-?(?:0|[1-9][0-9]{0,17}|[1-8][0-9]{18})|" + _SIGNED


# R writes the id 100000 as 1e+05. From E+10 up, it may be an id that a spreadsheet has rounded.
_WHOLE_POWERS = "|".join(rf"[0-9](?:\.[0-9]{{0,{power}}}0*)?[eE]\+0?{power}" for power in range(10))


def _whole_numbers(values: pl.Series) -> pl.Series:
    values = values.str.replace("[.,]0+$", "")
    return values.cast(pl.Int64, strict=False).fill_null(values.cast(pl.Float64).cast(pl.Int64))


def _numbers(mark: str, thousands: str) -> tuple[Reading, Reading]:
    plain = "(?:0|[1-9][0-9]{0,14})"
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}}){{1,4}}"
    whole = f"(?:{plain}|{grouped})"
    power = "[0-9]{1,3}"  # after a whole number it needs a sign, as 12E3 is a code
    fraction = f"{whole}?[{mark}][0-9]+|{plain}(?:[{mark}][0-9]+[eE][-+]?|[eE][-+]){power}|(?i:inf|infinity)"
    respell = _replacing((f"[{thousands}]", ""), (",", "."))
    clean = rf"-?{plain}(?:\.[0-9]+)?" if mark == "." else None
    return (
        Reading("bigint", f"{_INTEGER}|-?{grouped}", respell, mark),
        Reading("double precision", rf"-?{whole}|{_SIGNED}|[-+]?(?:{fraction})", respell, mark, clean),
    )


_DAY, _MONTH, _YEAR = "(0?[1-9]|[12][0-9]|3[01])", "(0?[1-9]|1[0-2])", "([0-9]{4})"
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_TIME = (
    r"(?:(?:T|,? +)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?(?: ?[AaPp][Mm])?"
    r"(?: ?(?:Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?))?)?"
)


def _dates(pattern: str, iso: str | None = None, convention: str | None = None) -> tuple[Reading, Reading]:
    respell = _replacing((rf"^{pattern}(T|\b|$)", iso + "${4}")) if iso else None
    return (
        Reading("date", pattern, respell, convention),
        Reading("timestamp with time zone", pattern + _TIME, respell, convention),
    )


def _json_array(type_name: str, element: str) -> Reading:
    def respell(values: pl.Series) -> pl.Series:
        return array_literals(values.str.strip_prefix(NESTED).str.json_decode(pl.List(pl.String)))

    element = f"(?:{element}|null)"
    brackets = _replacing((r"\[", "{"), (r"\]", "}"))
    pattern = rf"\x00\[(?:{element}(?:, {element})*)?\]"
    return Reading(type_name, pattern, respell if type_name == "text[]" else brackets)


EMPTY = Reading("text", "")
TEXT = Reading("text", "(?s:.*)", clean=r"[^\s\\](?:[^\t\n\\]*[^\s\\])?")

# A column gets the first reading that all its values fit.
READINGS = (
    Reading("bigint", _INTEGER),
    Reading("bigint", f"(?:{_INTEGER})(?:[.,]00?)?|-?(?:{_WHOLE_POWERS})", _whole_numbers),
    *_numbers(".", ",' "),
    *_numbers(",", ".' "),
    Reading("boolean", "(?i:true|false)"),
    *_dates(f"{_YEAR}-{_MONTH}-{_DAY}"),
    *_dates(f"{_YEAR}[-/.年]{_MONTH}[-/.月]{_DAY}日?", "${1}-${2}-${3}"),
    *_dates(f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}", "${3}-${2}-${1}", "dmy"),
    *_dates(f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}", "${3}-${1}-${2}", "mdy"),
    *_dates(f"(?:{_DAY}[- ]{_MONTH_NAME}[- ]|{_MONTH_NAME} {_DAY},? ){_YEAR}"),
    _json_array("text[]", r'"(?:[^"\\]|\\.)*"'),
    _json_array("bigint[]", _INTEGER),
    _json_array("double precision[]", "[-+0-9.e]+"),
    Reading("jsonb", r"\x00.*"),
)
