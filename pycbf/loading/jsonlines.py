"""JSON Lines, as batches of text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from pycbf.errors import CbfError
from pycbf.loading.batches import Batch, text_batch
from pycbf.loading.headers import column_names
from pycbf.loading.readings import NESTED
from pycbf.loading.text import read_blocks

_decoder = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes NaN, which is not JSON
_names = lru_cache(column_names)


@dataclass(frozen=True)
class JsonLines:
    """Each iteration reads the file from its start. A batch has the keys that occur in it."""

    path: Path
    encoding: str | None

    def __iter__(self) -> Iterator[Batch]:
        for block in read_blocks(self.path, self.encoding):
            texts = block.text.split("\n")
            records = {
                number: _record(text, number) for number, text in enumerate(texts, block.first_line) if text.strip()
            }
            names = tuple(dict.fromkeys(name for record in records.values() for name in record))
            if names:
                cells = {name: [record.get(name) for record in records.values()] for name in _names(names)}
                yield text_batch(pl.DataFrame(cells, dict.fromkeys(names, pl.String)), pl.Series(list(records)))


def _record(text: str, line: int) -> dict[str, str | None]:
    hint = "JSON Lines has one object on each line. To convert an array of objects, run jq -c '.[]'."
    try:
        record = _decoder.decode(text)
        if not isinstance(record, dict):
            raise CbfError(f"line {line} is not a JSON object", hint)
        return dict(zip(_names(tuple(record)), map(_cell, record.values()), strict=True))
    except (ValueError, RecursionError) as error:
        raise CbfError(f"line {line} is not valid JSON: {getattr(error, 'msg', error)}", hint) from error


def _cell(value: Any) -> str | None:
    if value is None:
        return None
    text = value.replace("\0", "") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.encode(errors="replace").decode()  # an export that cuts a text short can halve an emoji
    return NESTED + text if isinstance(value, list | dict) else text
