"""The export command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pycbf.cli import rules
from pycbf.cli.options import Dsn, Json, Name, Quiet, Scheduler, comma_list, database
from pycbf.cli.output import print_report


def export(
    name: Name,
    into: Annotated[str | None, typer.Option(metavar="TABLE", help="The table to make.")] = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")] = None,
    users: Annotated[
        str | None, typer.Option(metavar="QUERY", help="A query for the users' ids. Default: all with a history.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier export.")] = False,
    k: rules.K = 10,
    columns: Annotated[str | None, rules.list_option("COLUMN", "Columns of the items to add.")] = None,
    filter: rules.Filter = None,
    among: rules.Among = None,
    exclude: rules.Exclude = None,
    boost: rules.Boost = None,
    diversity: rules.Diversity = None,
    max_per: rules.MaxPer = None,
    skip: rules.Skip = None,
    include_seen: rules.IncludeSeen = False,
    strategy: rules.Strategy = None,
    exact: rules.Exact = False,
    tenant: rules.Tenant = None,
    connections: Annotated[
        int, typer.Option(min=1, max=64, metavar="N", help="How many connections read at a time.")
    ] = 4,
    scheduler: Scheduler = None,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write many users' recommendations to a table or a file.

    \b
    Examples:
      pycbf export films --into mail_queue --replace
      pycbf export films --to mail.csv -k 5 --columns title --users 'SELECT id FROM users WHERE subscribed'
    """
    chosen: Any = rules.given(locals())
    with database(dsn, quiet) as db:
        report = db.recommender(name).export(
            into=into,
            to=to,
            users=users,
            k=k,
            columns=comma_list(columns) or (),
            replace=replace,
            connections=connections,
            scheduler=scheduler,
            **chosen,
        )
    print_report(report, as_json)
