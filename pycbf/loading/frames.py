"""Data that already has types: pandas and Polars frames, and Parquet files."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from pycbf.errors import CbfError
from pycbf.loading.batches import Batch
from pycbf.loading.readings import array_literals

BATCH_ROWS = 20_000

_TYPES: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.UInt64: "numeric",
    pl.Int128: "numeric",
    pl.Decimal: "numeric",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.String: "text",
    pl.Categorical: "text",
    pl.Enum: "text",
    pl.Null: "text",
    pl.Date: "date",
    pl.Datetime: "timestamp with time zone",
    pl.Time: "time",
    pl.Duration: "interval",
    pl.Binary: "bytea",
}


def column_type(name: str, dtype: pl.DataType) -> str:
    """The PostgreSQL type for a Polars type."""
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        return column_type(name, pl.Series(dtype=dtype.inner).dtype) + "[]"
    if dtype.is_nested():
        return "jsonb"
    if dtype.base_type() in _TYPES:
        return _TYPES[dtype.base_type()]
    if dtype.is_integer():
        return "bigint"
    raise CbfError(f'column "{name}" has the type {dtype}, which no table holds', "Convert it to text, or drop it.")


def typed_batches(frames: Iterable[pl.DataFrame]) -> Iterator[Batch]:
    """The frames, spelled as PostgreSQL reads them."""
    start = 1
    for frame in frames:
        positions = pl.int_range(start, start + frame.height, eager=True)
        yield Batch(pl.DataFrame({values.name: _spelled(values) for values in frame}), positions, "row")
        start += frame.height


def as_polars(frame: Any) -> tuple[pl.DataFrame, dict[str, str]]:
    """Any frame as a Polars one, and the type of each column."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        columns = [(values.name, *_from_polars(values)) for values in frame]
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        # A named index is data, usually the key.
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame
        columns = [(str(name), *_from_pandas(str(name), values)) for name, values in frame.items()]
    else:
        raise CbfError(f"a {type(frame).__name__} is not a data frame", "Give a pandas or Polars DataFrame.")
    types = {name: type_name for name, _, type_name in columns}
    if len(types) < len(columns):
        raise CbfError("two columns of the frame share a name", "Give each column a name of its own.")
    return pl.DataFrame({name: values for name, values, _ in columns}), types


def _from_polars(values: pl.Series) -> tuple[pl.Series, str]:
    if values.dtype == pl.Object:
        return _from_objects(values.name, values.to_list())
    return values, column_type(values.name, values.dtype)


def _from_pandas(name: str, values: Any) -> tuple[pl.Series, str]:
    """Column by column, because Polars' own conversion needs PyArrow, and gives all dicts the same keys."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return _from_polars(pl.Series(name, values.to_numpy()))
    if values.dtype.kind == "M":  # without a zone, or converted to UTC
        times = pl.Series(name, values.to_numpy("datetime64[us]"))
        return _from_polars(times.dt.replace_time_zone("UTC") if values.dt.tz else times)
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return _from_objects(name, [None if missing else value for value, missing in pairs])


def _from_objects(name: str, objects: Sequence[Any]) -> tuple[pl.Series, str]:
    objects = [
        _plain(value) if isinstance(value, np.ndarray | np.generic | tuple | set) else value for value in objects
    ]
    kinds = {type(value) for value in objects if value is not None}
    if kinds == {UUID}:
        return pl.Series(name, [value and str(value) for value in objects]), "uuid"
    if not any(issubclass(kind, list | Mapping) for kind in kinds):
        values = pl.Series(name, objects, strict=False) if len(kinds) < 2 or kinds == {int, float} else None
        if values is None or values.dtype == pl.Object:  # mixed, as ids 12 and "A7" are
            values = pl.Series(name, [None if value is None else str(value) for value in objects])
        return _from_polars(values)
    if kinds == {list}:
        elements, element_type = _from_objects(name, [one for value in objects for one in value or []])
        if element_type != "jsonb" and not element_type.endswith("[]"):
            flat = iter(elements.to_list())
            lists = [value and [next(flat) for _ in value] for value in objects]
            return pl.Series(name, lists, pl.List(elements.dtype)), element_type + "[]"
    return _json(objects), "jsonb"


def _spelled(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    dtype = values.dtype
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return array_literals(values.list.eval(_spelling(pl.element(), dtype.inner)))
    if dtype.is_nested():
        return _json(values.to_list())
    return values.to_frame("value").select(_spelling(pl.col("value"), dtype)).to_series()


def _spelling(value: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype.is_float():
        return value.fill_nan(None)  # NaN is how pandas says "missing"
    if dtype == pl.Binary:
        return r"\x" + value.bin.encode("hex")
    if dtype == pl.Duration:
        return value.dt.total_microseconds().cast(pl.String) + " microseconds"
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return value.dt.convert_time_zone("UTC").dt.to_string()
    if dtype.is_temporal():
        return value.dt.to_string()
    return value if dtype.is_integer() else value.cast(pl.String)


def _json(objects: Sequence[Any]) -> pl.Series:
    texts = [None if value is None else json.dumps(_plain(value), ensure_ascii=False) for value in objects]
    return pl.Series(texts, dtype=pl.String)


def _plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(one) for one in value]
    if isinstance(value, float | Decimal):
        return float(value) if np.isfinite(float(value)) else None
    if isinstance(value, date | time):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int) else str(value)
