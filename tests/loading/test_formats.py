"""Workbooks, JSON Lines, Parquet and data frames."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from pycbf.errors import CbfError
from pycbf.loading.files import load_frame

TIME = "timestamp with time zone"
AWKWARD = ['a "b"', "c,d", "e\\f", "{g}", "NULL", "", " h\ti\n", None]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def test_a_sheet_loads_as_it_shows(load, rows):
    book = workbook(
        films=[
            [None, "Catalogue"],
            [],
            [None, "ID", "Title", "Price", "Released", "Seen"],
            [None, 7, "Alien", 1.234, datetime(1979, 5, 25), datetime(2024, 1, 2, 10, 30)],
            [],
            [None, 112, 1984, "#N/A", datetime(1984, 10, 10), datetime(2024, 1, 3)],
        ]
    )
    book["films"]["B4"].number_format = "000"
    types = load(saved(book), "films.xlsx")
    assert types == {
        "id": "text",
        "title": "text",
        "price": "double precision",
        "released": "date",
        "seen": TIME,
    }
    assert rows() == [
        ("007", "Alien", 1.234, date(1979, 5, 25), datetime(2024, 1, 2, 10, 30, tzinfo=UTC)),
        ("112", "1984", None, date(1984, 10, 10), datetime(2024, 1, 3, tzinfo=UTC)),
    ]


def test_one_of_several_sheets_must_be_chosen(load, rows):
    content = saved(workbook(items=[["id"], [1]], log=[["id"], [2]]))
    with pytest.raises(CbfError, match=r"items, log(?s:.*)--sheet"):
        load(content, "shop.xlsx")
    with pytest.raises(CbfError, match='no sheet "users"'):
        load(content, "shop.xlsx", sheet="users")
    load(content, "shop.xlsx", sheet="log")
    assert rows() == [(2,)]


def test_a_sheet_of_notes_is_passed_over(load, rows, notes):
    load(saved(workbook(about=[["Read me"], ["Prices in euros"]], items=[["id", "price"], [1, 2]])), "a.xlsx")
    assert rows() == [(1, 2)]
    assert 'sheet "items"' in notes.text


def test_json_lines_keep_lists_objects_and_keys_that_come_late(load, rows, small_batches):
    first = {"id": "007", "tags": AWKWARD, "ids": [1, 2], "vector": [1, 0.5], "attrs": {"a": [1]}, "ok": True}
    records = [first] * 5 + [{"ID": "8", "tags": [], "day": "2024-01-31"}]
    types = load("\n\n".join(map(json.dumps, records)), "items.jsonl")
    assert list(types.values()) == [
        "text",
        "text[]",
        "bigint[]",
        "double precision[]",
        "jsonb",
        "boolean",
        "date",
    ]
    assert rows() == [(*first.values(), None)] * 5 + [("8", [], None, None, None, None, date(2024, 1, 31))]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": 1}\n\n{"id": \n', "line 3 is not valid JSON"),
        ("a.json", '[{"id": 1}]', "line 1 is not a JSON object"),
        ("a.jsonl", "", "no rows"),
        ("a.xlsx", "id\n1\n", "not a readable workbook"),
        ("a.parquet", "id\n1\n", "could not read"),
        ("a.parquet", "", "could not read"),
    ],
)
def test_a_damaged_file_gives_a_message(load, tables, name, content, message):
    with pytest.raises(CbfError, match=message):
        load(content, name)
    assert tables() == []


TYPED = {
    "id": ("bigint", [1, 2]),
    "code": ("text", ["12", ""]),
    "words": ("text", [' a\t"b"\\N\n', None]),
    "score": ("double precision", [0.1 + 0.2, None]),
    "price": ("numeric", [Decimal("12.50"), None]),
    "ok": ("boolean", [True, None]),
    "day": ("date", [date(2024, 1, 31), None]),
    "at": (TIME, [datetime(2024, 1, 31, 1, 2, 3, 456789, tzinfo=UTC), None]),
    "opens": ("time without time zone", [time(9, 30), None]),
    "length": ("interval", [timedelta(hours=2, microseconds=5), None]),
    "picture": ("bytea", [b"\0\xff", None]),
    "tags": ("text[]", [AWKWARD, []]),
    "vector": ("double precision[]", [[0.5, 1.0], None]),
    "attrs": ("jsonb", [{"colour": "red", "sizes": [1, 2]}, None]),
    "people": ("jsonb", [[{"name": "é"}], []]),
}


@pytest.mark.parametrize("kind", ["polars", "pandas", "parquet"])
def test_typed_data_keeps_its_types_and_values(connection, load, rows, kind):
    data = {name: values for name, (_, values) in TYPED.items()}
    if kind == "parquet":
        buffer = io.BytesIO()
        pl.DataFrame(data).write_parquet(buffer)
        types = load(buffer.getvalue(), "a[1].parquet", key="id")
    else:
        frame = pl.DataFrame(data) if kind == "polars" else pd.DataFrame(data)
        types = {column.name: column.type for column in load_frame(connection, frame, "t", key="id").columns}
    assert types == {name: type_name for name, (type_name, _) in TYPED.items()}
    assert rows() == list(zip(*data.values(), strict=True))


def test_the_habits_of_pandas_are_understood(connection, rows):
    frame = pd.DataFrame(
        {
            "itemId": [UUID(int=1), UUID(int=2)],
            "count": pd.array([2**60 + 1, None], dtype="Int64"),
            "brand": pd.Categorical(["a", None]),
            "mixed": [12, "A7"],
            "vector": [np.array([0.5, 1], dtype=np.float32), np.nan],
            "attrs": [{"a": np.int64(1), "b": np.nan}, {"c": date(2024, 1, 2)}],
            "zoned": pd.to_datetime(["2024-01-02 09:00", None]).tz_localize("Europe/Paris"),
            "local": pd.to_datetime(["2024-01-02 09:00", None]),
        }
    ).set_index("itemId")
    load_frame(connection, frame, "t", key="itemId", timezone="Asia/Tokyo")
    times = datetime(2024, 1, 2, 8, tzinfo=UTC), datetime(2024, 1, 2, 0, tzinfo=UTC)
    assert rows('t ORDER BY "itemId"') == [
        (UUID(int=1), 2**60 + 1, "a", "12", [0.5, 1], {"a": 1, "b": None}, *times),
        (UUID(int=2), None, None, "A7", None, {"c": "2024-01-02"}, None, None),
    ]


def test_a_fault_in_a_frame_names_its_row(connection, tables):
    with pytest.raises(CbfError, match="row 25001: null value"):
        load_frame(connection, pl.DataFrame({"id": [*range(25_000), None]}), "t", key="id")
    assert tables() == []


def test_an_empty_frame_makes_a_table_but_does_not_empty_one(connection, rows):
    frame = pl.DataFrame({"id": [1]})
    load_frame(connection, frame.clear(), "t")
    load_frame(connection, frame, "t", mode="append")
    with pytest.raises(CbfError, match="no rows"):
        load_frame(connection, frame.clear(), "t", mode="replace")
    assert rows() == [(1,)]
