"""One field's values for a run of items, and the error that names a bad one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pycbf.errors import CbfError

T = TypeVar("T")


class ItemError(CbfError):
    """One item's value cannot be encoded; the other items can."""

    def __init__(self, message: str, hint: str, key: Any = None) -> None:
        super().__init__(message, hint)
        self.key = key


@dataclass(frozen=True)
class Column:
    name: str
    values: Sequence[Any]
    keys: Sequence[Any]

    def fault(self, row: int, problem: str, hint: str) -> ItemError:
        key = self.keys[row]
        return ItemError(f'field "{self.name}" of item {key} {problem}', hint, key)

    def each(self, convert: Callable[[Any], T], hint: str) -> Iterator[T]:
        """Convert every value; one that `convert` refuses is reported with its item."""
        for row, value in enumerate(self.values):
            try:
                yield convert(value)
            except (ValueError, TypeError, OverflowError, OSError) as error:
                raise self.fault(row, f"cannot be read: {error}", hint) from None


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)
