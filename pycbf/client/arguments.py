"""Turns Python values into the arguments of a recommender's SQL functions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsInt, TypedDict
from uuid import UUID

Id = SupportsInt | str | UUID
Ids = Iterable[Id]


class Rules(TypedDict, total=False):
    """The arguments that `recommend`, `similar_items` and `recommend_for` share with their SQL twins."""

    filter: Mapping[str, Any] | None
    among: Ids | None
    exclude: Ids | None
    boost: Sequence[Mapping[str, Any]] | None
    diversity: float | None
    max_per: Mapping[str, int] | None
    skip: int | None
    include_seen: bool | None
    strategy: str | None
    exact: bool | None
    tenant: Id | None


def as_text(value: Any) -> str | None:
    """A value as untyped text, which the server reads as whatever type the function declares."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas turns whole numbers into floats beside a missing one
    return None if value is None else str(value)


def as_array(values: Any) -> list[str | None]:
    """A list, set, array or series; a single value stands for a list of one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return [as_text(value) for value in values]


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    """What JSON can hold of NumPy's values, series, sets, dates and the like."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else str(value)


ENCODERS = {
    **dict.fromkeys(("among", "exclude", "liked", "disliked", "features"), as_array),
    **dict.fromkeys(("filter", "boost", "max_per", "fields", "options"), as_json),
}


def encode(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments to send. None leaves one to its default."""
    return {name: ENCODERS.get(name, as_text)(value) for name, value in arguments.items() if value is not None}
