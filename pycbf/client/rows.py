"""Results, as plain rows that turn into data frames."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas
    import polars

Row = dict[str, Any]


class Rows(list[Row]):
    """A list with a dict for each row. `columns` is known even when there are no rows."""

    def __init__(self, rows: Iterable[Row], columns: Sequence[str]) -> None:
        super().__init__(rows)
        self.columns = list(columns)

    def column(self, name: str) -> list[Any]:
        """The values of one column, such as `rows.column("item_id")`."""
        return [row[name] for row in self]

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(list(self), columns=self.columns)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame({name: self.column(name) for name in self.columns})
