from datetime import date

import psycopg
import pytest

from pycbf.errors import CbfError
from pycbf.loading import Column, Loaded
from pycbf.loading.files import load_file

OLD = "id,name\n1,a\n2,b\n"
OLD_ROWS = [(1, "a"), (2, "b")]


def test_a_load_commits_and_reports_what_it_wrote(empty_dsn, tmp_path):
    (tmp_path / "a.csv").write_text(OLD)
    with (
        psycopg.connect(empty_dsn, row_factory=psycopg.rows.dict_row) as own,
        psycopg.connect(empty_dsn) as other,
    ):
        loaded = load_file(own, tmp_path / "a.csv", "Items")
        assert other.execute("TABLE items").fetchall() == OLD_ROWS
    assert loaded == Loaded("items", 2, (Column("id", "bigint"), Column("name", "text")))


def test_a_table_is_never_overwritten_unasked(load, rows):
    load(OLD)
    with pytest.raises(CbfError, match=r"already exists(?s:.*)--append.*--replace"):
        load("id,name\n3,c\n")
    assert rows() == OLD_ROWS


def test_names_are_spelled_as_in_sql_and_stay_names(connection, load, rows):
    connection.execute('CREATE SCHEMA "My Shop"')
    load("select,100%\n1,a\n", table='"My Shop"."a; b%s"', key="select")
    assert rows('"My Shop"."a; b%s"') == [(1, "a")]


@pytest.mark.parametrize(("table", "message"), [("my-items", "not a table name"), ("nowhere.t", "nowhere")])
def test_a_bad_table_name_is_explained(load, table, message):
    with pytest.raises(CbfError, match=message):
        load(OLD, table=table)


def test_appending_follows_the_names_and_types_of_the_table(connection, load, rows):
    connection.execute('CREATE TABLE t (n serial, "itemId" text, price numeric(6, 2), day date)')
    load("Day;itemId;price\n31.01.2024;1.10;3,5\n", mode="append")
    assert rows() == [(1, "1.10", 3.5, date(2024, 1, 31))]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,name\n3,c\n1,again\n", {}, r"line 3: .*\(id\)=\(1\)"),
        ("id,name\n3,c\n007,d\n", {}, "holds bigint, and '007' on line 3"),
        ("id,name\n3.5,c\n", {}, "line 2, column id"),
        ("id,colour\n3,red\n", {}, 'column "colour" is not in t'),
        ("id,name\n3,c\n", {"key": "name"}, "already has the key id"),
    ],
)
def test_a_failed_append_adds_nothing(load, rows, content, options, message):
    load(OLD, key="id")
    with pytest.raises(CbfError, match=message):
        load(content, mode="append", **options)
    assert rows() == OLD_ROWS


def test_replacing_keeps_views_indexes_and_policies(connection, load, rows):
    load(OLD, key="id")
    connection.execute(
        "CREATE VIEW v AS TABLE t; CREATE INDEX by_name ON t (name); CREATE POLICY p ON t USING (id > 0)"
    )
    load("name,id,size\nc,3,1.5\n", mode="replace", key="id")
    assert rows("v") == [(3, "c")]
    assert rows() == [(3, "c", 1.5)]
    assert len(rows("pg_indexes WHERE schemaname = 'loading_test'")) == 2
    assert len(rows("pg_policies WHERE schemaname = 'loading_test'")) == 1


def test_replacing_under_a_view_waits_for_the_value_that_keeps_a_column_text(connection, load, rows, small_batches):
    content = "id\n" + "12\n" * 99 + "012\n"
    load(content)
    connection.execute("CREATE VIEW v AS TABLE t")
    load(content, mode="replace")
    assert rows("v") == [("12",)] * 99 + [("012",)]


def test_replacing_takes_the_new_columns_types_and_key(load, rows):
    load(OLD, key="id")
    assert load("id,sku\n01,x\n01,y\n", mode="replace", key="sku") == {"id": "text", "sku": "text"}
    assert rows() == [("01", "x"), ("01", "y")]


def test_replacing_keeps_a_type_that_the_application_chose(connection, load):
    connection.execute("CREATE TABLE t (id integer, name varchar(9))")
    assert load(OLD, mode="replace") == {"id": "integer", "name": "character varying(9)"}


@pytest.mark.parametrize(
    ("dependent", "content", "message"),
    [
        ("SELECT", "id,name\n3,c\n4\n5,e\n", "line 3"),
        ("SELECT", "id,name\n3,c\n3,d\n", r"\(id\)=\(3\)"),
        ("SELECT", "id,name\n", "no rows"),
        ("CREATE VIEW v AS TABLE t", "id\n3\n", "view v"),
        ("CREATE VIEW v AS TABLE t", "id,name\n03,c\n", "view v"),
        ("CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE)", OLD, "child"),
    ],
)
def test_a_failed_replace_leaves_the_old_rows(connection, load, rows, dependent, content, message):
    load(OLD, key="id")
    connection.execute(dependent)
    with pytest.raises(CbfError, match=message):
        load(content, mode="replace")
    assert rows() == OLD_ROWS


def test_an_interrupted_replace_leaves_the_old_rows(load, rows, notes, monkeypatch):
    def interrupt(message):
        raise KeyboardInterrupt

    load(OLD)
    monkeypatch.setattr(notes, "note", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load("id,name\n3,$5\n", mode="replace")  # the note on the unit comes after the rows are in
    assert rows() == OLD_ROWS
