import csv
import gzip
import io
import random
from datetime import date

import pytest

from pycbf.errors import CbfError
from pycbf.loading.files import load_file

CLEAN = "id,title,price,released\n007,Amélie,12.5,2001-04-25\n012,Alien,1234.5,1979-05-25\n113,Heat,,1995-12-15\n"
BODY = CLEAN.partition("\n")[2]
TYPES = {"id": "text", "title": "text", "price": "double precision", "released": "date"}
ROWS = [
    ("007", "Amélie", 12.5, date(2001, 4, 25)),
    ("012", "Alien", 1234.5, date(1979, 5, 25)),
    ("113", "Heat", None, date(1995, 12, 15)),
]
SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spaces around values": CLEAN.replace(",", " , "),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "zeros guarded from Excel": CLEAN.replace("007", '="007"'),
    "NUL padding": CLEAN.replace("Alien", "Alien\0\0"),
    "title": "Catalogue, spring\n\n" + CLEAN,
    "padded title": "Catalogue,,,\nExported,2024-01-31,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n012", "\n\n,,,\n  \n012") + ",,,\n\n",
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("released", "released,"),
    "separator after each row": "id,title,price,released\n" + BODY.replace("\n", ",\n"),
    "capitals in the header": "ID, Title ,PRICE,Released\n" + BODY,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_loads_like_a_clean_one(load, rows, form):
    assert load(SAVED_AS[form]) == TYPES
    assert rows() == ROWS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "data.CSV.GZ"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "utf-8"}),
        (BODY, {"columns": "id, title, price, released"}),
        ("a,b,c,d\n" + BODY, {"columns": list(TYPES), "header_line": 1}),
        ("w,x,y,z\n" + CLEAN, {"header_line": 2}),
        (CLEAN.replace(",", "§"), {"delimiter": "§"}),
        (CLEAN.replace(",", "\t"), {"delimiter": r"\t"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_options_describe_what_the_file_cannot(load, rows, content, options):
    assert load(content, **options) == TYPES
    assert rows() == ROWS


def test_japanese_headers_in_cp932_need_the_encoding_and_say_so(load, rows):
    content = "商品一覧\r\n商品ＩＤ,商品名,発売日\r\n001,表計算ソフト①,2024年1月5日\r\n".encode("cp932")
    with pytest.raises(CbfError, match=r"line 1 of data.csv is not utf-8(?s:.*)--encoding"):
        load(content)
    assert load(content, encoding="cp932", key="商品ID") == {
        "商品id": "text",
        "商品名": "text",
        "発売日": "date",
    }
    assert rows() == [("001", "表計算ソフト①", date(2024, 1, 5))]


def test_headings_become_names_that_need_no_quotes(load):
    assert list(load(",Price (EUR),userId,Rated At,C++,शीर्षक\n0,1,2,3,4,5\n")) == [
        *("column_1", "price_eur", "userid", "rated_at", "c++", "शीर्षक")
    ]


def test_a_value_that_starts_like_compressed_data_is_text(load, rows):
    load('formula,n\nx^2,"1"\n')
    assert rows() == [("x^2", 1)]


def test_a_first_row_with_gaps_is_still_data(load, rows):
    load("sku,year,remark\nabc,unknown,\nabd,1999,x\nabe,2000,y\n")
    assert rows()[0] == ("abc", "unknown", None)


def test_a_tab_file_that_never_quotes_keeps_its_quotes(load, rows):
    content = 'id\tname\n1\t"Weird Al" Yankovic\n'
    with pytest.raises(CbfError, match=r"line 2 (?s:.*)--no-quotes"):
        load(content)
    load(content, quotes=False)
    assert rows() == [(1, '"Weird Al" Yankovic')]


MANY = "id,name,size\n" + "".join(f"{n},item {n},{n % 7}\n" for n in range(1, 61))


def test_no_row_is_lost_below_a_header_on_the_last_line_allowed(load, rows, monkeypatch):
    monkeypatch.setattr("pycbf.loading.text.BATCH_CHARACTERS", 1200)
    load("note\n" * 199 + MANY, header_line=200)
    assert rows() == [(n, f"item {n}", n % 7) for n in range(1, 61)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (MANY + "61,a\n62,b,1\n", {}, "line 62 has 2 values instead of 3"),
        (MANY + "61,a,b,\n62,b,1\n", {}, "line 62 has 4 values instead of 3"),
        (MANY + "61,a\n62,b,c,1\n", {}, "line 62 has 2 values"),
        (MANY + '61,"a\nb",1\n\n62,b\n', {}, "line 65 has 2 values"),
        ("id,name\n1,a,x\n2,b,y\n3,c,z\n", {}, "line 2 has 3 values"),
        (MANY + '61,"a,1\n62,b,1\n', {}, "line 62 has a quote"),
        (MANY.encode() + b"61,caf\xe9,1\n", {}, "line 62 of data.csv is not utf-8"),
        (MANY + "7,again,1\n", {"key": "id"}, r"\(id\)=\(7\)"),
        (MANY + '61,"a\nb",1\n,none,1\n', {"key": "id"}, 'line 64: null value in column "id"'),
        (MANY, {"key": "sku"}, 'column "sku" is not in(?s:.*)id, name, size'),
        (MANY, {"text": "sku"}, 'column "sku" is not in'),
        (MANY + "Total,,183\n", {}, "line 62 .* totals row"),
        ("id,name,size\n,,kg\n1,a,2\n2,b,3\n", {}, "line 2 .* names or units"),
        (MANY, {"columns": "a,b,c"}, "line 1 .* names or units(?s:.*)--header-line 1"),
        (BODY, {}, "line 1 has the value(?s:.*)--columns"),
        ("u1,tea\nu2,jam\nu37,tea\n", {}, 'line 1 has the value "u1"'),
        ("B00004Z5M1,tea\nB0002T4ZQA,jam\n", {}, "line 1 has the value"),
        ("id,Name,name\n1,a,b\n", {}, '2 columns are named "name"'),
        ("id,day\n1,2023-02-28\n2,2023-02-30\n", {}, "line 3, column day"),
        ("", {}, "empty"),
        ("id,name\n", {}, "no rows"),
        (MANY, {"encoding": "klingon"}, "unknown encoding"),
        (MANY, {"header_line": 900}, "no header on line 900"),
        (gzip.compress(MANY.encode(), mtime=0)[:-20], {"name": "cut.csv.gz"}, "could not read"),
        (MANY, {"name": "old.xls"}, "save it as"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_faulty_file_is_refused_by_line_or_column_and_loads_nothing(
    load, tables, small_batches, content, options, message
):
    with pytest.raises(CbfError, match=message):
        load(content, **options)
    assert tables() == []


def test_a_missing_file_is_named(connection, tmp_path):
    with pytest.raises(CbfError, match=r"absent\.csv is not a file"):
        load_file(connection, tmp_path / "absent.csv", "t")


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_csv_module_writes_comes_back(load, rows, small_batches, seed):
    rng = random.Random(seed)
    awkward = [",", ";", "|", "::", '"', "\n", "\t", "\\", "\\N", "\n\\.\n", " ", "'", "é", "語"]

    def cell():
        middle = rng.choices(awkward, k=rng.randrange(1, 4)) if rng.random() < 0.1 else []
        return "".join(["x", *middle, "y"]) if rng.random() < 0.9 else None

    expected = [(n, cell(), cell(), rng.randrange(1, 99, 2) / 2) for n in range(60)]
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=rng.choice(",;\t|"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows([("id", "a", "b", "score"), *expected])
    load(saved.getvalue())
    assert rows("t ORDER BY id") == expected


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding", "width", "has_header"),
    [
        ("ml-100k/u.item", "|", "latin-1", 24, False),
        ("ml-100k/u.data", "\t", None, 4, False),
        ("ml-latest-small/movies.csv", ",", None, 3, True),
        ("ml-latest-small/ratings.csv", ",", None, 4, True),
        ("movietweetings/movies.dat", "::", None, 3, False),
        ("movietweetings/ratings.dat", "::", None, 4, False),
    ],
)
def test_public_sets_load_as_downloaded(connection, rows, shared_data, name, delimiter, encoding, width, has_header):
    path = shared_data / "raw" / name
    lines = path.read_text(encoding or "utf-8").strip().split("\n")[has_header:]
    expected = csv.reader(lines) if has_header else (line.split(delimiter) for line in lines)
    columns = None if has_header else [f"c{index}" for index in range(width)]
    load_file(connection, path, "t", columns=columns, encoding=encoding)
    assert sorted((str(row[0]), str(row[1])) for row in rows()) == sorted((r[0], r[1].strip()) for r in expected)
