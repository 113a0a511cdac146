"""The demo command."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pycbf.cli.options import Dsn, Json, Quiet, database
from pycbf.cli.output import print_json, print_table
from pycbf.cli.recommend import print_recommendations, with_reasons
from pycbf.errors import CbfError

if TYPE_CHECKING:
    from pycbf.client.recommender import Recommender

USER = 1
LIKES_SHOWN = 8
BUNDLED = "Well-known films, rated by generated users."
MOVIELENS = "MovieLens, by GroupLens (Harper and Konstan, 2015)."
NEXT_SQL = """\
  SELECT m.title, r.score
  FROM demo.recommend(1, 5) r JOIN demo_data.movies m ON m.id = r.item_id ORDER BY r.rank;

  SELECT * FROM demo.similar_items(1, 5, filter => '{"year": {"gte": 1990}}');

  -- A new user's first like counts at once.
  INSERT INTO demo_data.ratings VALUES (1000000, 21, 5, now());
  SELECT * FROM demo.recommend(1000000, 5);"""


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="MovieLens files. Default: download them.")
    ] = None,
    movielens: Annotated[bool, typer.Option("--movielens", help="Use MovieLens, with real ratings.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Build a film recommender and show it at work.

    It lives in the schemas demo and demo_data, and each run replaces the last.

    \b
    Examples:
      pycbf demo
      pycbf demo --movielens
      pycbf demo --movielens ./ml-latest-small
    """
    if folder and not movielens:
        raise typer.BadParameter("it goes with --movielens.", param_hint="FOLDER")

    from pycbf.client.reasons import user_reasons
    from pycbf.demo.setup import build, likes

    with database(dsn, quiet) as db:
        recommender = build(db, movielens, folder)
        liked = likes(db, USER)
        rows = recommender.recommend(USER, columns=["title"])
        reasons = user_reasons(recommender, USER, rows, "title")
        gain = _gain(recommender)

    data = MOVIELENS if movielens else BUNDLED
    if as_json:
        print_json(
            {
                "data": data,
                "user_id": USER,
                "likes": liked,
                "recommendations": with_reasons(rows, reasons),
                "tuning": gain,
            }
        )
        return
    such_as = ", such as" if len(liked) > LIKES_SHOWN else ""
    print(f"\n{data}\n\nUser {USER} likes {len(liked)} films{such_as}:\n")
    print_table(liked[:LIKES_SHOWN], ["item_id", "title"])
    print("\nRecommended:\n")
    print_recommendations(rows, reasons)
    if gain:
        print(f"\nThose go by content alone. A first try at `{_own_name()} tune demo --apply` gives:\n{gain}")
    print(f"\nNext, run `{_own_name()} psql{' --dsn ...' if dsn else ''}` and try:\n\n{NEXT_SQL}")


def _gain(recommender: "Recommender") -> str | None:
    try:
        return recommender.tune(budget=1).tuning.verdict
    except CbfError:  # too few ratings to tune on
        return None


def _own_name() -> str:
    """How to run this program again: after `make demo` it is not on the PATH."""
    return "pycbf" if shutil.which("pycbf") or Path(sys.argv[0]).name != "pycbf" else shlex.quote(sys.argv[0])
