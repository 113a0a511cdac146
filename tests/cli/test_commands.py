import json
import os
import pty
import signal
import subprocess
import sys
import time

import psycopg
import pytest

from pycbf.cli import COMMANDS, main

MOVIES = """\
movie_id,title,genres
01,Alien,Sci-Fi|Horror
02,"Aliens [bold]\x1b[2J",Sci-Fi|Horror|Action
03,Heat,Crime|Action
04,Amélie,Romance
"""
RATINGS = "user_id,movie_id,rating\n1,01,5\n1,04,1\n2,03,5\n"
CREATE = ("create", "films", "--items", "movies", "--interactions", "ratings")
PROGRAM = (sys.executable, "-m", "pycbf.cli")


@pytest.fixture
def pycbf(dsn, monkeypatch, capsys):
    """Runs a command, checks its exit code, and returns what it printed."""
    monkeypatch.setenv("PYCBF_DSN", dsn)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return run


@pytest.fixture
def tables(pycbf, tmp_path):
    for table, text in {"movies": MOVIES, "ratings": RATINGS}.items():
        (tmp_path / f"{table}.csv").write_text(text, encoding="utf-8")
        pycbf("load", tmp_path / f"{table}.csv", "--table", table)


@pytest.fixture
def films(pycbf, tables):
    pycbf(*CREATE, "--fields", '{"genres": "tags"}', "--options", '{"like_threshold": 4}')
    pycbf("fit", "films")


def test_recommend_shows_titles_and_reasons_as_plain_text(pycbf, films):
    header, first, *rest = pycbf("recommend", "films", 1).out.splitlines()
    assert header.split() == ["rank", "item_id", "title", "score", "because"]
    assert "Aliens [bold] [2J" in first
    assert first.endswith(("liked Alien: Horror, Sci-Fi", "liked Alien: Sci-Fi, Horror"))
    assert len(rest) == 1


def test_json_results_stand_alone_on_stdout(pycbf, films):
    for who in (
        ["1"],
        ["--similar-to", "01"],
        ["--liked", "01"],
        ["--features", "horror", "--exclude", "01"],
    ):
        [row] = json.loads(pycbf("recommend", "films", *who, "-k", 1, "--json").out)
        assert (row["item_id"], row["source"]) == ("02", "content")
        assert "Horror" in row["because"]
    assert json.loads(pycbf("fit", "films", "--json").out)["items"] == 4
    assert json.loads(pycbf("refresh", "films", "--json").out)


def test_a_tenant_keeps_recommendations_to_its_own_items(pycbf, tables, db):
    db.execute("ALTER TABLE movies ADD shop int; UPDATE movies SET shop = movie_id::int % 2")
    pycbf(*CREATE, "--no-rating", "--options", '{"tenant_column": "shop"}')
    pycbf("fit", "films")
    [row] = json.loads(pycbf("recommend", "films", 1, "--tenant", 1, "--columns", "Shop", "--json").out)
    assert (row["item_id"], row["shop"]) == ("03", 1)


def test_an_unknown_user_is_told_why_the_items_are_popular(pycbf, films):
    assert "popular" in pycbf("recommend", "films", 99).err
    assert pycbf("recommend", "films", 99, "--quiet").err == ""


def test_create_prints_sql_that_makes_the_same_recommender(pycbf, tables, db):
    printed = pycbf(*CREATE)
    assert "CREATE INDEX" in printed.err
    assert "genres" in printed.err
    definition = "SELECT items, item_key, user_column, item_column, rating_column, fields FROM cbf.recommenders"
    made = db.execute(definition).fetchall()
    assert made[0][:5] == ("public.movies", "movie_id", "user_id", "movie_id", "rating")
    db.execute("SELECT cbf.drop_recommender('films')")
    db.execute(printed.out)
    assert db.execute(definition).fetchall() == made
    assert not db.execute("SELECT FROM pg_indexes WHERE tablename = 'ratings'").rowcount


def test_load_overwrites_only_when_asked(pycbf, tables, tmp_path, db):
    again = ("load", tmp_path / "ratings.csv", "--table", "ratings")
    assert "--replace" in pycbf(*again, code=1).err
    [loaded] = json.loads(pycbf(*again, "--append", "--json").out)
    assert (loaded["rows"], loaded["columns"][1]) == (3, {"name": "movie_id", "type": "text"})
    assert db.execute("SELECT count(*) FROM ratings").fetchone() == (6,)
    pycbf(*again, "--replace")
    assert db.execute("SELECT count(*) FROM ratings").fetchone() == (3,)


def assert_short_error(printed, *words):
    assert printed.out == ""
    error = printed.err[printed.err.index("ERROR: ") :]
    assert "\nHINT: " in error
    assert len(error.splitlines()) <= 3
    assert all(word in error for word in words), error


def test_faults_give_a_short_error_with_the_remedy_and_leave_nothing(pycbf, tables, db):
    assert_short_error(pycbf(*CREATE, "--user-column", "usr", code=1), "usr", "user_id")
    assert_short_error(pycbf(*CREATE, "--fields", '{"plot": "text"}', code=1), "plot", "genres")
    assert_short_error(pycbf("fit", "films", code=1), "films")
    assert db.execute("SELECT to_regnamespace('films')").fetchone() == (None,)
    pycbf(*CREATE)
    db.execute("TRUNCATE movies")
    assert_short_error(pycbf("fit", "films", code=1), "movies")
    assert_short_error(pycbf("recommend", "films", 1, code=1), "pycbf fit films")


def test_a_database_without_cbf_names_the_command_that_installs_it(pycbf, empty_dsn):
    for command in (CREATE, ["fit", "films"], ["demo"]):
        assert_short_error(pycbf(*command, "--dsn", empty_dsn, code=1), "pycbf install")
    pycbf("install", "--dsn", empty_dsn)
    assert_short_error(pycbf(*CREATE, "--dsn", empty_dsn, code=1), "movies", "pycbf load")


def test_a_server_without_pgvector_is_left_untouched(pycbf, new_cluster, server_programs):
    cluster = new_cluster()
    cluster.start()
    control = server_programs / "share/extension/vector.control"
    hidden = control.rename(control.with_suffix(".hidden"))
    try:
        assert_short_error(pycbf("install", "--dsn", cluster.dsn, code=1), "pgvector")
    finally:
        hidden.rename(control)
    with psycopg.connect(cluster.dsn) as connection:
        assert connection.execute("SELECT to_regnamespace('cbf')").fetchone() == (None,)


def test_an_unreachable_server_has_its_own_exit_code(pycbf, tmp_path):
    assert_short_error(pycbf("fit", "films", "--dsn", f"host={tmp_path}", code=3), "cannot connect", "--dsn")


@pytest.mark.parametrize(
    "arguments",
    [
        ("recommend", "films"),
        ("recommend", "films", "1", "--similar-to", "2"),
        ("recommend", "films", "1", "--filter", "{year: 1}"),
        ("load", "a.csv"),
        ("load", "a.csv", "--table", "a", "--append", "--replace"),
        ("load", "movielens", "--table", "a"),
        ("install", "--extension", "--sql"),
    ],
)
def test_wrong_usage_exits_with_2(pycbf, arguments):
    assert "Usage:" in pycbf(*arguments, code=2).err


def test_the_printed_install_script_installs_cbf(pycbf, empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute(pycbf("install", "--sql").out)
        assert connection.execute("SELECT count(*) FROM cbf.recommenders").fetchone() == (0,)


def test_every_command_has_an_example(pycbf):
    for command in COMMANDS:
        assert f"  pycbf {command.__name__}" in pycbf(command.__name__, "--help").out.split("Example")[1]


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"psycopg", "numpy", "polars", "alembic", "rattler"}


def test_psql_gets_the_password_outside_its_command_line(dsn, monkeypatch):
    parts = {"password": "hunter2", **psycopg.conninfo.conninfo_to_dict(dsn)}
    started = []
    monkeypatch.setattr(os, "execve", lambda *call: started.extend(call))
    with pytest.raises(SystemExit):
        main(["psql", "--dsn", psycopg.conninfo.make_conninfo(**parts), "-c", "SELECT 1"])
    _, arguments, environment = started
    assert arguments[-2:] == ["-c", "SELECT 1"]
    assert "password" not in " ".join(arguments)
    assert environment["PGPASSWORD"] == parts["password"]


def test_ctrl_c_on_a_terminal_ends_a_waiting_load_cleanly(tables, tmp_path, db):
    screen, terminal = pty.openpty()
    with db.transaction():
        db.execute("LOCK ratings IN SHARE MODE")
        command = [*PROGRAM, "load", tmp_path / "ratings.csv", "--table", "ratings", "--append"]
        load = subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"})
        os.close(terminal)
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'ratings'::regclass"
        while load.poll() is None and not db.execute(waiting).rowcount:
            time.sleep(0.02)
        load.send_signal(signal.SIGINT)
        assert load.wait(30) == 130
    with os.fdopen(screen, "rb", buffering=0) as drawn:
        shown = drawn.read(65536)
    assert b"Loading" in shown
    assert b"Traceback" not in shown
    assert db.execute("SELECT count(*) FROM ratings").fetchone() == (3,)
