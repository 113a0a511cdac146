"""MovieLens, in any of its layouts, as the tables `movies` and `ratings`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

import polars as pl
import psycopg

from pycbf.errors import CbfError
from pycbf.loading import Column, Loaded, Mode
from pycbf.loading.batches import Batch, parsed
from pycbf.loading.delimited import DelimitedFile
from pycbf.loading.readings import array_literals
from pycbf.loading.tables import Table, loading
from pycbf.progress import SILENT, Progress

URL = "https://files.grouplens.org/datasets/movielens/ml-100k.zip"

_MOVIES = (
    Column("id", "integer"),
    Column("title", "text"),
    Column("genres", "text[]"),
    Column("year", "integer"),
)
_RATINGS = (
    Column("user_id", "integer"),
    Column("movie_id", "integer"),
    Column("rating", "real"),
    Column("rated_at", "timestamp with time zone"),
)
_GENRES_OF_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_FLAGS = tuple(f"flag_{index}" for index in range(len(_GENRES_OF_100K)))
_OTHER_DATA = "Give the folder as GroupLens publishes it. For other data, use pycbf load FILE --table NAME."


@dataclass(frozen=True)
class _Layout:
    files: tuple[str, ...]  # movies, ratings, and any other that marks the layout
    delimiters: tuple[str, str]
    encoding: str
    header_line: int | None = None
    movie_columns: tuple[str, ...] = ("id", "title", "genres")


_LAYOUTS = (
    _Layout(("u.item", "u.data"), ("|", "\t"), "latin-1", None, ("id", "title", "date", "video", "url", *_FLAGS)),
    _Layout(("movies.dat", "ratings.dat", "tags.dat"), ("::", "::"), "utf-8"),  # 10M
    _Layout(("movies.dat", "ratings.dat"), ("::", "::"), "latin-1"),  # 1M
    _Layout(("movies.csv", "ratings.csv"), (",", ","), "utf-8", 1),
)


def load_movielens(
    connection: psycopg.Connection[Any],
    folder: str | Path | None = None,
    *,
    mode: Mode = "create",
    progress: Progress = SILENT,
    schema: str | None = None,
) -> list[Loaded]:
    """Load a MovieLens folder, or download MovieLens 100K. Both tables are written, or neither."""
    prefix = f"{schema}." if schema else ""
    with loading(connection):  # nobody should wait for a download only to hear that a table exists
        movies, ratings = (Table(connection, prefix + name, mode) for name in ("movies", "ratings"))
    with _obtained(folder, progress) as found, loading(connection):
        movie_batches, rating_batches = map(parsed, _open(found))
        return [
            movies.write(_MOVIES, map(_movies, movie_batches), key=["id"], timezone=None, progress=progress),
            # The key's index also serves look-ups by user.
            ratings.write(
                _RATINGS,
                map(_ratings, rating_batches),
                key=["user_id", "movie_id"],
                timezone=None,
                progress=progress,
            ),
        ]


@contextmanager
def _obtained(folder: str | Path | None, progress: Progress) -> Iterator[Path]:
    if folder is not None:
        yield Path(folder)
        return
    url = os.environ.get("PYCBF_MOVIELENS_URL", URL)
    with TemporaryDirectory() as scratch:
        archive = Path(scratch, "movielens.zip")
        try:
            with progress.step("Downloading MovieLens"), urlopen(url, timeout=30) as response:
                archive.write_bytes(response.read())
            with ZipFile(archive) as zipped:
                zipped.extractall(scratch)
        except (OSError, ValueError, HTTPException, BadZipFile) as error:
            raise CbfError(
                f"could not download MovieLens: {error}",
                f"Fetch and unzip {URL}, then run pycbf load movielens FOLDER.",
            ) from error
        progress.note("MovieLens is by GroupLens Research, for non-commercial use; it may not be redistributed.")
        yield next((path for path in Path(scratch).iterdir() if path.is_dir()), Path(scratch))


def _open(folder: Path) -> tuple[DelimitedFile, DelimitedFile]:
    layout = next((one for one in _LAYOUTS if all((folder / name).is_file() for name in one.files)), None)
    if layout is None:
        raise CbfError(
            f"{folder} holds no MovieLens data",
            "Give the unzipped folder, with u.item and u.data, or movies and ratings as .dat or .csv.",
        )
    columns = (layout.movie_columns, [column.name for column in _RATINGS])
    movies, ratings = (
        DelimitedFile(
            folder / name,
            encoding=layout.encoding,
            delimiter=delimiter,
            quotes=delimiter == ",",
            columns=names,
            header_line=layout.header_line,
        )
        for name, delimiter, names in zip(layout.files, layout.delimiters, columns, strict=False)
    )
    return movies, ratings


def _movies(batch: Batch) -> Batch:
    _require(batch, "id", "[1-9][0-9]*")
    if "genres" in batch.cells.columns:
        genres = pl.col("genres").replace("(no genres listed)", None).str.split("|").fill_null([])
    else:
        flagged = zip(_FLAGS, _GENRES_OF_100K, strict=True)
        genres = pl.concat_list(pl.when(pl.col(flag) == "1").then(pl.lit(genre)) for flag, genre in flagged)
    year = pl.col("title").str.extract(r".*\(([0-9]{4})(?:[-–][0-9]*)?\)")
    cells = batch.cells.select("id", "title", genres=genres.list.drop_nulls(), year=year)
    return replace(batch, cells=cells.with_columns(genres=array_literals(cells["genres"])))


def _ratings(batch: Batch) -> Batch:
    _require(batch, "rated_at", "[0-9]{1,11}")
    return replace(batch, cells=batch.cells.with_columns(pl.from_epoch(pl.col("rated_at").cast(pl.Int64))))


def _require(batch: Batch, name: str, pattern: str) -> None:
    index = batch.cells[name].str.contains(f"^{pattern}$").index_of(False)
    if index is not None:
        raise CbfError(
            f'{batch.place(index)} has "{batch.cells[name][index]}", which is not a MovieLens {name}',
            _OTHER_DATA,
        )
