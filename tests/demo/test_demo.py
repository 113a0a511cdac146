import json

import pytest

import pycbf
from pycbf.cli import main
from pycbf.cli.demo import NEXT_SQL
from pycbf.demo.catalogue import films
from pycbf.demo.setup import build


def demo(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["demo", *map(str, arguments)])
    printed = capsys.readouterr()
    assert ended.value.code == 0, printed.err
    return printed.out


def test_the_demo_repeats_itself_and_leaves_other_tables_alone(dsn, db, capsys):
    db.execute("CREATE TABLE movies AS SELECT 'mine' AS title")
    first = demo(capsys, "--dsn", dsn)
    assert "generated users" in first
    db.execute(NEXT_SQL)
    assert demo(capsys, "--dsn", dsn) == first
    assert db.execute("TABLE movies").fetchall() == [("mine",)]


def test_the_demo_recommends_unseen_films_of_the_liked_genres(dsn, capsys):
    shown = json.loads(demo(capsys, "--dsn", dsn, "--json"))
    genres = {film: set(names) for film, names in films().select("id", "genres").iter_rows()}
    liked = {row["item_id"] for row in shown["likes"]}
    recommended = {row["item_id"] for row in shown["recommendations"]}
    assert len(recommended - liked) == 10
    assert all(any(genres[film] & genres[other] for other in liked) for film in recommended)


@pytest.mark.parametrize("schema", ["demo", "demo_data"])
def test_the_demo_refuses_a_schema_that_it_did_not_make(dsn, db, schema):
    db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.movies AS SELECT 1")
    with pycbf.connect(dsn) as database, pytest.raises(pycbf.CbfError, match=f'"{schema}"'):
        build(database)
    assert db.execute(f"TABLE {schema}.movies").fetchall() == [(1,)]


def test_a_failed_demo_leaves_the_last_one_serving(dsn, tmp_path):
    with pycbf.connect(dsn) as db:
        before = build(db).recommend(1)
        with pytest.raises(pycbf.CbfError, match="MovieLens"):
            build(db, movielens=True, folder=tmp_path)
        assert db.recommender("demo").recommend(1) == before


def test_the_demo_runs_on_movielens(dsn, db, shared_data, capsys):
    folder = shared_data / "raw/ml-100k"
    shown = json.loads(demo(capsys, "--dsn", dsn, "--json", "--movielens", folder))
    ratings = [line.split() for line in (folder / "u.data").read_text().splitlines()]
    assert len(shown["likes"]) == sum(user == "1" and int(rating) >= 4 for user, _, rating, _ in ratings)
    assert len(shown["recommendations"]) == 10
    db.execute(NEXT_SQL)
