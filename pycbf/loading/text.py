"""Reading a text file, plain or gzipped, in blocks of whole lines."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pycbf.errors import CbfError
from pycbf.loading.batches import BATCH_CHARACTERS

LONGEST_LINE = 64_000_000

_ENCODING_HINT = "Give its encoding, such as --encoding cp1252 (Western Windows) or cp932 (Japanese Windows)."


class Block(NamedTuple):
    text: str
    first_line: int
    lines: int


def read_blocks(path: Path, encoding: str | None) -> Iterator[Block]:
    """Yield the file's text, with every line ended by a line feed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as start:
        encoding = encoding or json.detect_encoding(start.read(4))  # UTF-8, unless it starts as UTF-16 or 32
    line = 1
    try:
        # Escaping the bad bytes, instead of failing on them, keeps their position.
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            while block := file.read(BATCH_CHARACTERS):
                rest = file.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise CbfError(
                        f"{path.name} has a line of more than {LONGEST_LINE:,} characters",
                        "Save it with one row on each line.",
                    )
                block += rest
                block.encode()  # fails at the first escaped byte
                block = block.removeprefix("\ufeff").replace("\0", "")
                block += "" if block.endswith("\n") else "\n"
                lines = block.count("\n")
                yield Block(block, line, lines)
                line += lines
    except UnicodeEncodeError as error:
        line += error.object.count("\n", 0, error.start)
        raise CbfError(f"line {line} of {path.name} is not {encoding} text", _ENCODING_HINT) from None
    except UnicodeError as error:
        raise CbfError(f"{path.name} is not {encoding} text", _ENCODING_HINT) from error
    except LookupError as error:
        raise CbfError(f"unknown encoding {encoding!r}", _ENCODING_HINT) from error
