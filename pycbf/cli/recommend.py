"""The recommend command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pycbf.cli import rules
from pycbf.cli.options import Dsn, Json, Name, Quiet, comma_list, database
from pycbf.cli.output import print_json, print_table

if TYPE_CHECKING:
    from pycbf.client.rows import Rows


def recommend(
    name: Name,
    user: Annotated[str | None, typer.Argument(metavar="[USER]", help="The user's id.")] = None,
    similar_to: Annotated[str | None, typer.Option(metavar="ITEM", help="Items like this one.")] = None,
    liked: Annotated[str | None, rules.list_option("ITEM", "For a visitor who likes these items.")] = None,
    disliked: Annotated[str | None, rules.list_option("ITEM", "For a visitor who dislikes these items.")] = None,
    features: Annotated[str | None, rules.list_option("FEATURE", "For a visitor with these interests.")] = None,
    k: rules.K = 10,
    columns: Annotated[str | None, rules.list_option("COLUMN", "Columns to show. Default: the title.")] = None,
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
    arguments = rules.given(locals())
    is_visitor = any(part is not None for part in (liked, disliked, features))
    if (user is not None) + (similar_to is not None) + is_visitor != 1:
        raise typer.BadParameter("give one of USER, --similar-to, or --liked, --disliked and --features.")

    from pycbf.client import reasons

    with database(dsn, quiet) as db:
        recommender = db.recommender(name)
        title = reasons.title_column(recommender)
        shown = [recommender.items_table().column(column).name for column in comma_list(columns) or []]
        arguments |= {"k": k, "columns": shown or ([title] if title else [])}
        if user is not None:
            rows = recommender.recommend(user, **arguments)
            why = reasons.user_reasons(recommender, user, rows, title, strategy)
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
