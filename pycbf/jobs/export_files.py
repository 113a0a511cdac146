"""Writing an export to a CSV or Parquet file."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from pycbf.errors import CbfError

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def write_file(frames: Iterator[pl.DataFrame], path: Path, replace: bool) -> int:
    """The file appears whole or not at all."""
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())
    if write is None:
        raise CbfError(f"cannot tell the format of {path}", "End its name with .csv or .parquet.")
    if path.exists() and not replace:
        raise CbfError(f"{path} already exists", "Give --replace to overwrite it.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pycbf-") as folder:
            draft = Path(folder) / path.name
            with draft.open("wb") as file:
                rows = write(frames, file)
            draft.replace(path)
    except OSError as error:
        raise CbfError(f"could not write {path}: {error.strerror}", "Check its folder and the free space.") from None
    return rows


def _write_csv(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, in the header too."""
    rows = 0
    for number, frame in enumerate(frames):
        safe = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
        safe.columns = pl.Series(frame.columns).str.replace(_FORMULA, "'$1").to_list()
        safe.write_csv(file, include_header=number == 0, quote_style="non_numeric")
        rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    """By way of one file for each frame, so that memory does not grow with the export."""
    parts, rows = [], 0
    for number, frame in enumerate(frames):
        parts.append(Path(file.name).with_name(f"{number}.part"))
        frame.write_parquet(parts[-1])
        rows += len(frame)
    pl.scan_parquet(parts, glob=False).sink_parquet(file)
    return rows
