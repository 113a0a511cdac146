import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pytest
from psycopg.rows import dict_row

import pycbf

TAGS = [["a", "b"], ["a", "b", "c"], ["a", "d"], ["x", "y"], ["x", "z"]]
ITEMS = {"id": [1, 2, 3, 4, 5], "title": list("VWXYZ"), "tags": TAGS, "score": [9.5, 8.0, 7.0, 6.0, 5.0]}
LIKES = {"user_id": [7, 8, 8], "item_id": [1, 4, 2]}


def build(db, frame=pl.DataFrame, items=ITEMS, likes=LIKES):
    db.load(frame(items), "items", key="id", mode="replace")
    db.load(frame(likes), "likes", mode="replace")
    shop = db.create("shop", "items", "likes", fields={"tags": "tags"})
    shop.fit()
    return shop


@pytest.fixture(scope="module")
def shop(new_database):
    with pycbf.connect(new_database()) as db:
        yield build(db)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_two_frames_lead_to_a_frame_of_recommendations(dsn, frame):
    with pycbf.connect(dsn) as db:
        rows = build(db, frame).recommend(7, 2, columns=["title"])
    assert rows.to_pandas()["title"].tolist() == rows.to_polars()["title"].to_list() == ["W", "X"]


def test_an_empty_result_keeps_its_columns(shop):
    rows = shop.recommend(7, among=[])
    assert rows == []
    assert list(rows.to_pandas().columns) == rows.to_polars().columns == ["rank", "item_id", "score", "source"]


@pytest.mark.parametrize(
    ("call", "sql"),
    [
        (lambda s: s.recommend(np.int64(7), np.int32(3), skip=1, exact=True), "recommend(7, 3, skip => 1)"),
        (lambda s: s.recommend(7.0, among=pd.Series([3, 5])), "recommend(7, among => '{3,5}')"),
        (
            lambda s: s.recommend("7", exclude={2}, include_seen=True),
            "recommend(7, exclude => '{2}', include_seen => true)",
        ),
        (lambda s: s.recommend(None, strategy="popular"), "recommend(NULL, strategy => 'popular')"),
        (lambda s: s.recommend(8, 3, diversity=0.5), "recommend(8, 3, diversity => 0.5)"),
        (
            lambda s: s.recommend(7, filter={"id": {"in": np.array([3, 4])}}, max_per={"title": 1}),
            """recommend(7, filter => '{"id": {"in": [3, 4]}}')""",
        ),
        (
            lambda s: s.similar_items(1, boost=[{"where": {"id": 3}, "add": 1}]),
            """similar_items(1, boost => '[{"where": {"id": 3}, "add": 1}]')""",
        ),
        (lambda s: s.recommend_for(pl.Series([4]), 2), "recommend_for('{4}', '{2}')"),
        (
            lambda s: s.recommend_for(features=["tags=z"], k=1),
            "recommend_for(features => '{tags=z}', k => 1)",
        ),
        (lambda s: s.audience(3, 1), "audience(3, 1)"),
        (lambda s: s.explain(7, 2), "explain(7, 2)"),
        (lambda s: s.taste(8, 2), "taste(8, 2)"),
        (lambda s: s.item_features(2, 2), "item_features(2, 2)"),
    ],
)
def test_a_method_gives_the_rows_of_its_sql_function(shop, call, sql):
    with shop._session.connection.cursor(row_factory=dict_row) as cursor:
        expected = cursor.execute(f"SELECT * FROM shop.{sql}").fetchall()
    assert expected
    assert call(shop) == expected


def test_an_items_column_never_hides_a_column_of_the_result(shop):
    [row] = shop.recommend(7, 1, columns=["score"])
    assert (row["item.score"], row["score"] < 1) == (8.0, True)


def test_the_servers_errors_keep_their_hint_and_cause(shop):
    with pytest.raises(pycbf.CbfError, match="colour") as raised:
        shop.recommend(7, filter={"colour": datetime.date(2020, 1, 1)})
    assert "title" in raised.value.hint
    assert isinstance(raised.value.__cause__, psycopg.Error)


def test_a_fractional_id_is_not_rounded_to_another_user(shop):
    with pytest.raises(pycbf.CbfError, match=r"7\.4"):
        shop.recommend(7.4)


@pytest.mark.parametrize("key", [lambda n: f"0{n}'%s,{{\"", lambda n: uuid.UUID(int=n)], ids=["text", "uuid"])
def test_a_namesake_with_other_keys_replaces_a_dropped_recommender(dsn, key):
    with pycbf.connect(dsn) as db:
        shop = build(db)
        assert [shop.recommend(7, 1).column("item_id") for _ in range(7)] == [[2]] * 7
        shop.drop()
        kind = "text" if isinstance(key(1), str) else "uuid"
        db.query(f"CREATE TABLE things (id {kind} PRIMARY KEY, title text, tags text[])")
        db.query(f'CREATE TABLE "Log %" (user_id {kind}, item_id {kind})')
        for number, title, tags in zip(ITEMS["id"], ITEMS["title"], TAGS, strict=True):
            db.query("INSERT INTO things VALUES (%s, %s, %s)", [key(number), title, tags])
        db.query('INSERT INTO "Log %%" VALUES (%s, %s)', [key(7), key(1)])
        shop = db.create("shop", "things", "Log %", fields={"tags": "tags"})
        shop.fit()
        assert shop.recommend(key(7), 1).column("item_id") == [key(2)]
        assert shop.recommend(key(7), 1, exclude=[key(2)], columns=["title"]).column("title") == ["X"]


def test_alter_and_refresh_take_effect(dsn):
    with pycbf.connect(dsn) as db:
        shop = build(db)
        shop.alter(options={"eligible": {"id": {"ne": 2}}})
        assert shop.definition.options["eligible"] == {"id": {"ne": 2}}
        db.query("INSERT INTO likes VALUES (9, 5)")
        shop.refresh()
        assert shop.recommend(7, 1).column("item_id") == [3]
        assert db.query("SELECT count(*) AS n FROM shop.profiles") == [{"n": 3}]


def test_the_callers_transaction_is_neither_committed_nor_closed(empty_dsn):
    with psycopg.connect(empty_dsn, row_factory=dict_row, cursor_factory=psycopg.RawCursor) as connection:
        with pycbf.connect(connection) as db:
            db.install()
            shop = build(db)
            shop.refresh()
            assert shop.recommend(7, 1).column("item_id") == [2]
        assert connection.execute("SELECT $1::int AS n", [1]).fetchone() == {"n": 1}
        connection.rollback()
        left = connection.execute("SELECT to_regnamespace('cbf') AS cbf, to_regclass('items') AS items").fetchone()
        assert left == {"cbf": None, "items": None}
