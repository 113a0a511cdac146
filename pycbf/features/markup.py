"""Plain text from whatever a column holds."""

import html
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from pycbf.features.columns import is_missing

CHUNK_CHARACTERS = 6_000_000

# A pass each: as one alternation, unclosed openings would take quadratic time.
_MARKUP = (
    r"(?s)<!--.*?-->",
    r"(?is)<script\b.*?</script\s*>",
    r"(?is)<style\b.*?</style\s*>",
    r"<[/!?]?[a-zA-Z][a-zA-Z0-9:-]*(?:[\s/][^<>]*)?>",
)
_ENTITY = r"&(?:[a-zA-Z][a-zA-Z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"


def as_text(value: Any) -> str:
    """Arrays and JSON objects give their values, a line each."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | np.ndarray):
        return "\n".join(map(as_text, value))
    return "" if is_missing(value) else str(value)


def text_chunks(values: Sequence[Any]) -> Iterator[pl.Series]:
    """The values as text, a bounded amount at a time, and at least one chunk."""
    chunk: list[str] = []
    size = 0
    for text in map(as_text, values):
        if size > CHUNK_CHARACTERS:
            yield pl.Series(chunk, dtype=pl.String)
            chunk, size = [], 0
        chunk.append(text)
        size += len(text)
    yield pl.Series(chunk, dtype=pl.String)


def without_markup(texts: pl.Series) -> pl.Series:
    texts = changed_where(texts, texts.str.contains("<", literal=True), _without_tags)
    return changed_where(texts, texts.str.contains(_ENTITY), _unescaped)


def changed_where(texts: pl.Series, mask: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Spend a costly change on only the texts that need it."""
    return texts.clone().scatter(mask.arg_true(), change(texts.filter(mask))) if mask.any() else texts


def _without_tags(texts: pl.Series) -> pl.Series:
    for pattern in _MARKUP:
        texts = texts.str.replace_all(pattern, " ")
    return texts


def _unescaped(texts: pl.Series) -> pl.Series:
    # html.unescape raises on a number with thousands of digits.
    return pl.Series([html.unescape(text) for text in texts.str.replace_all(r"&#[0-9]{8,}", " ")])
