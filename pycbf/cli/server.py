"""Commands about the server: install, upgrade, psql and stop."""

import os
import shutil
from typing import Annotated

import typer

from pycbf.cli.options import Dsn, Quiet, database
from pycbf.cli.output import progress


def install(
    extension: Annotated[
        bool, typer.Option("--extension", help="Copy the files for CREATE EXTENSION onto this machine.")
    ] = False,
    pg_config: Annotated[
        str, typer.Option(metavar="PATH", help="With --extension: the server's pg_config.")
    ] = "pg_config",
    sql: Annotated[bool, typer.Option("--sql", help="Print the script, and install nothing.")] = False,
    dsn: Dsn = None,
    quiet: Quiet = False,
) -> None:
    """Install cbf in a database that has pgvector available.

    Needs neither a superuser nor the server's files. The embedded server has cbf already.

    \b
    Examples:
      pycbf install --dsn postgresql://me@localhost/shop
      pycbf install --sql > cbf.sql
      pycbf install --extension --pg-config /usr/lib/postgresql/18/bin/pg_config
    """
    if extension and (sql or dsn):
        raise typer.BadParameter("it only copies files, so it takes no --sql or --dsn.", param_hint="--extension")
    if pg_config != "pg_config" and not extension:
        raise typer.BadParameter("it goes with --extension.", param_hint="--pg-config")

    from pycbf.store.install import install_extension, script

    if sql:
        print(script())
    elif extension:
        print(*install_extension(pg_config), sep="\n")
        progress(quiet).note("Now run this in your database: CREATE EXTENSION cbf CASCADE;")
    else:
        with database(dsn, quiet) as db:
            db.install()
            db.progress.note(f'cbf is ready in the database "{db.connection.info.dbname}".')


def upgrade(dsn: Dsn = None, quiet: Quiet = False) -> None:
    """Bring cbf and your recommenders to the version of this pycbf, keeping their models.

    For an extension, first copy its new files to the server with `pycbf install --extension`.

    \b
    Example:
      pycbf upgrade --dsn postgresql://me@localhost/shop
    """
    from pycbf.store.scripts import version

    with database(dsn, quiet) as db:
        db.upgrade()
        db.progress.note(f'cbf is at version {version()} in the database "{db.connection.info.dbname}".')


def psql(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[PSQL ARGUMENTS]...", help="For psql.")] = None,
    dsn: Dsn = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Do not say which server is used.")] = False,
) -> None:
    """Open psql on the server.

    \b
    Examples:
      pycbf psql
      pycbf psql -c 'SELECT * FROM films.recommend(42, 10)'
    """
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    from pycbf.client.servers import choose_server, open_connection
    from pycbf.embedded.programs import programs
    from pycbf.embedded.server import chosen_version

    dsn, is_embedded = choose_server(dsn, progress(quiet))
    open_connection(dsn).close()  # for the same error and exit code as every other command
    # The machine's own psql may be older than the embedded server.
    program = None if is_embedded else shutil.which("psql")
    program = program or str(programs(chosen_version(), progress(quiet)) / "bin/psql")

    parts, environment = conninfo_to_dict(dsn), dict(os.environ)
    if password := parts.pop("password", None):
        environment["PGPASSWORD"] = str(password)  # any user can read a command line
    os.execve(program, [program, "--dbname", make_conninfo("", **parts), *(arguments or [])], environment)


def stop(quiet: Quiet = False) -> None:
    """Stop the embedded server. Its data stays, and the next command starts it again.

    \b
    Example:
      pycbf stop
    """
    from pycbf.embedded import server

    notes = [f"Stopped the embedded server. Its data stays in {cluster.folder}." for cluster in server.stop()]
    progress(quiet).note("\n".join(notes) or "The embedded server is not running.")
