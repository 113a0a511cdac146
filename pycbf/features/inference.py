"""Chooses fields, where the user named none, from a sample of each column's values."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from pycbf.errors import CbfError
from pycbf.features.columns import is_missing

SAMPLE = 2000

# Names that end in these words identify an item or record its upkeep; they do not describe it.
_BOOKKEEPING = re.compile(
    r"(^|_)(ids?|uuid|guid|key|sku|isbn|asin|ean|upc|slug|hash|token|password|secret|email|ur[li]s?|link|href"
    r"|path|version|revision|stock|tsv|tsvector)$"
    r"|(^|_)(created|updated|modified|deleted|inserted|imported|synced|loaded)(_|$)"
)
_ADDRESS = re.compile(r"(\w+://|www\.|data:|/)\S+$|\S+@\S+\.\w+$|\S+\.(jpe?g|png|gif|webp|pdf|html?)$")
_PUBLISHED = re.compile(r"publish|release")
_LIST = re.compile(r"(^|_)(tags|genres|keywords|categories|labels)$")


def infer_fields(
    columns: Mapping[str, Sequence[Any]], exclude: Collection[str] = ()
) -> dict[str, str | dict[str, str]]:
    """What `parse_fields` takes. The members of JSON objects become paths, such as `attrs.color`."""
    fields = {}
    for name, values in columns.items():
        if name not in exclude:
            fields |= _fields(name, values[:: len(values) // SAMPLE + 1])
    if not fields:
        raise CbfError(
            f"none of the columns {', '.join(columns)} seems to describe an item",
            'Name the fields, such as {"title": "text"}.',
        )
    return fields


def _fields(name: str, sample: Sequence[Any]) -> dict[str, str | dict[str, str]]:
    values = [
        value for value in sample if not is_missing(value) and not (isinstance(value, str) and not value)
    ]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
    if not values or _BOOKKEEPING.search(words):
        return {}
    if all(isinstance(value, dict) for value in values):
        fields = {}
        for key in sorted({key for value in values for key in value if "." not in key}):
            members = [value[key] for value in values if key in value]
            if 20 * len(members) >= len(values):
                fields |= _fields(f"{name}.{key}", members)
        return fields
    if len(values) == len(sample) > 1 and len({str(value) for value in values}) == 1:
        return {}
    kind = (
        _text_kind(words, values) if all(isinstance(value, str) for value in values) else _kind(words, values)
    )
    return {name: kind} if kind else {}


def _kind(name: str, values: list[Any]) -> str | None:
    def all_are(kind: Any) -> bool:
        return all(isinstance(value, kind) for value in values)

    if all_are(bool):
        return None  # flags such as in_stock are for filters
    if all_are(datetime):
        return "number" if _PUBLISHED.search(name) else None
    if all_are(Real | Decimal | date):
        return "number"
    if all_are(list | tuple | np.ndarray):
        first = next((value[0] for value in values if len(value)), None)
        if isinstance(first, float | np.floating):
            return "vector" if len({len(value) for value in values} - {0}) == 1 else None
        return "tags" if isinstance(first, str | int) and not _ADDRESS.match(str(first)) else None
    return None


def _text_kind(name: str, values: list[str]) -> str | dict[str, str] | None:
    def share(pattern: str | re.Pattern[str]) -> float:
        return sum(bool(re.match(pattern, value[:1000])) for value in values) / len(values)

    if share(_ADDRESS) > 0.5:
        return None
    if share(r"\[-?\d[-+.,e\d ]*(\]|$)") == 1 and share(r".*\.") > 0.5:
        return "vector"
    if share(r'\[("[^"]{0,60}"|\])') == 1 or share(r"[^|]{0,60}[^|\s]\|[^|\s]") > 0.2:
        return "tags"
    if _LIST.search(name):
        return {"kind": "tags", "separator": max("|,;", key="".join(values).count)}
    if 2 * len(set(values)) <= len(values) and share(r"(?s).{60}") < 0.1:
        return "category"
    is_code = share(r"[A-Za-z_:.-]*[0-9][0-9A-Za-z_:.-]*$") > 0.9
    return None if is_code else "text"
