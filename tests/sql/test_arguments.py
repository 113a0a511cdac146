"""Filters on every type of column, and the errors of bad arguments."""

from functools import reduce

import psycopg
import pytest

from tests.support.api import Api, column, create, ids, insert, refused

ODD = """it's "odd"; DROP TABLE items; -- %s %I $1 \\ _model_"""


@pytest.fixture(scope="module", autouse=True)
def catalogue(module_dsn):
    with psycopg.connect(module_dsn, autocommit=True) as db:
        db.execute("""
            CREATE TYPE size AS ENUM ('small', 'medium', 'large');
            CREATE DOMAIN cents AS int CHECK (VALUE >= 0);
            CREATE TABLE items (
                id int PRIMARY KEY, title text, tags text, labels varchar(9)[], counts int[], price real,
                cost cents, size size, code char(4), day date, at timestamptz, maker uuid, sold boolean,
                attrs jsonb, raw json, span interval, codes char(2)[]
            );
            INSERT INTO items VALUES
                (1, 'Green tea', 'tea| green', '{a,b}', '{1,2}', 19.99, 5, 'small', 'ab', '2020-01-01',
                 '2020-01-01 12:00Z', '00000000-0000-0000-0000-000000000001', true,
                 '{"n": 2, "list": ["x", "y"], "deep": {"er": "z"}, "tags": "hot|iced"}',
                 '{"n": 1}', '1 hour', '{x}'),
                (2, '100% tea', 'teapot', '{b}', '{2}', 20, 10, 'large', 'abcd', '2021-01-01',
                 '2999-01-01 00:00Z', '00000000-0000-0000-0000-000000000002', false,
                 '{"n": "3", "list": ["y"], "deep": null, "tags": ["hot"]}', '{"n": 2}', '2 days', '{y}');
            INSERT INTO items (id) VALUES (3);
            CREATE TABLE events (user_id int, item_id int);
            INSERT INTO events VALUES (1, 1);
        """)
        create(db, fields={"title": "text", "tags": "tags", "attrs.tags": "tags"}).fit()


@pytest.fixture
def shop(tx):
    return Api(tx, "shop")


def nested(depth):
    return reduce(lambda inner, _: {"and": [inner]}, range(depth - 1), {"sold": True})


FILTERS = [
    ({}, [1, 2, 3]),
    ({"sold": False}, [2]),
    ({"sold": None}, [3]),
    ({"sold": {"ne": None}}, [1, 2]),
    ({"sold": {"ne": True}}, [2, 3]),
    ({"not": {"price": {"lt": 20}}}, [2, 3]),
    ({"or": []}, []),
    ({"and": []}, [1, 2, 3]),
    ({"or": [{"id": 3}, {"sold": True, "cost": 5}]}, [1, 3]),
    (nested(16), [1]),
    ({"price": 19.99}, [1]),
    ({"price": {"gt": 19.99, "lte": "20"}}, [2]),
    ({"price": {"in": [19.99, 7]}}, [1]),
    ({"cost": {"gt": -1, "lt": 5.5}}, [1]),
    ({"id": {"lt": 10**30}}, [1, 2, 3]),
    ({"id": [1, 2.5, 3]}, [1, 3]),
    ({"id": {"in": []}}, []),
    ({"size": ["small", None]}, [1, 3]),
    ({"size": {"gte": "medium"}}, [2]),
    ({"code": "ab"}, [1]),
    ({"code": ["abcd", "a"]}, [2]),
    ({"day": {"gt": "2020-06-01"}}, [2]),
    ({"at": {"lte": "now"}}, [1]),
    ({"at": "2020-01-01T13:00+01:00"}, [1]),
    ({"span": {"lt": "1 day"}}, [1]),
    ({"maker": "00000000-0000-0000-0000-000000000002"}, [2]),
    ({"title": {"contains": "%"}}, [2]),
    ({"title": {"overlaps": ["Green", "black"]}}, [1]),
    ({"tags": {"contains": "tea"}}, [1]),
    ({"tags": {"contains": ["green", "tea"]}}, [1]),
    ({"labels": {"contains": ["a", "b"]}}, [1]),
    ({"labels": {"overlaps": ["a", "b"]}}, [1, 2]),
    ({"labels": {"overlaps": []}}, []),
    ({"counts": {"contains": 1}}, [1]),
    ({"codes": {"contains": "y"}}, [2]),
    ({"attrs.n": {"lt": 5}}, [1]),
    ({"attrs.n": ["3", 7]}, [2]),
    ({"attrs.n": [2, None]}, [1, 3]),
    ({"attrs.list": {"contains": ["x", "y"]}}, [1]),
    ({"attrs.list": {"overlaps": ["x", "y"]}}, [1, 2]),
    ({"attrs.tags": {"contains": "hot"}}, [1, 2]),
    ({"attrs.deep.er": "z"}, [1]),
    ({"attrs.deep": None}, [2, 3]),
    ({"attrs": {"contains": {"n": 2}}}, [1]),
    ({"raw.n": 2}, [2]),
    ({"title": ODD}, []),
    ({"attrs." + ODD: ODD}, []),
]


@pytest.mark.parametrize(("conditions", "expected"), FILTERS, ids=lambda value: str(value)[:40])
def test_a_filter_passes_exactly_these_items(shop, conditions, expected):
    assert sorted(ids(shop.recommend(1, filter=conditions, include_seen=True))) == expected


BAD_ARGUMENTS = [
    ({"filter": {"prise": 1}}, "42703", 'column "prise" is not in public.items'),
    ({"filter": {"title.part": 1}}, "42703", "title.part"),
    ({"filter": {"ctid": "(0,1)"}}, "42703", "ctid"),
    ({"filter": {ODD: 1}}, "42703", "DROP TABLE"),
    ({"filter": {"price": {"below": 1}}}, "42883", 'unknown operator "below"'),
    ({"filter": {"price": {ODD: 1}}}, "42883", "unknown operator"),
    ({"filter": {"price": "cheap"}}, "42804", '"cheap" is not a value for "price"'),
    ({"filter": {"price": {"lt": None}}}, "42804", "null"),
    ({"filter": {"attrs.n": {"lt": None}}}, "42804", "null"),
    ({"filter": {"price": {"lt": [1]}}}, "42804", "price"),
    ({"filter": {"price": {"contains": 1}}}, "42804", "price"),
    ({"filter": {"counts": {"overlaps": [1, 2.5]}}}, "42804", "2.5"),
    ({"filter": {"price": [1, 1e60]}}, "42804", "price"),
    ({"filter": {"sold": 1}}, "42804", "sold"),
    ({"filter": {"title": 5}}, "42804", "title"),
    ({"filter": {"size": "huge"}}, "42804", "huge"),
    ({"filter": {"day": "2020-13-45"}}, "42804", "day"),
    ({"filter": {"labels": "a"}}, "42804", "holds a list"),
    ({"filter": {"price": {}}}, "22023", "price"),
    ({"filter": {"or": {"sold": True}}}, "22023", '"or" cannot be'),
    ({"filter": {"not": [{"sold": True}]}}, "22023", "not a JSON object"),
    ({"filter": "sold"}, "22023", "not a JSON object"),
    ({"filter": nested(17)}, "54000", "16 deep"),
    ({"filter": {"id": list(range(30_000))}}, "54000", "100000 bytes"),
    ({"k": -1}, "22023", "k cannot be -1"),
    ({"k": None}, "22023", "k cannot be NULL"),
    ({"k": 2**63 - 1}, "22023", "k cannot be"),
    ({"skip": -1}, "22023", "skip cannot be -1"),
    ({"skip": 999_999}, "22023", "skip cannot be"),
    ({"diversity": 1.5}, "22023", "diversity cannot be 1.5"),
    ({"diversity": -0.1}, "22023", "diversity"),
    ({"diversity": float("nan")}, "22023", "diversity"),
    ({"diversity": 0.5, "k": 10_001}, "22023", "with diversity"),
    ({"max_per": {"size": 1}, "k": 10_001}, "22023", "with max_per"),
    ({"max_per": {"size": 0}}, "22023", "max_per.size cannot be 0"),
    ({"max_per": {"size": 1.5}}, "22023", "max_per.size"),
    ({"max_per": {"sise": 1}}, "42703", "sise"),
    ({"max_per": ["size"]}, "22023", "max_per"),
    ({"boost": {"add": 1}}, "22023", "boost"),
    ({"boost": [{"where": {"sold": True}}]}, "22023", 'lacks the key "add"'),
    ({"boost": [{"add": "1; SELECT 1"}]}, "22023", "add"),
    ({"boost": [{"add": 1, "when": {}}]}, "22023", 'no key "when"'),
    ({"boost": [{"add": 1, "fade": "at"}]}, "22023", "half_life"),
    ({"boost": [{"add": 1, "fade": "at", "half_life": "0 days"}]}, "22023", "half_life"),
    ({"boost": [{"add": 1, "fade": "title", "half_life": "1 day"}]}, "42804", "title"),
    ({"boost": [{"add": 1}] * 101}, "22023", "boost"),
    ({"strategy": "magic"}, "22023", "magic"),
    ({"strategy": "learned"}, "55000", "not trained"),
    ({"tenant": "a"}, "22023", "no tenants"),
]


@pytest.mark.parametrize(("arguments", "sqlstate", "message"), BAD_ARGUMENTS, ids=lambda value: str(value)[:40])
def test_a_bad_argument_is_refused_with_a_code_and_a_hint(tx, shop, arguments, sqlstate, message):
    for function, subject in [(shop.recommend, 1), (shop.similar_items, 1), (shop.recommend_for, [1])]:
        with refused(tx, sqlstate, message):
            function(subject, **arguments)


@pytest.mark.parametrize("function", ["audience", "taste", "item_features"])
@pytest.mark.parametrize("k", [-1, None, 2**40])
def test_the_other_lists_refuse_a_bad_k(tx, shop, function, k):
    with refused(tx, "22023", "k cannot be"):
        getattr(shop, function)(1, k)


def test_an_interest_in_an_unknown_field_is_refused(tx, shop):
    with refused(tx, "42703", "genre=tea"):
        shop.recommend_for(features=["genre=tea"])


def test_null_and_empty_arguments_are_as_if_left_out(shop):
    names = [
        "filter",
        "among",
        "exclude",
        "boost",
        "diversity",
        "max_per",
        "skip",
        "include_seen",
        "exact",
        "tenant",
    ]
    plain = shop.recommend(1)
    assert ids(plain) == [2, 3]
    assert shop.recommend(1, **dict.fromkeys(names)) == plain
    assert shop.recommend(1, filter={}, exclude=[None], boost=[], max_per={}) == plain
    assert shop.recommend(1, boost=[{"add": 0, "where": None, "fade": None}]) == plain
    assert shop.recommend(1, 0) == shop.recommend(1, among=[]) == shop.recommend(1, skip=2) == []


def test_a_fading_boost_halves_with_age_in_any_kind_of_time_column(tx, shop):
    tx.execute("SET LOCAL TimeZone = 'Asia/Tokyo'")
    then = "now() - interval '48 hours'"
    units = [("bigint", f"extract(epoch FROM {then}) * 1e{digits}") for digits in (0, 3, 6, 9)]
    for n, (kind, value) in enumerate([("timestamptz", then), ("timestamp", f"({then}) AT TIME ZONE 'UTC'"), *units]):
        tx.execute(f"ALTER TABLE items ADD t{n} {kind}; UPDATE items SET t{n} = {value}")
        (row,) = shop.recommend(None, among=[3], boost=[{"add": 0.8, "fade": f"t{n}", "half_life": "1 day"}])
        assert row.score == pytest.approx(0.2, abs=1e-5), value


def test_quotes_and_sql_in_names_values_and_tags_stay_data(tx):
    name = '"' + ODD.replace('"', '""') + '"'
    tx.execute(f"""
        CREATE SCHEMA "My App";
        CREATE TABLE "My App".{name} ("the key" text PRIMARY KEY, {name} text[], "select" text);
        CREATE TABLE "My App"."Log" ({name} text, "%s" text, "it's" text);
    """)
    items = [(ODD, [ODD, "x"], ODD), ("b", [ODD], ODD), ("c", ["y"], ODD), ("d", [ODD], "no")]
    insert(tx, f'"My App".{name}', [dict(zip(["the key", ODD, "select"], row, strict=True)) for row in items])
    insert(tx, '"My App"."Log"', [{ODD: ODD, "%s": ODD, "it's": ODD}])
    options = {
        "eligible": {"select": ODD},
        "event_column": "it's",
        "event_weights": {ODD: 2},
        "seen": {"events": [ODD]},
    }
    columns = {"user_column": ODD, "item_column": "%s", "fields": {ODD: "tags"}}
    odd = create(tx, "odd", f'"My App".{name}', '"My App"."Log"', options=options, **columns).fit()
    insert(tx, '"My App"."Log"', [{ODD: "new", "%s": "c", "it's": ODD}])
    odd.refresh()

    holding = {ODD: {"contains": ODD}}
    assert ids(odd.recommend(ODD)) == ["b", "c"]
    assert ids(odd.recommend(ODD, filter=holding, exact=True)) == ["b"]
    assert ids(odd.recommend(ODD, boost=[{"where": {"not": holding}, "add": 2}], max_per={"select": 1})) == ["c"]
    assert odd.item_features("b") == [(f"{ODD}={ODD}", 1)]
    assert ids(odd.recommend_for(features=[f"{ODD}={ODD}"], k=1)) == ["b"]
    assert column(tx, "SELECT count(*) FROM items") == [3]
