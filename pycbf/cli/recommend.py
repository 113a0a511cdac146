"""The recommend command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pycbf.cli.options import Dsn, Json, Name, Quiet, comma_list, database, json_option
from pycbf.cli.output import print_json, print_table

if TYPE_CHECKING:
    from pycbf.client.rows import Rows


def list_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=f"{metavar},...", help=help_text)


def recommend(
    name: Name,
    user: Annotated[str | None, typer.Argument(metavar="[USER]", help="The user's id.")] = None,
    similar_to: Annotated[str | None, typer.Option(metavar="ITEM", help="Items like this one.")] = None,
    liked: Annotated[str | None, list_option("ITEM", "For a visitor who likes these items.")] = None,
    disliked: Annotated[str | None, list_option("ITEM", "For a visitor who dislikes these items.")] = None,
    features: Annotated[str | None, list_option("FEATURE", "For a visitor with these interests.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many items.")] = 10,
    columns: Annotated[str | None, list_option("COLUMN", "Columns to show. Default: the title.")] = None,
    filter: Annotated[Any, json_option("Conditions on the items' columns.")] = None,
    among: Annotated[str | None, list_option("ITEM", "Rank only these items.")] = None,
    exclude: Annotated[str | None, list_option("ITEM", "Leave these items out.")] = None,
    boost: Annotated[Any, json_option("Additions to some items' scores.")] = None,
    diversity: Annotated[float | None, typer.Option(metavar="0..1", help="Trade score for variety.")] = None,
    max_per: Annotated[Any, json_option("The most items for each value of a column.")] = None,
    skip: Annotated[int | None, typer.Option(metavar="N", help="Start after this many items.")] = None,
    include_seen: Annotated[bool, typer.Option("--include-seen", help="Allow seen items.")] = False,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="Use another strategy.")] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Score the whole catalogue.")] = False,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="The tenant, where there are any.")] = None,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Show recommendations, with titles and reasons.

    \b
    Examples:
      pycbf recommend films 42
      pycbf recommend films 42 -k 5 --filter '{"year": {"gte": 1990}}' --json
      pycbf recommend films --similar-to 1
      pycbf recommend films --liked 1,50 --features genres=Comedy
    """
    is_visitor = any(part is not None for part in (liked, disliked, features))
    if (user is not None) + (similar_to is not None) + is_visitor != 1:
        raise typer.BadParameter("give one of USER, --similar-to, or --liked, --disliked and --features.")

    from pycbf.client import reasons

    with database(dsn, quiet) as db:
        recommender = db.recommender(name)
        title = reasons.title_column(recommender)
        shown = [recommender.items_table().column(column).name for column in comma_list(columns) or []]
        arguments: dict[str, Any] = {
            "k": k,
            "columns": shown or ([title] if title else []),
            "filter": filter,
            "among": comma_list(among),
            "exclude": comma_list(exclude),
            "boost": boost,
            "diversity": diversity,
            "max_per": max_per,
            "skip": skip,
            "include_seen": include_seen or None,
            "strategy": strategy,
            "exact": exact or None,
            "tenant": tenant,
        }
        if user is not None:
            rows = recommender.recommend(user, **arguments)
            why = reasons.user_reasons(recommender, user, rows, title)
        elif similar_to is not None:
            rows = recommender.similar_items(similar_to, **arguments)
            why = reasons.shared_features(recommender, [similar_to], [], rows)
        else:
            items, interests = comma_list(liked), comma_list(features)
            rows = recommender.recommend_for(items, comma_list(disliked), interests, **arguments)
            why = reasons.shared_features(recommender, items or [], interests or [], rows)
        if rows and strategy != "popular" and all(row["source"] == "popular" for row in rows):
            db.progress.note("These are just popular items: the id is unknown, or has nothing to go on.")
    if as_json:
        print_json(with_reasons(rows, why))
    else:
        print_recommendations(rows, why)


def with_reasons(rows: "Rows", reasons: list[str]) -> list[dict[str, Any]]:
    return [{**row, "because": reason} for row, reason in zip(rows, reasons, strict=True)]


def print_recommendations(rows: "Rows", reasons: list[str]) -> None:
    item_columns = [name for name in rows.columns if name not in ("rank", "item_id", "score", "source")]
    print_table(with_reasons(rows, reasons), ["rank", "item_id", *item_columns, "score", "because"])
