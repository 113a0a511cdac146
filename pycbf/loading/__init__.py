"""Files and data frames into tables. The types here import nothing heavy."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["create", "append", "replace"]
DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class Column:
    name: str
    type: str


@dataclass(frozen=True)
class Loaded:
    """What one load wrote. `table` is spelled as SQL needs it."""

    table: str
    rows: int
    columns: tuple[Column, ...]
