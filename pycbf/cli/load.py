"""The load command."""

from pathlib import Path
from typing import Annotated

import typer

from pycbf.cli.options import Dsn, Json, Quiet, database
from pycbf.cli.output import print_json, print_table
from pycbf.loading import DateOrder, DecimalMark


def load(
    source: Annotated[str, typer.Argument(metavar="FILE", help='A file, or the word "movielens".')],
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="After movielens: its files. Default: download.")
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The table to make.")] = None,
    key: Annotated[str | None, typer.Option(metavar="COLUMN,...", help="Its primary key.")] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="Column names, for a file without a header.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252 or cp932.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For times without an offset, such as Asia/Tokyo.")
    ] = None,
    text: Annotated[str | None, typer.Option(metavar="COLUMN,...", help="Columns to keep as text.")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="TEXT", help="What separates the cells.")] = None,
    no_quotes: Annotated[bool, typer.Option("--no-quotes", help="Take quotation marks as text.")] = False,
    header_line: Annotated[int | None, typer.Option(metavar="N", help="The line of the header.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2024.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark.")] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to an existing table.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite an existing table.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Make a table of a file.

    Reads CSV and other delimited text, gzip, JSON Lines, Parquet and xlsx. Loads every row or none.

    \b
    Examples:
      pycbf load movies.csv --table movies --key movieId
      pycbf load ratings.dat --table ratings --columns user_id,movie_id,rating,timestamp
      pycbf load movielens ./ml-100k
    """
    if append and replace:
        raise typer.BadParameter("give --append or --replace, not both.")
    mode = "append" if append else "replace" if replace else "create"
    options = {
        "key": key,
        "columns": columns,
        "encoding": encoding,
        "timezone": timezone,
        "text": text,
        "delimiter": delimiter,
        "quotes": False if no_quotes else None,
        "header_line": header_line,
        "sheet": sheet,
        "date_order": date_order,
        "decimal": decimal,
    }
    options = {name: value for name, value in options.items() if value is not None}

    if source == "movielens":
        if table or options:
            raise typer.BadParameter("movielens makes the tables movies and ratings, and takes no file options.")
        with database(dsn, quiet) as db:
            tables = db.load_movielens(folder, mode=mode)
    elif folder or not table:
        raise typer.BadParameter("give one file and its table: pycbf load FILE --table NAME")
    else:
        with database(dsn, quiet) as db:
            tables = [db.load(source, table, mode=mode, **options)]

    if as_json:
        print_json(tables)
        return
    for loaded in tables:
        print(f"Loaded {loaded.rows:,} rows into {loaded.table}.")
        print_table([{"column": c.name, "type": c.type} for c in loaded.columns], ["column", "type"])
