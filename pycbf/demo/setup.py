"""Builds the recommender `demo` over the tables `demo_data.movies` and `demo_data.ratings`."""

from pathlib import Path

from pycbf.client.database import Database
from pycbf.client.recommender import Recommender
from pycbf.client.rows import Rows
from pycbf.demo.catalogue import films, generated_ratings
from pycbf.errors import CbfError
from pycbf.store.statements import statement

SQL = Path(__file__).parent / "sql"
LIKE_THRESHOLD = 4


def build(db: Database, movielens: bool = False, folder: Path | None = None) -> Recommender:
    """Replace any earlier demo, in one transaction, so that a failure leaves things as they were."""
    db.require_cbf()
    with db.connection.transaction():
        if taken := db.query(statement(SQL / "taken.sql")):
            raise CbfError(
                f'the demo needs the schema "{taken[0]["schema_name"]}", which holds something else',
                "Run the demo in another database, with --dsn.",
            )
        db.query(statement(SQL / "reset.sql"))
        fields = _load_movielens(db, folder) if movielens else _load_films(db)
        options = {"like_threshold": LIKE_THRESHOLD}
        recommender = db.create("demo", "demo_data.movies", "demo_data.ratings", fields=fields, options=options)
        recommender.fit()
    return recommender


def likes(db: Database, user_id: int) -> Rows:
    """The films that a user likes, best first."""
    return db.query(statement(SQL / "likes.sql"), {"user_id": user_id, "threshold": LIKE_THRESHOLD})


def _load_films(db: Database) -> dict[str, object]:
    catalogue = films()
    db.load(catalogue, "demo_data.movies", key="id")
    db.load(generated_ratings(catalogue), "demo_data.ratings", key=["user_id", "movie_id"])
    return {"description": {"kind": "text", "language": "english"}, "genres": "tags"}


def _load_movielens(db: Database, folder: Path | None) -> dict[str, object]:
    db.load_movielens(folder, schema="demo_data")
    return {"title": {"kind": "text", "language": "english"}, "genres": "tags", "year": "number"}
