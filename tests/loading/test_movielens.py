import threading
import zipfile
from datetime import UTC, datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from pycbf.errors import CbfError
from pycbf.loading.movielens import load_movielens

FLAGS = "|0|0|0|0|0|1|0|0|0|0|0|0|0|0|1|0|0|0|0"
DAT = "1::Café, The (1999) (2001) ::Comedy|Romance\n2::Untitled::(no genres listed)\n"
LAYOUTS = {
    "100K": {
        "u.item": f"1|Café, The (1999) (2001) |||{FLAGS}\n2|Untitled|||{'|0' * 19}\n".encode("latin-1"),
        "u.data": b"7\t1\t4\t86400\n",
    },
    "1M": {"movies.dat": DAT.encode("latin-1"), "ratings.dat": b"7::1::4::86400\n"},
    "10M": {"movies.dat": DAT.encode(), "ratings.dat": b"7::1::4::86400\n", "tags.dat": b""},
    "CSV": {
        "movies.csv": 'movieId,title,genres\r\n1,"Café, The (1999) (2001) ",Comedy|Romance\r\n'
        "2,Untitled,(no genres listed)\r\n".encode(),
        "ratings.csv": b"userId,movieId,rating,timestamp\r\n7,1,4.0,86400\r\n",
    },
}
MOVIES = [(1, "Café, The (1999) (2001)", ["Comedy", "Romance"], 2001), (2, "Untitled", [], None)]
RATINGS = [(7, 1, 4, datetime(1970, 1, 2, tzinfo=UTC))]


def save(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The path of the archive that a local server offers in place of GroupLens."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("PYCBF_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}/ml.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "ml.zip"
        server.shutdown()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_tables(connection, rows, tmp_path, layout):
    loaded = load_movielens(connection, save(tmp_path, LAYOUTS[layout]))
    assert [(one.table, one.rows) for one in loaded] == [("movies", 2), ("ratings", 1)]
    assert (rows("movies"), rows("ratings")) == (MOVIES, RATINGS)
    indexes = rows("pg_indexes WHERE schemaname = 'loading_test' ORDER BY tablename")
    assert [index[-1].partition("btree ")[2] for index in indexes] == ["(id)", "(user_id, movie_id)"]


def test_without_a_folder_it_downloads(connection, rows, mirror):
    with zipfile.ZipFile(mirror, "w") as archive:
        for name, content in LAYOUTS["100K"].items():
            archive.writestr(f"ml-100k/{name}", content)
    connection.execute("CREATE SCHEMA films")
    load_movielens(connection, schema="films")
    assert (rows("films.movies"), rows("films.ratings")) == (MOVIES, RATINGS)


@pytest.mark.parametrize("content", [None, b"<html>Sign in</html>"])
def test_a_failed_download_points_to_the_folder_argument(connection, tables, mirror, content):
    if content:
        mirror.write_bytes(content)
    with pytest.raises(CbfError, match=r"could not download(?s:.*)movielens FOLDER"):
        load_movielens(connection)
    assert tables() == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no MovieLens data"),
        (LAYOUTS["1M"] | {"ratings.dat": b"7::1::4::86400\n7::2::good::86400\n"}, "line 2, column rating"),
        (LAYOUTS["1M"] | {"ratings.dat": b"7::1::4::today\n"}, "line 1"),
        (LAYOUTS["1M"] | {"movies.dat": b"007::Other (2001)::Drama\n"}, "not a MovieLens id"),
    ],
)
def test_both_tables_are_loaded_or_neither(connection, tables, tmp_path, files, message):
    with pytest.raises(CbfError, match=message):
        load_movielens(connection, save(tmp_path, files))
    assert tables() == []


def test_the_real_100k_matches_its_files(connection, rows, shared_data):
    folder = shared_data / "raw" / "ml-100k"
    load_movielens(connection, folder)
    names = [line.split("|")[0] for line in (folder / "u.genre").read_text().split()]
    items = [line.split("|") for line in (folder / "u.item").read_text("latin-1").splitlines()]
    assert [row[:3] for row in rows("movies ORDER BY id")] == [
        (
            int(item[0]),
            item[1].strip(),
            [name for name, flag in zip(names, item[5:], strict=True) if flag == "1"],
        )
        for item in items
    ]
    assert {(*row[:3], row[3].timestamp()) for row in rows("ratings")} == {
        tuple(map(int, line.split())) for line in (folder / "u.data").read_text().splitlines()
    }
