"""Tags and categories: each value is one term, whatever its case or width."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from pycbf.features.bags import Bag
from pycbf.features.columns import is_missing
from pycbf.features.markup import changed_where
from pycbf.workers import mapped

MAX_TAG = 200  # characters; a longer tag ends in its digest, so that an index can hold it
_CHUNK_ITEMS = 50_000


def tag_bag(values: Sequence[Any], separator: str | None) -> Bag:
    """Without a separator, a text is one tag."""
    starts = range(0, len(values) or 1, _CHUNK_ITEMS)
    chunks = (values[start : start + _CHUNK_ITEMS] for start in starts)
    return Bag.stacked(mapped(lambda chunk: _count(chunk, separator), chunks))


def _count(values: Sequence[Any], separator: str | None) -> Bag:
    tags = [_split(value, separator) if isinstance(value, str) else _tags(value) for value in values]
    labels = pl.Series([tag for some in tags for tag in some], dtype=pl.String).str.strip_chars()
    terms = labels.str.normalize("NFKC").str.to_lowercase()
    found = pl.DataFrame(
        {
            "row": np.repeat(np.arange(len(tags)), [len(some) for some in tags]),
            "term": changed_where(terms, terms.str.len_chars() > MAX_TAG, _shortened),
            "label": labels.str.head(MAX_TAG),
        }
    )
    bag = Bag.of(found.filter(pl.col("term") != ""), len(values))
    return replace(bag, counts=bag.counts.sign())


def _split(text: str, separator: str | None) -> list[str]:
    if not separator:
        return [text]
    if text.startswith("["):
        with suppress(ValueError, RecursionError):  # "[rec]|Horror" is delimited text
            return _tags(json.loads(text))
    return text.split(separator)


def _tags(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple | np.ndarray):
        return [tag for element in value for tag in _tags(element)]
    if isinstance(value, dict):
        return [f"{key}: {tag}" for key, element in value.items() for tag in _tags(element)]
    if is_missing(value):
        return []
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, float | Decimal):  # 5, 5.0 and 5.00 are one value
        return [format(Decimal(str(value)).normalize(), "f")]
    return [str(value)]


def _shortened(terms: pl.Series) -> pl.Series:
    return pl.Series([term[: MAX_TAG - 32] + hashlib.sha256(term.encode()).hexdigest()[:32] for term in terms])
