import csv

import polars as pl
import pytest

import pycbf
from pycbf.cli import main
from pycbf.errors import CbfError
from tests.support.shop import Shop


def fitted(db, key="int", **arguments):
    shop = Shop(db, items=200, users=8, key=key)
    return shop, pycbf.connect(db).recommender(shop.create(**arguments).name)


def one_by_one(recommender, users, **arguments):
    return [(user, *row.values()) for user in users for row in recommender.recommend(user, **arguments)]


@pytest.mark.parametrize("key", ["int", "text", "uuid"])
def test_every_destination_has_the_lists_of_recommend(db, tmp_path, key):
    shop, recommender = fitted(db, key)
    shop.write(0)
    rules = {"k": 4, "filter": {"brand": {"ne": "o'hara"}}, "diversity": 0.2, "exclude": shop.some_items(20)}
    expected = one_by_one(recommender, sorted(map(shop.key, range(8))), **rules)
    as_text = [tuple(map(str, row)) for row in expected]

    assert recommender.export(into="mail", **rules).rows == 32
    assert db.execute("SELECT * FROM mail ORDER BY user_id, rank").fetchall() == expected
    recommender.export(to=tmp_path / "mail.parquet", **rules)
    assert [tuple(map(str, row)) for row in pl.read_parquet(tmp_path / "mail.parquet").rows()] == as_text
    recommender.export(to=tmp_path / "mail.csv", **rules)
    assert [tuple(map(str, row)) for row in pl.read_csv(tmp_path / "mail.csv").rows()] == as_text


def test_a_query_chooses_the_users_and_a_stranger_gets_popular_items(db):
    _, recommender = fitted(db)
    recommender.export(into="mail", k=3, users="SELECT n FROM unnest('{2, 2, NULL, 99}'::int[]) n WHERE 'a%' <> '';")
    rows = db.execute("SELECT * FROM mail ORDER BY user_id, rank").fetchall()
    assert rows == one_by_one(recommender, [2, 99], k=3)
    assert rows[-1][-1] == "popular"


def test_a_user_has_a_list_in_each_tenant_where_they_have_a_history(db):
    _, recommender = fitted(db, options={"tenant_column": "store"})
    pairs = db.execute("SELECT DISTINCT user_id, store FROM events JOIN items i ON i.id = item_id ORDER BY 1, 2")
    expected = [
        (user, str(store), *row.values())
        for user, store in pairs
        for row in recommender.recommend(user, 2, tenant=store)
    ]
    recommender.export(into="everywhere", k=2)
    assert db.execute("SELECT * FROM everywhere ORDER BY user_id, tenant, rank").fetchall() == expected
    recommender.export(into="second", k=2, tenant=2)
    assert db.execute("SELECT * FROM second ORDER BY user_id, rank").fetchall() == [r for r in expected if r[1] == "2"]


def test_no_cell_of_a_csv_starts_a_formula(db, dsn, tmp_path):
    _, recommender = fitted(db)
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'plain, "quoted"\n=text']
    db.execute('ALTER TABLE items ADD "=note" text')
    db.execute('UPDATE items SET "=note" = (%s::text[])[id %% 7 + 1]', [texts])
    with pytest.raises(SystemExit, match="0"):
        main(["export", recommender.name, "--to", str(tmp_path / "a.csv"), "--columns", "=note", "--dsn", dsn])
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[-1] == "'=note"
    assert {row[-1] for row in rows} == {"'" + text for text in texts[:-1]} | {texts[-1]}


def test_nothing_is_overwritten_unasked_or_left_half_written(db, tmp_path):
    _, recommender = fitted(db)
    file = tmp_path / "mail.csv"
    recommender.export(into="mail", k=2)
    recommender.export(to=file, k=2)
    before = file.read_bytes()
    db.execute("CREATE VIEW firsts AS SELECT * FROM mail WHERE rank = 1")
    for target in {"into": "mail"}, {"to": file}:
        with pytest.raises(CbfError, match="--replace"):
            recommender.export(**target)
        with pytest.raises(CbfError, match="prize"):
            recommender.export(**target, replace=True, filter={"prize": 1})
    with pytest.raises(CbfError, match="not such an export"):
        recommender.export(into="items", replace=True)
    assert db.execute("SELECT count(*) FROM mail").fetchone() == (16,)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])

    recommender.export(into="mail", k=3, replace=True)
    assert db.execute("SELECT (SELECT count(*) FROM mail), count(*) FROM firsts").fetchone() == (24, 8)
