from datetime import UTC, date, datetime

import pytest

from pycbf.errors import CbfError

TIME = "timestamp with time zone"
FLOAT = "double precision"


def column(*values, delimiter=";"):
    return f"n{delimiter}x\n" + "".join(f"{n}{delimiter}{value}\n" for n, value in enumerate(values))


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "type_name", "expected"),
    [
        (["1", "-2", "+3", "1234567890123456789"], "bigint", [1, -2, 3, 1234567890123456789]),
        (["12.0", "13", "NA", "#N/A", r"\N", "１４"], "bigint", [12, 13, None, None, None, 14]),
        (["1,234,567", "12"], "bigint", [1234567, 12]),
        (["1e+05", "1.23E+02", "1234567890123456789"], "bigint", [100000, 123, 1234567890123456789]),
        (["1.234E+02"], FLOAT, [123.4]),
        (["1 234", "12"], "bigint", [1234, 12]),
        (["1.5", ".5", "1e-05", "1.2E+03", "1,234.5"], FLOAT, [1.5, 0.5, 0.00001, 1200, 1234.5]),
        (["1,5", "1.234,5", "1\xa0234,5", "1.000"], FLOAT, [1.5, 1234.5, 1234.5, 1000]),
        (["TRUE", "false", ""], "boolean", [True, False, None]),
        (["2024/1/31", "2024.02.01"], "date", [date(2024, 1, 31), date(2024, 2, 1)]),
        (["31.01.2024", "01.02.2024"], "date", [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024"], "date", [date(2024, 1, 31), date(2024, 1, 2)]),
        (["01-Feb-1995", "March 3, 1996"], "date", [date(1995, 2, 1), date(1996, 3, 3)]),
        (["2024-01-31T10:00:00+09:00", "2024-02-01"], TIME, [utc(2024, 1, 31, 1), utc(2024, 2, 1)]),
        (["1/31/2024 3:04 PM", "2/1/2024 0:30"], TIME, [utc(2024, 1, 31, 15, 4), utc(2024, 2, 1, 0, 30)]),
        (["2024年1月31日 9:05"], TIME, [utc(2024, 1, 31, 9, 5)]),
    ],
)
def test_values_are_read_as_their_author_meant(load, rows, values, type_name, expected):
    assert load(column(*values))["x"] == type_name
    assert [value for _, value in rows()] == expected


@pytest.mark.parametrize(
    "values",
    [
        ["1", "007"],
        ["1", "12E3"],
        ["1", "99999999999999999999"],
        ["1.5", "1234567890123456789"],
        ["+4930123456"],
        ["DE", "NA", "null"],
        ["NA", "N/A"],
        ["1234-56-78"],
        ["1.2.3"],
        ["10²"],
        ["13/01/2024", "01/13/2024"],
    ],
)
def test_what_only_resembles_a_number_or_date_stays_as_written(load, rows, values):
    assert load(column(*values))["x"] == "text"
    assert [value for _, value in rows()] == values


@pytest.mark.parametrize(
    ("usual", "late", "type_name", "expected"),
    [
        ("12", "012", "text", ("12", "012")),
        ("12", "4.5", FLOAT, (12, 4.5)),
        ("", "7", "bigint", (None, 7)),
        ("NA", "7", "bigint", (None, 7)),
        ("1.250", "0.5", FLOAT, (1.25, 0.5)),
        ("1.250", "0,5", FLOAT, (1250, 0.5)),
        ("01/02/2024", "13/02/2024", "date", (date(2024, 2, 1), date(2024, 2, 13))),
        ("01/02/2024", "02/13/2024", "date", (date(2024, 1, 2), date(2024, 2, 13))),
        ("2024-01-02", "2024-01-02 10:00", TIME, (utc(2024, 1, 2), utc(2024, 1, 2, 10))),
    ],
)
def test_the_last_row_has_a_say_in_the_type(load, rows, small_batches, usual, late, type_name, expected):
    assert load(column(*[usual] * 99, late))["x"] == type_name
    assert [value for _, value in rows("t ORDER BY n")] == [expected[0]] * 99 + [expected[1]]


@pytest.mark.parametrize(
    ("value", "option", "choices"),
    [
        ("01/02/2024", "date_order", {"dmy": date(2024, 2, 1), "mdy": date(2024, 1, 2)}),
        ("1.234", "decimal", {".": 1.234, ",": 1234}),
        ("1,234", "decimal", {".": 1234, ",": 1.234}),
    ],
)
def test_an_ambiguous_column_is_refused_until_an_option_settles_it(load, rows, tables, value, option, choices):
    with pytest.raises(CbfError, match=f"column \"x\" is ambiguous.*'{value}' on line 2") as refusal:
        load(column(value))
    assert "--" + option.replace("_", "-") in refusal.value.hint
    assert tables() == []
    for choice, expected in choices.items():
        load(column(value), mode="replace", **{option: choice})
        assert rows() == [(0, expected)]
        load(column(value), mode="replace", text="x")
        assert rows() == [(0, value)]


def test_a_point_is_a_decimal_mark_between_commas(load, rows):
    load(column("1.234", delimiter=","))
    assert rows() == [(0, 1.234)]


def test_a_column_follows_the_convention_that_another_shows(load, rows):
    load("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n")
    assert rows() == [(1234, 0.5, date(2024, 2, 1), date(2024, 1, 31))]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (
            column("1.5", "about 2", "3"),
            "\"x\" is text, not double precision, because of 'about 2' on line 3",
        ),
        (column("$5", "$6.50"), "'$5' on line 2 has a unit"),
        (column("9.78031E+12"), "rounded"),
        (column("1/31/24"), "no century"),
        ("n,rated_at\n1,45293.5\n", "serial date"),
        ('n,ids\n1,"28,12"\n', "--text ids"),
        ("Report\n" + column("1"), "Took line 2 as the header"),
    ],
)
def test_a_choice_that_may_surprise_is_reported(load, notes, content, note):
    load(content)
    assert note in notes.text


def test_an_ordinary_file_draws_no_remarks(load, notes):
    load("id,title,price\n007,1984,1.5\n12,Alien,2\n13,Heat,3\n")
    assert notes.text == ""


def test_local_times_follow_the_option_and_not_the_session(connection, load, rows):
    connection.execute("SET LOCAL TimeZone = 'America/New_York'; SET LOCAL DateStyle = 'ISO, DMY'")
    content = column("2024-01-02 09:00", "2024-01-02 09:00Z")
    load(content)
    assert rows() == [(0, utc(2024, 1, 2, 9)), (1, utc(2024, 1, 2, 9))]
    load(content, timezone="Asia/Tokyo", mode="replace")
    assert rows() == [(0, utc(2024, 1, 2, 0)), (1, utc(2024, 1, 2, 9))]
    assert rows("current_setting('TimeZone')") == [("America/New_York",)]


def test_an_offset_is_not_taken_for_a_zone(load):
    with pytest.raises(CbfError, match="unknown time zone"):
        load(column("2024-01-02 09:00"), timezone="+09:00")
