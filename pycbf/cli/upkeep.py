"""Commands for a recommender in service: sync, status and forget."""

import dataclasses
import json
import signal
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pycbf.cli.options import Dsn, Json, Name, Quiet, database
from pycbf.cli.output import print_json, print_report, printable

if TYPE_CHECKING:
    from pycbf.jobs.sync import SyncReport

UNHEALTHY = 4

AnyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The recommender. Default: every one.")]


def sync(
    name: AnyName = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing until SIGTERM or Ctrl-C.")] = False,
    interval: Annotated[
        float, typer.Option(min=0.05, max=3600, metavar="SECONDS", help="With --watch, the time between polls.")
    ] = 0.5,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Take in new, edited and deleted items, without a fit.

    \b
    Examples:
      pycbf sync films
      pycbf sync --watch
    """
    if watch:
        # An interrupt, unlike a flag, also ends a wait for a lock or for an embedding.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), database(dsn, quiet) as db:
            db.watch(name, interval=interval, on_sync=lambda report: _log(report, as_json))
        return
    with database(dsn, quiet) as db:
        reports = [db.recommender(name).sync()] if name else db.sync()
        if as_json:
            print_json(reports[0] if name else reports)
        else:
            for report in reports:
                print_report(report, as_json=False)


def _log(report: "SyncReport", as_json: bool) -> None:
    figures = dataclasses.asdict(report)
    counts = ", ".join(f"{count} {kind}" for kind, count in figures.items() if isinstance(count, int) and count)
    print(json.dumps(figures) if as_json else f"{report.name}: {counts} in {report.seconds:.2f} s", flush=True)


def status(
    name: AnyName = None,
    check: Annotated[bool, typer.Option("--check", help=f"Exit with {UNHEALTHY} on an error or a warning.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Show how recommenders are doing, with a remedy for each problem.

    \b
    Examples:
      pycbf status
      pycbf status films --check --json
    """
    with database(dsn, quiet) as db:
        rows = [db.recommender(name).status()] if name else db.status()
        if as_json:
            print_json(rows[0] if name else rows)
        elif rows:
            print("\n\n".join(map(_described, rows)))
        if not rows:
            db.progress.note("There is no recommender that this role may use.")
    # A monitor that has the wrong database or role must not see green.
    if check and not (rows and all(row["healthy"] for row in rows)):
        raise typer.Exit(UNHEALTHY)


def _described(row: dict[str, Any]) -> str:
    from rich.filesize import decimal

    lines = [f"{row['name']}: {'healthy' if row['healthy'] else 'needs attention'}"]
    for column, value in row.items():
        if column == "bytes":
            lines.append(f"  size: {decimal(value)}")
        elif value is not None and column not in ("name", "healthy", "problems"):
            shown = value.isoformat(" ", "seconds") if isinstance(value, datetime) else value
            lines.append(f"  {column.replace('_', ' ')}: {shown}")
    for problem in row["problems"]:
        lines += [f"  {problem['severity'].upper()}: {problem['problem']}", f"    {problem['remedy']}"]
    return printable("\n".join(lines))


def forget(
    name: Name,
    user: Annotated[str, typer.Argument(metavar="USER", help="The user's key.")],
    dsn: Dsn = None,
    quiet: Quiet = False,
) -> None:
    """Erase all that a recommender stores about a user.

    Delete the user's interactions first, or the next fit or refresh reads them again.

    \b
    Example:
      pycbf forget films 42
    """
    with database(dsn, quiet) as db:
        db.recommender(name).forget(user)
