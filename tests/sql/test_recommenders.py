"""Creating, changing and dropping recommenders."""

import pytest

from pycbf.options import settings_json
from pycbf.store.scripts import read
from tests.support.api import call, column, create, ids, notices, refused

FIELDS = {"title": "text"}


@pytest.fixture(autouse=True)
def tables(tx):
    tx.execute("""
        CREATE TABLE items (id int PRIMARY KEY, title text, price real, sold boolean, store text, added date);
        CREATE TABLE events (user_id int, item_id int, rating real, at timestamptz, kind text);
        CREATE VIEW item_view AS TABLE items;
        INSERT INTO items (id, title, store)
        VALUES (1, 'green tea', 'a'), (2, 'coffee', 'a'), (3, 'black tea', 'a');
        INSERT INTO events VALUES (1, 1);
    """)


def schemas(db):
    return column(db, "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1")


def test_the_settings_that_sql_checks_are_those_of_the_python_models():
    assert read("settings.json") == settings_json(), "run: python -m pycbf.options"


BAD_DEFINITIONS = [
    ({"name": "Shop"}, "42602", "Shop"),
    ({"name": "a; DROP TABLE items"}, "42602", "DROP"),
    ({"name": "x" * 60}, "42602", "xxx"),
    ({"name": "pg_shop"}, "42602", "pg_shop"),
    ({"name": None}, "42602", "name"),
    ({"name": "public"}, "42P06", "public"),
    ({"name": "cbf"}, "42P06", "cbf"),
    ({"items": "itemz"}, "42P01", "itemz"),
    ({"items": "items; SELECT 1"}, "42P01", "SELECT 1"),
    ({"items": "items_pkey"}, "42P01", "items_pkey"),
    ({"interactions": "a.b.c.d"}, "42P01", "interactions"),
    ({"items": "item_view"}, "22023", "no primary key"),
    ({"item_key": "price"}, "42804", "item_key"),
    ({"user_column": "customer"}, "42703", '"customer" is not in public.events'),
    ({"item_column": "kind"}, "42804", "item_column"),
    ({"rating_column": "kind"}, "42804", "rating_column"),
    ({"time_column": "kind"}, "42804", "time_column"),
    ({"fields": {}}, "22023", "fields"),
    ({"fields": ["title"]}, "22023", "fields"),
    ({"fields": {"titel": "text"}}, "42703", "titel"),
    ({"fields": {"title": "prose"}}, "22023", "prose"),
    ({"fields": {"title": {"weight": 2}}}, "22023", "fields.title.kind"),
    ({"fields": {"title": "number"}}, "42804", "title"),
    ({"fields": {"title": {"kind": "text", "langauge": "english"}}}, "22023", "langauge"),
    ({"fields": {"title": {"kind": "text", "language": "klingon"}}}, "22023", "klingon"),
    ({"fields": {"title": {"kind": "text", "weight": -1}}}, "22023", "weight"),
    ({"fields": {"title": {"kind": "text", "stop_words": [1]}}}, "22023", "stop_words"),
    ({"fields": {"title": {"kind": "text", "select": {"top": 5}}}}, "22023", "method"),
    ({"fields": {"title": {"kind": "text", "bm25": {"b": 2}}}}, "22023", "bm25.b"),
    ({"options": []}, "22023", "options"),
    ({"options": {"like_treshold": 4}}, "22023", "like_treshold"),
    ({"options": {"like_threshold": 4}}, "22023", "needs rating_column"),
    ({"options": {"like_threshold": "4"}, "rating_column": "rating"}, "22023", "like_threshold"),
    (
        {"options": {"like_threshold": 2, "dislike_threshold": 2}, "rating_column": "rating"},
        "22023",
        "not below",
    ),
    ({"options": {"half_life": "30 days"}}, "22023", "needs time_column"),
    ({"options": {"half_life": "30"}, "time_column": "at"}, "22023", "half_life"),
    ({"options": {"half_life": "-1 day"}, "time_column": "at"}, "22023", "half_life"),
    ({"options": {"max_history": 0}, "time_column": "at"}, "22023", "max_history"),
    ({"options": {"seen": {"events": ["buy"]}}}, "22023", "needs event_column"),
    ({"options": {"seen": {"during": "1 day"}}}, "22023", "during"),
    ({"options": {"event_column": "kind", "event_weights": {"buy": "much"}}}, "22023", "event_weights.buy"),
    ({"options": {"event_column": "type"}}, "42703", "type"),
    ({"options": {"weight_column": "kind"}}, "42804", "weight_column"),
    ({"options": {"max_age": "1 day"}}, "22023", "needs item_time_column"),
    ({"options": {"item_time_column": "title"}}, "42804", "item_time_column"),
    ({"options": {"eligible": {"soled": False}}}, "42703", "soled"),
    ({"options": {"group_column": "family"}}, "42703", "family"),
    ({"options": {"tenant_column": "price"}}, "42804", "tenant_column"),
]


def test_a_bad_definition_is_refused_with_a_code_and_a_hint_and_leaves_nothing(tx):
    before = schemas(tx)
    for arguments, sqlstate, message in BAD_DEFINITIONS:
        with refused(tx, sqlstate, message):
            create(tx, **{"fields": FIELDS} | arguments)
    assert schemas(tx) == before


def test_a_bad_change_is_refused_and_the_recommender_serves_on(tx):
    shop = create(tx, fields=FIELDS).fit()
    for changes, sqlstate, message in [
        ({"options": {"halflife": "1 day"}}, "22023", "halflife"),
        ({"options": {"eligible": {"soled": True}}}, "42703", "soled"),
        ({"options": {"tenant_column": "store"}}, "0A000", "tenant_column"),
        ({"fields": {"titel": "text"}}, "42703", "titel"),
    ]:
        with refused(tx, sqlstate, message):
            shop.alter(**changes)
    with refused(tx, "42704", 'no recommender "shpo"'):
        call(tx, "cbf", "alter_recommender", "shpo")
    assert ids(shop.recommend(1)) == [3, 2]


def test_every_call_on_an_unfitted_recommender_names_the_command_to_run(tx):
    create(tx, fields=FIELDS)
    calls = [
        "recommend(1)",
        "recommend(NULL)",
        "similar_items(1)",
        "recommend_for()",
        "audience(1)",
        "explain(1, 2)",
    ]
    calls += ["taste(1)", "item_features(1)", "scores(1)", "scores(1) ORDER BY distance LIMIT 3"]
    for statement in [*(f"SELECT * FROM shop.{text}" for text in calls), "CALL shop.refresh()"]:
        with refused(tx, "55000", "pycbf fit shop"):
            tx.execute(statement)


def test_the_missing_index_is_printed_ready_to_run(tx):
    with notices(tx) as heard:
        create(tx, fields=FIELDS, rating_column="rating")
        ((_, statement),) = heard
        assert statement == "CREATE INDEX CONCURRENTLY ON public.events (user_id) INCLUDE (item_id, rating);"
        tx.execute(statement.replace("CONCURRENTLY", ""))
        create(tx, "second", fields=FIELDS)
    assert len(heard) == 1


@pytest.mark.parametrize("name", ["user", "items", "model", "v"])
def test_a_name_may_be_a_keyword_or_one_that_the_sql_uses(tx, name):
    before = schemas(tx)
    assert ids(create(tx, name, fields=FIELDS).fit().recommend(1, filter={"store": "a"})) == [3, 2]
    call(tx, "cbf", "drop_recommender", name)
    assert schemas(tx) == before


@pytest.mark.parametrize(
    ("key", "reference", "declared"),
    [("smallint", "bigint", "bigint"), ("varchar(9)", "text", "text"), ("code", "varchar", "text")],
)
def test_functions_are_typed_to_the_keys(tx, key, reference, declared):
    tx.execute(f"""
        DROP VIEW item_view; CREATE DOMAIN code AS text NOT NULL;
        ALTER TABLE items ALTER id TYPE {key}; ALTER TABLE events ALTER item_id TYPE {reference};
    """)
    create(tx, fields=FIELDS).fit()
    query = "SELECT title, pg_typeof(item_id)::text FROM shop.recommend(1, 1) JOIN items ON id = item_id"
    assert tx.execute(query).fetchall() == [("black tea", declared)]


def test_a_tenant_must_be_named_and_keeps_history_candidates_and_popularity_inside(tx):
    tx.execute("INSERT INTO items (id, title, store) VALUES (4, 'green tea', 'b'), (5, 'cocoa', 'b'), (6, 'tea', NULL)")
    tx.execute("INSERT INTO events VALUES (2, 5), (3, 6)")
    shop = create(tx, fields=FIELDS, options={"tenant_column": "store"}).fit()
    assert ids(shop.recommend(1, tenant="a")) == ids(shop.similar_items(1)) == [3, 2]
    assert [tuple(row)[1:] for row in shop.recommend(1, tenant="b")] == [(5, 1, "popular"), (4, 0, "popular")]
    assert ids(shop.recommend(1, tenant="a", among=[3, 4, 6])) == [3]
    assert shop.recommend(1, tenant="c") == []
    assert [row.user_id for row in shop.audience(4)] == [2]
    for function in (shop.recommend, shop.scores, shop.taste):
        with refused(tx, "22023", "tenant is missing"):
            function(1)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("CREATE VIEW mail AS SELECT * FROM shop.recommend(1)", "view mail"),
        ("CREATE MATERIALIZED VIEW copied AS SELECT user_id FROM shop.profiles", "copied"),
        ("CREATE TABLE sent (best shop.recommendation[])", "sent"),
        ("CREATE FUNCTION best() RETURNS bigint RETURN (SELECT item_id FROM shop.recommend(1, 1))", "best"),
        ("CREATE TABLE shop.notes (body text)", "shop.notes"),
        ("CREATE FUNCTION shop.mine() RETURNS int RETURN 1", "shop.mine"),
    ],
)
def test_dropping_refuses_to_take_the_applications_objects_along(tx, statement, named):
    create(tx, fields=FIELDS)
    tx.execute(statement)
    with refused(tx, "2BP01", named):
        call(tx, "cbf", "drop_recommender", "shop")


def test_dropping_leaves_the_tables_and_other_recommenders_and_never_takes_another_schema(tx):
    create(tx, fields=FIELDS).fit()
    other = create(tx, "other", fields=FIELDS).fit()
    call(tx, "cbf", "drop_recommender", "shop")
    call(tx, "cbf", "drop_recommender", "public", if_exists=True)
    for name in ("shop", "public"):
        with refused(tx, "42704", name):
            call(tx, "cbf", "drop_recommender", name)
    assert column(tx, "SELECT name FROM cbf.recommenders") == ["other"]
    assert ids(other.recommend(1)) == [3, 2]


def test_the_applications_migrations_go_through_and_reads_follow_them(tx):
    shop = create(tx, fields=FIELDS).fit()
    for _ in range(7):
        assert ids(shop.recommend(1)) == [3, 2]
    tx.execute("""
        DROP VIEW item_view;
        ALTER TABLE items ALTER id TYPE bigint, ALTER price TYPE numeric, DROP sold, ADD cold boolean;
        UPDATE items SET cold = id = 2;
    """)
    assert ids(shop.recommend(1, filter={"cold": True})) == [2]
    tx.execute("""
        CREATE TABLE parted (LIKE events) PARTITION BY HASH (user_id);
        CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO parted VALUES (1, 3);
        ALTER TABLE events RENAME TO old_events;
        ALTER TABLE parted RENAME TO events;
    """)
    assert ids(shop.recommend(1)) == [1, 2]
    tx.execute("DROP TABLE old_events")


def test_every_public_object_has_a_comment(tx):
    create(tx, fields=FIELDS)
    objects = tx.execute("""
        SELECT o.identity, obj_description(m.oid, m.tableoid::regclass::text)
        FROM (
            SELECT tableoid, oid, pronamespace, proname FROM pg_proc
            UNION ALL SELECT tableoid, oid, relnamespace, relname FROM pg_class WHERE relkind IN ('v', 'm')
            UNION ALL SELECT tableoid, oid, oid, nspname FROM pg_namespace
            UNION ALL SELECT t.tableoid, t.oid, typnamespace, typname FROM pg_type t, pg_class c
                WHERE c.oid = t.typrelid AND c.relkind = 'c'
        ) AS m (tableoid, oid, schema, name), pg_identify_object(m.tableoid, m.oid, 0) AS o
        WHERE m.schema::regnamespace::text IN ('cbf', 'shop') AND m.name !~ '^_'
    """).fetchall()
    assert len(objects) > 15
    assert [name for name, comment in objects if not comment] == []


def test_every_table_is_logged_and_has_a_primary_key(tx):
    create(tx, fields=FIELDS)
    query = """
        SELECT DISTINCT relpersistence = 'p'
            AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
        FROM pg_class AS c
        WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('cbf', 'shop', 'cbf_shop')
    """
    assert column(tx, query) == [True]
