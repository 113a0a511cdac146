"""Well-known films, with model-written descriptions, and generated users who rate them."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

USERS = 300
SEED = 1
TASTES = (
    "Sci-Fi",
    "Crime",
    "Animation",
    "Fantasy",
    "Romance",
    "Musical",
    "Horror",
    "War",
    "Western",
    "Action",
)
FIRST_RATING = datetime(2024, 1, 1, tzinfo=UTC)


def films() -> pl.DataFrame:
    frame = pl.read_csv(Path(__file__).with_name("films.tsv").read_bytes(), separator="\t")
    return frame.with_row_index("id", offset=1).with_columns(
        pl.col("id").cast(pl.Int64), pl.col("genres").str.split("|")
    )


def generated_ratings(catalogue: pl.DataFrame) -> pl.DataFrame:
    """Each user rates a few films of two genres highly, and a few other films poorly."""
    chance = random.Random(SEED)
    main_genre = {film: genres[0] for film, genres in catalogue.select("id", "genres").iter_rows()}
    rows = []
    for user in range(1, USERS + 1):
        tastes = TASTES[(user - 1) % len(TASTES)], chance.choice(TASTES)
        suited = [film for film, genre in main_genre.items() if genre in tastes]
        others = [film for film, genre in main_genre.items() if genre not in tastes]
        ratings = {film: chance.randint(4, 5) for film in chance.sample(suited, chance.randint(4, 6))}
        ratings |= {film: chance.randint(1, 3) for film in chance.sample(others, chance.randint(2, 5))}
        rows += [
            (user, film, rating, FIRST_RATING + timedelta(hours=chance.randrange(24 * 365)))
            for film, rating in ratings.items()
        ]
    return pl.DataFrame(rows, schema=["user_id", "movie_id", "rating", "rated_at"], orient="row")
