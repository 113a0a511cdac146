"""The options that commands share, and the connection that they lead to."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pycbf.cli.output import progress

if TYPE_CHECKING:
    from pycbf.client.database import Database

Name = Annotated[str, typer.Argument(metavar="NAME", help="The recommender.")]
Dsn = Annotated[
    str | None,
    typer.Option("--dsn", metavar="DSN", help="The server. Default: PYCBF_DSN, PG* variables, the embedded one."),
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Do the heavy work on this Dask cluster.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only results and errors.")]


def json_option(help_text: str) -> Any:
    return typer.Option(parser=_parse_json, metavar="JSON", help=help_text)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"not JSON ({error}). Put it in single quotes, its strings in double.") from None


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",") if part.strip()]


def database(dsn: str | None, quiet: bool) -> "Database":
    from pycbf.client.database import connect

    db = connect(dsn, progress=progress(quiet))
    db.connection.prepare_threshold = None  # a command is too short to gain, and older poolers lose them
    return db
