"""The `pycbf` command.

To add a command, write a function in a module here and list it in COMMANDS. Import anything heavy inside
the function, so that `--help` stays quick.
"""

import sys
from collections.abc import Callable

import typer

from pycbf.cli import demo, export, load, quality, recommend, recommenders, server, upkeep
from pycbf.errors import CbfError

COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    server.install,
    server.upgrade,
    load.load,
    recommenders.create,
    recommenders.fit,
    upkeep.sync,
    recommenders.refresh,
    upkeep.status,
    upkeep.forget,
    recommend.recommend,
    export.export,
    quality.evaluate,
    quality.tune,
    server.psql,
    server.stop,
]
FAILED, UNREACHABLE = 1, 3  # Typer gives 2 for wrong usage and 130 for Ctrl-C

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help"], "max_content_width": 110},
)
for command in COMMANDS:
    app.command(context_settings={"ignore_unknown_options": command is server.psql})(command)


def show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pycbf {version('pg-cbf')}")
        raise typer.Exit


@app.callback()
def pycbf(
    version: bool = typer.Option(False, "--version", callback=show_version, help="Show the version and exit."),
) -> None:
    """A recommender that lives in PostgreSQL.

    \b
    Examples:
      pycbf demo
      pycbf load movies.csv --table movies
      pycbf load ratings.csv --table ratings
      pycbf create films --items movies --interactions ratings
      pycbf fit films
      pycbf recommend films 42

    Commands use the server in --dsn, else PYCBF_DSN, else libpq's PG* variables, else an embedded one.
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="pycbf")
    except CbfError as error:
        from pycbf.cli.output import say
        from pycbf.client.servers import UnreachableError

        say(f"ERROR: {error}")
        sys.exit(UNREACHABLE if isinstance(error, UnreachableError) else FAILED)
