"""Commands that make a recommender and keep it current: create, fit and refresh."""

from typing import Annotated, Any

import typer

from pycbf.cli.options import Dsn, Json, Name, Quiet, Scheduler, database, json_option
from pycbf.cli.output import print_json, print_report


def column_option(help_text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help_text)


def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new recommender, and its schema.")],
    items: Annotated[str, typer.Option(metavar="TABLE", help="The table or view of items.")],
    interactions: Annotated[str, typer.Option(metavar="TABLE", help="The table or view of interactions.")],
    item_key: Annotated[str | None, column_option("The key of the items.")] = None,
    user_column: Annotated[str | None, column_option("The user of an interaction.")] = None,
    item_column: Annotated[str | None, column_option("The item of an interaction.")] = None,
    rating_column: Annotated[str | None, column_option("The rating of an interaction.")] = None,
    time_column: Annotated[str | None, column_option("The time of an interaction.")] = None,
    no_rating: Annotated[bool, typer.Option("--no-rating", help="Count every interaction as a like.")] = False,
    no_time: Annotated[bool, typer.Option("--no-time", help="Use no time column.")] = False,
    fields: Annotated[Any, json_option("The columns that describe an item, and their kinds.")] = None,
    options: Annotated[Any, json_option("The recommender's options.")] = None,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Create a recommender over two tables or views.

    Infers what you leave out, and prints the SQL that it ran.

    \b
    Examples:
      pycbf create films --items movies --interactions ratings
      pycbf create films --items movies --interactions ratings \\
        --fields '{"title": "text", "genres": "tags"}' --options '{"like_threshold": 4}'
    """
    if (no_rating and rating_column) or (no_time and time_column):
        raise typer.BadParameter("--no-rating and --no-time exclude --rating-column and --time-column.")
    statements: list[str] = []
    with database(dsn, quiet) as db:
        recommender = db.create(
            name,
            items,
            interactions,
            item_key=item_key,
            user_column=user_column,
            item_column=item_column,
            rating_column=False if no_rating else rating_column,
            time_column=False if no_time else time_column,
            fields=fields,
            options=options,
            show_sql=statements.append,
        )
        sql = "\n".join(statements)
        if as_json:
            print_json({"sql": sql, "recommender": recommender.definition})
        else:
            print(sql)
        db.progress.note(f"Next: pycbf fit {name}")


def fit(name: Name, scheduler: Scheduler = None, dsn: Dsn = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Compute a recommender's model.

    The old model serves until the new one is whole.

    \b
    Example:
      pycbf fit films
    """
    with database(dsn, quiet) as db:
        recommender = db.recommender(name)
        report = recommender.fit(scheduler=scheduler)
        print_report(report, as_json)
        if report.interactions and "strategy" not in recommender.definition.options:
            db.progress.note(f"To learn from the interactions as well as the content: pycbf tune {name} --apply")


def refresh(
    name: Name, scheduler: Scheduler = None, dsn: Dsn = None, as_json: Json = False, quiet: Quiet = False
) -> None:
    """Update profiles, popularity and shortlists.

    New interactions count without it; it keeps their users' calls fast.

    \b
    Example:
      pycbf refresh films
    """
    with database(dsn, quiet) as db:
        print_report(db.recommender(name).refresh(scheduler=scheduler), as_json)
