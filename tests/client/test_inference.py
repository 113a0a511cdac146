import pytest

from pycbf.client.inference import infer_columns
from pycbf.client.session import Session
from pycbf.client.tables import Table
from pycbf.errors import CbfError
from pycbf.progress import Progress

ROLES = ("item_key", "user_column", "item_column", "rating_column", "time_column")


class Notes(Progress):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def infer(db, items, log, more="", progress=None, **given):
    db.execute(f"CREATE TABLE people (id int PRIMARY KEY); CREATE TABLE movies ({items})")
    db.execute(f"CREATE TABLE log ({log}); {more}")
    session = Session(db, progress or Notes())
    tables = Table(session, "movies"), Table(session, "log")
    found = infer_columns(*tables, {**dict.fromkeys(ROLES), **given}, session.progress)
    return tuple(found[role] for role in ROLES)


@pytest.mark.parametrize(
    ("items", "log", "rows", "expected"),
    [
        pytest.param(
            "id int PRIMARY KEY, code text UNIQUE",
            "id serial PRIMARY KEY, a int REFERENCES people, b text REFERENCES movies (code), at date",
            "",
            ("code", "a", "b", None, "at"),
            id="foreign keys",
        ),
        pytest.param(
            '"movieId" int, title text',
            '"userId" int, "movieId" int, rating real, "timestamp" timestamptz',
            "",
            ("movieId", "userId", "movieId", "rating", "timestamp"),
            id="names",
        ),
        pytest.param(
            "id int PRIMARY KEY",
            "id int, customer_id uuid, customer_name text, movie_id int, created_at date, updated_at date",
            "",
            ("id", "customer_id", "movie_id", None, "created_at"),
            id="the log's own id is not the item",
        ),
        pytest.param(
            "id serial PRIMARY KEY, sku text",
            "user_id int, sku text",
            "INSERT INTO movies (sku) VALUES ('a'), ('b')",
            ("sku", "user_id", "sku", None, None),
            id="a natural key beside a surrogate",
        ),
        pytest.param(
            '"商品コード" text, "商品名" text',
            '"顧客ＩＤ" text, "商品コード" text, "評価" int, "日時" timestamp',
            "",
            ("商品コード", "顧客ＩＤ", "商品コード", "評価", "日時"),
            id="Japanese",
        ),
        pytest.param(
            "id int",
            "wer int, was int, stars int",
            "INSERT INTO movies VALUES (1), (2); INSERT INTO log VALUES (70, 1, 2), (80, 2, 1)",
            ("id", "wer", "was", "stars", None),
            id="values",
        ),
    ],
)
def test_plain_columns_are_inferred(db, items, log, rows, expected):
    assert infer(db, items, log, rows) == expected


@pytest.mark.parametrize(
    ("items", "log", "rows", "flag"),
    [
        ("id int", "user_id int, movie_id int", "INSERT INTO movies VALUES (1), (1)", "--item-key"),
        (
            "id int",
            "a int, b int",
            "INSERT INTO movies VALUES (1); INSERT INTO log VALUES (1, 1)",
            "--item-column",
        ),
        ("id text", "user_id int, movie_id int", "", "--text movie_id"),
        ("id int", "movie_id int, a text, b text", "", "--user-column"),
        ("id int", "user_id int, movie_id int, stars int, rating int", "", "--rating-column"),
        ("id int", "user_id int, movie_id int, ordered date, shipped date", "", "--time-column"),
    ],
)
def test_a_doubtful_column_is_asked_for_by_its_flag(db, items, log, rows, flag):
    with pytest.raises(CbfError, match=flag):
        infer(db, items, log, rows)


def test_given_columns_stand_and_false_means_none(db):
    log = "a int, b int, rating int, ordered date, shipped date"
    found = infer(db, "id int", log, item_column="b", rating_column=False, user_column="A", time_column="shipped")
    assert found == ("id", "a", "b", None, "shipped")


def test_a_number_that_may_be_a_rating_is_pointed_out(db):
    progress = Notes()
    infer(db, "id int", "user_id int, movie_id int, bewertung int", progress=progress)
    assert "If bewertung holds ratings, give --rating-column" in progress.notes[0]


def test_a_wrong_column_is_answered_with_the_right_ones(db):
    with pytest.raises(CbfError, match=r'(?s)"usr" is not in public\.log.*user_id, movie_id'):
        infer(db, "id int", "user_id int, movie_id int", user_column="usr")
