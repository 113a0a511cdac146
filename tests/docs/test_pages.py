"""Runs the snippets of the README and docs/, each page from top to bottom in a database of its own.

Every `sql` block runs in psql, and so does each `pycbf fit NAME` or `pycbf refresh NAME` of an `sh` block.
A comment on a line of its own changes that:

    <!-- test: setup films -->         run docs/how-to/films.md here; with `tables`, only its first block
    <!-- test: setup demo -->          build what `pycbf demo` builds
    <!-- test: skip, REASON -->        do not run the next block
    <!-- test: fails -->               the next block must raise an error
    <!-- test: run -->                 run the next python, js or sh block, on DATABASE_URL or PYCBF_DSN
    <!-- test: output -->              the next block is what the one before it printed
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import pycbf
from pycbf.demo.setup import build
from pycbf.options import RecommenderOptions
from pycbf.store.install import install_extension
from tests.support.api import Api, create

ROOT = Path(__file__).parents[2]
PIECE = re.compile(
    r"^<!-- test: setup (?P<setup>.+?) -->$"
    r"|^(?:<!-- test: (?P<mark>(?!setup)\w+)[^\n]* -->\s+)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if re.search(r"^(```sql|<!-- test:)", page.read_text("utf-8"), re.MULTILINE)
]


def pieces(page):
    return list(PIECE.finditer(page.read_text("utf-8")))


class Reader:
    """Does what a page says."""

    def __init__(self, dsn, psql, folder):
        self.dsn, self.folder, self.printed = dsn, folder, ""
        self.commands = {
            "sql": [psql, "--no-psqlrc", "--set=ON_ERROR_STOP=1", dsn],
            "python": [sys.executable, "-"],
            "js": ["node", "--input-type=module"],
            "sh": ["sh", "-e"],
        }
        parts = conninfo_to_dict(dsn)
        self.environment = os.environ | {
            "PYCBF_DSN": dsn,
            "DATABASE_URL": f"postgresql:///{parts.pop('dbname')}?{urlencode(parts)}",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PGCLIENTENCODING": "UTF8",
        }

    def follow(self, steps):
        for step in steps:
            setup, mark, language, code = step.group("setup", "mark", "language", "code")
            assert mark in (None, "skip", "fails", "run", "output"), step[0]
            if setup:
                self.set_up(*setup.split())
            elif mark == "output":
                assert self.printed.split() == code.split(), self.printed
            elif mark in ("run", "fails") or (language == "sql" and mark is None):
                self.run(language, code, fails=mark == "fails")
            elif language == "sh" and mark is None:
                for job, name in re.findall(r"^pycbf (fit|refresh) (\w+)\s*(?:#.*)?$", code, re.MULTILINE):
                    with psycopg.connect(self.dsn, autocommit=True) as db:
                        getattr(Api(db, name), job)()

    def set_up(self, name, part=None):
        if name == "demo":
            with pycbf.connect(self.dsn) as db:
                build(db)
        else:
            self.follow(pieces(ROOT / "docs" / "how-to" / f"{name}.md")[: 1 if part == "tables" else None])

    def run(self, language, code, fails):
        if language == "js":
            if not shutil.which("npm"):
                pytest.skip("the page ran up to its JavaScript, which needs Node.js")
            subprocess.run(
                ["npm", "install", "--prefix=.", "--no-audit", "--prefer-offline", "pg@8"],
                cwd=self.folder,
                check=True,
            )
        done = subprocess.run(
            self.commands[language],
            input=code,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert (done.returncode != 0) == fails, f"{code}\n{done.stderr}"
        self.printed = done.stderr if fails else done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_snippets_run(page, request, server_programs, new_cluster, tmp_path):
    steps = pieces(page)
    if any(s["language"] == "sql" and not s["mark"] and "CREATE EXTENSION cbf" in s["code"] for s in steps):
        install_extension(str(server_programs / "bin/pg_config"))
        cluster = new_cluster()
        cluster.start()
        dsn = cluster.dsn
    elif any("CREATE ROLE" in (step["code"] or "") for step in steps):  # roles would outlast the database
        cluster = new_cluster()
        cluster.start()
        dsn = cluster.dsn
        with pycbf.connect(dsn) as db:
            db.install()
    else:
        dsn = request.getfixturevalue("dsn")
    Reader(dsn, server_programs / "bin/psql", tmp_path).follow(steps)


def test_the_reference_names_every_function_argument_and_option(db):
    db.execute("CREATE TABLE items (id int PRIMARY KEY, title text); CREATE TABLE events (user_id int, item_id int)")
    create(db)
    functions = db.execute("""
        SELECT proname::text || proargnames FROM pg_proc
        WHERE pronamespace = 'shop'::regnamespace OR proname ~ '^(create|alter|drop)_recommender$'
    """)
    names = {name for (row,) in functions for name in row} | RecommenderOptions.model_fields.keys()
    code = re.findall(r"```.*?```|`[^`]+`", (ROOT / "docs" / "sql.md").read_text("utf-8"), re.DOTALL)
    assert names - set(re.findall(r"\w+", " ".join(code))) == set()


def test_the_readme_goes_from_two_files_to_recommendations(empty_dsn, server_programs, shared_data, tmp_path):
    (commands,) = (step["code"] for step in pieces(ROOT / "README.md") if "pycbf load" in (step["code"] or ""))
    for name in ("movies.csv", "ratings.csv"):
        shutil.copy(shared_data / "raw" / "ml-latest-small" / name, tmp_path)
    reader = Reader(empty_dsn, server_programs / "bin/psql", tmp_path)
    reader.run("sh", f"pycbf install\n{commands}", fails=False)
    assert len(re.findall(r"^ +\d+ +\d+ +.+\(\d{4}\) +0\.\d+ +liked ", reader.printed, re.MULTILINE)) == 10


def test_the_json_examples_are_accepted(db):
    fields, options = (
        json.loads(next(step["code"] for step in pieces(ROOT / "docs" / page) if step["language"] == "json"))
        for page in ("fields.md", "strategies.md")
    )
    db.execute("""
        CREATE TABLE items (id int PRIMARY KEY, title text, plot text, genres text, year int);
        CREATE TABLE events (user_id int, item_id int);
    """)
    create(db, fields=fields, options=options)
    assert db.execute("SELECT fields, options FROM cbf.recommenders").fetchone() == (fields, options)
