"""Numbers and dates as overlapping bins, so that near values share features."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from types import NoneType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.features.bags import Bag
from pycbf.features.columns import Column
from pycbf.features.fields import Number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REACH = 1.5  # a value touches the bins this near, in bins
_HINT = "Give a number, a date or NULL, or make the field a category."


def learn_bins(field: Number, column: Column) -> dict[str, Any]:
    """The bins' centres, which span all but the outermost 1% of the values at each end."""
    numbers = _numbers(column)
    known = np.flatnonzero(np.isfinite(numbers))
    if not len(known):
        return {"centres": [], "dates": False}
    dates = isinstance(_parsed(column.values[known[0]]), date)
    numbers = numbers[known]
    low, high = np.quantile(numbers, [0.01, 0.99], method="nearest")
    if low < high:
        numbers = numbers.clip(low, high)
    scale = "linear" if dates and field.scale == "auto" else field.scale
    return {"centres": np.unique(_centres(numbers, scale, field.bins)).tolist(), "dates": dates}


def number_bag(column: Column, centres: list[float], dates: bool) -> Bag:
    numbers = _numbers(column)
    rows = np.flatnonzero(np.isfinite(numbers) & bool(centres)).astype(np.int32)
    places = np.interp(numbers[rows], centres, np.arange(len(centres))) if centres else np.empty(0)
    bins = np.rint(places).astype(np.int32)[:, None] + np.array([-1, 0, 1], np.int32)
    shares = (1 - np.abs(bins - places[:, None]) / _REACH).astype(np.float32)
    held = (bins >= 0) & (bins < len(centres)) & (shares > 0)
    pairs = (np.repeat(rows, held.sum(axis=1)), bins[held])
    counts = csr_array((shares[held], pairs), shape=(len(numbers), len(centres)))
    terms = pl.Series("term", [f"bin {number:03}" for number in range(len(centres))], pl.String)
    labels = pl.Series("label", _labels(centres, dates), pl.String)
    return Bag(counts, terms, pl.DataFrame([terms, labels]).with_columns(uses=pl.lit(1, pl.Int64)))


def _centres(numbers: NDArray[np.float64], scale: str, bins: int) -> NDArray[np.float64]:
    if scale == "quantile":
        return np.quantile(numbers, np.linspace(0, 1, bins))
    if scale == "linear" or np.ptp(numbers) == 0:
        return np.linspace(numbers.min(), numbers.max(), bins)
    # The inverse hyperbolic sine is a logarithm that also takes zero and negative values.
    unit = np.abs(numbers[numbers != 0]).min()
    logs = np.arcsinh(numbers / unit)
    if scale == "auto" and not (np.ptp(logs) > math.log(10) and _skew(logs) <= _skew(numbers) + 1e-9):
        return _centres(numbers, "quantile" if _skew(numbers) > 1 else "linear", bins)
    centres: NDArray[np.float64] = np.sinh(np.linspace(logs.min(), logs.max(), bins)) * unit
    return centres


def _skew(numbers: NDArray[np.float64]) -> float:
    centred = (numbers - numbers.mean()) / np.ptp(numbers)
    return float(abs(np.mean(centred**3)) / np.mean(centred**2) ** 1.5)


def _labels(centres: list[float], dates: bool) -> list[str]:
    """Each centre, with just the precision that tells it from its neighbours."""
    steps = np.gradient(centres) if len(centres) > 1 else [1.0] * len(centres)
    labels = []
    for centre, step in zip(centres, steps, strict=True):
        if dates:
            moment = (_EPOCH + timedelta(seconds=centre)).isoformat(" ")
            labels.append(f"about {moment[: 10 if step >= 86_400 else 19]}")
        else:
            labels.append(f"about {round(centre, -math.floor(math.log10(step / 2))) + 0:.15g}")
    return labels


def _numbers(column: Column) -> NDArray[np.float64]:
    if set(map(type, column.values)) <= {int, float, NoneType}:
        with suppress(OverflowError):
            return np.array(column.values, np.float64)
    return np.fromiter(column.each(_number, _HINT), np.float64, len(column.values))


def _parsed(value: Any) -> Any:
    """JSON holds dates, and often numbers, as text."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value.strip() or "nan")
    with suppress(ValueError):
        return datetime.fromisoformat(value.strip())
    raise ValueError(f"{value[:50]!r} is neither a number nor an ISO date")


def _number(value: Any) -> float:
    value = _parsed(value)
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH).total_seconds()
    if isinstance(value, date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return math.nan if value is None else float(value)
