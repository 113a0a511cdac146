"""Roles, grants and row-level security."""

import re

import psycopg
import pytest

from pycbf.jobs.fit import fit
from pycbf.store.install import install
from tests.conftest import database
from tests.operations.helpers import denied, log_in, new_role, small_shop
from tests.support.api import Api, call, column, create, ids, notices, refused
from tests.support.reads import results

# Whatever is hidden has "secret" in its key and its words. `shared` has one visible row and one hidden.
WORLD = """
    CREATE TABLE items (id text PRIMARY KEY, title text, store text, open boolean);
    CREATE TABLE events (user_id text, item_id text, open boolean);
    INSERT INTO items SELECT 'item' || n, format('tea kind%s blend%s', n % 4, n % 7), 'town', true
    FROM generate_series(1, 30) AS n;
    INSERT INTO items SELECT 'secret' || n, format('tea kind%s secretword%s', n % 4, n % 3),
        CASE WHEN n > 7 THEN 'secretstore' ELSE 'town' END, false
    FROM generate_series(1, 10) AS n;
    INSERT INTO events VALUES ('ann', 'item1', true), ('ann', 'item2', true), ('bob', 'item2', true),
        ('shared', 'item3', true), ('shared', 'item4', false), ('shared', 'secret2', false),
        ('shared', 'secret9', false);
    INSERT INTO events SELECT 'secretuser' || n % 5, id, false
    FROM (SELECT id, row_number() OVER () AS n FROM items) AS i;
    ALTER TABLE items ENABLE ROW LEVEL SECURITY;
    ALTER TABLE events ENABLE ROW LEVEL SECURITY;
    CREATE POLICY open ON items USING (open);
    CREATE POLICY open ON events USING (open);
    CREATE VIEW item_view WITH (security_invoker) AS TABLE items;
    CREATE VIEW event_view WITH (security_invoker) AS TABLE events;
"""
FIELDS = {"title": {"kind": "text", "preset": "sklearn"}}
SETUPS = {
    "tables": {},
    "views with tenants": {
        "items": "item_view",
        "interactions": "event_view",
        "item_key": "id",
        "options": {"tenant_column": "store"},
    },
    "trained": {"options": {"strategy": "weighted", "factors": 2}},
}
USERS = ["ann", "shared", "secretuser1", "nobody"]
ITEMS = ["item4", "secret2", "secret9"]
SAMPLES = {
    "user_id": USERS, "who": USERS, "one_user": USERS, "item_id": ITEMS, "key": ITEMS, "one_item": ITEMS,
    "liked": [["item1"], ["secret2"]], "item_ids": [["item1", "secret2"]], "holders": [["item1", "secret2"]],
    "features": [None, ["secretword1"]], "k": [100], "depth": [100], "weights": ["{1, 1}"], "all_users": [True],
    "all_items": [True], "place": range(20), "slots": [f"{set(range(40))}"], "scores": [f"{set(range(40))}"],
    "exact": [False, True], "effort": [1], "relation": ["items"],
}  # fmt: skip


@pytest.fixture(scope="module", params=SETUPS)
def world(request, cluster):
    """A superuser's and an application's connection, where default privileges give the application everything."""
    with database(cluster.dsn) as dsn, psycopg.connect(dsn, autocommit=True) as db:
        install(db)
        role = new_role(db)
        for kind in ("TABLES", "SCHEMAS", "ROUTINES"):
            db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}")
        db.execute(WORLD)
        create(db, fields=FIELDS, **SETUPS[request.param]).fit()
        call(db, "cbf", "grant_usage", "shop", role)
        with log_in(db, role) as app:
            yield db, app, "town" if "tenants" in request.param else None


def readable_relations(db):
    """The text of all that the role can select, by relation."""
    query = """
        SELECT attrelid::regclass::text, string_agg(quote_ident(attname), ', ') FROM pg_attribute, pg_class AS c
        WHERE c.oid = attrelid AND relnamespace::regnamespace::text IN ('cbf', 'shop', 'cbf_shop') AND attnum > 0
            AND relkind IN ('r', 'v', 'm') AND has_column_privilege(c.oid, attnum, 'SELECT')
        GROUP BY 1
    """
    return {
        name: " ".join(column(db, f"SELECT ROW({columns})::text FROM {name}"))
        for name, columns in db.execute(query).fetchall()
    }


def function_answers(db, tenant):
    """The text of what each function returns for every mix of the samples, other arguments left to default or NULL."""
    functions = db.execute("""
        SELECT oid::regproc::text, coalesce(proargnames[:pronargs], '{}'), proargtypes::regtype[]::text[],
            pronargs - pronargdefaults
        FROM pg_proc WHERE pronamespace::regnamespace::text IN ('shop', 'cbf_shop') AND prokind = 'f'
            AND has_function_privilege(oid, 'EXECUTE')
    """).fetchall()
    scope = [tenant, "secretstore"] if tenant else [None, ""]
    samples = SAMPLES | {"tenant": scope, "one_tenant": scope, "scope": scope}
    answers = {}
    for function, names, types, required in functions:
        calls = [[]]
        for place, (name, kind) in enumerate(zip(names, types, strict=True)):
            if kind == "cbf_shop.state":
                calls = [[*given, f'"{name}" => cbf_shop.fitted()'] for given in calls]
            elif name in samples or place < required:
                values = [psycopg.sql.quote(value) for value in samples.get(name, [None])]
                calls = [[*given, f'"{name}" => {value}::{kind}'] for given in calls for value in values]
        for given in calls:
            try:
                rows = column(db, f"SELECT {function}({', '.join(given)})::text")
            except psycopg.Error:
                continue
            # A function may hand back the key that it was given.
            echoes = re.findall(r"secret\w*", " ".join(given))
            words = [word for word in re.findall(r"\w+", " ".join(filter(None, rows))) if word not in echoes]
            answers[function] = " ".join([answers.get(function, ""), *words])
    return answers


def leaks(found):
    return {name for name, text in found.items() if "secret" in text}


def test_no_table_or_view_shows_a_hidden_item_word_tenant_or_user(world):
    db, app, _ = world
    found = readable_relations(app)
    assert leaks(found) == set()
    assert {"cbf_shop.vectors", "cbf_shop.shortlists", "shop.features"} <= leaks(readable_relations(db)) & set(found)
    assert "shop.profiles" not in found
    # A profile that a hidden interaction has shaped is hidden, although its user is not.
    for relation in ("shortlists", "likeliest_users"):
        assert column(app, f"SELECT DISTINCT user_id FROM cbf_shop.{relation} ORDER BY 1") == ["ann", "bob"]
    assert column(app, "SELECT count(DISTINCT slot) FROM cbf_shop.neighbours") == [30]


def test_no_function_shows_a_hidden_item_word_tenant_or_user(world):
    db, app, tenant = world
    found = function_answers(app, tenant)
    assert leaks(found) == set()
    public = set(
        column(db, "SELECT oid::regproc::text FROM pg_proc WHERE prokind = 'f' AND pronamespace = 'shop'::regnamespace")
    )
    assert all(found[function].strip() for function in public)
    # The same calls do find secrets for a role that may see them.
    assert public <= leaks(function_answers(db, tenant))


def test_a_restricted_role_gets_full_pages_from_the_history_that_it_sees(world):
    db, app, tenant = world
    mine, whole = Api(app, "shop"), Api(db, "shop")
    visible = column(app, "SELECT id FROM items")
    for user, liked in [("ann", ["item1", "item2"]), ("shared", ["item3"])]:
        expected = whole.recommend_for(liked, among=visible, strategy="content", tenant=tenant)
        found = mine.recommend(user, strategy="content", tenant=tenant)
        assert len(found) == 10
        assert [row.score for row in found] == pytest.approx([row.score for row in expected], abs=2e-6)
    assert mine.recommend("secretuser1", tenant=tenant) == mine.recommend("nobody", tenant=tenant)
    assert mine.taste("secretuser1", tenant=tenant) == mine.explain("ann", "secret2") == []
    assert mine.item_features("item1") == whole.item_features("item1")
    assert mine.recommend_for(features=["secretword1"], tenant=tenant) == mine.recommend_for(
        features=["unheardof"], tenant=tenant
    )


def test_a_profile_made_of_a_hidden_item_is_hidden_although_the_interactions_are_open(world):
    db, app, tenant = world
    db.execute("ALTER TABLE events DISABLE ROW LEVEL SECURITY")
    try:
        for relation in ("shortlists", "likeliest_users"):
            assert column(app, f"SELECT DISTINCT user_id FROM cbf_shop.{relation} ORDER BY 1") == ["ann", "bob"]
        assert "secret" not in str(Api(app, "shop").taste("shared", 100, tenant=tenant))
    finally:
        db.execute("ALTER TABLE events ENABLE ROW LEVEL SECURITY")


def test_a_callers_own_functions_and_operators_do_not_open_the_guards(world):
    db, app, _ = world
    with app.transaction(force_rollback=True):
        db.execute("CREATE SCHEMA own")
        app.execute("""
            CREATE FUNCTION own.yes(text, text) RETURNS boolean RETURN true;
            CREATE OPERATOR own.= (FUNCTION = own.yes, LEFTARG = text, RIGHTARG = text);
            CREATE FUNCTION own.row_security_active(regclass) RETURNS boolean RETURN false;
            SET LOCAL search_path = own, pg_catalog;
        """)
        for relation in (
            "vectors",
            "popularity",
            "shortlists",
            "likeliest_users",
            "visible_vectors",
            "vocabulary",
            "tenants",
        ):
            assert "secret" not in str(column(app, f"SELECT r::text FROM cbf_shop.{relation} AS r"))


def test_an_application_role_cannot_write_run_jobs_or_change_the_recommender(world):
    _, app, _ = world
    for statement in [
        "DELETE FROM cbf_shop.vectors",
        "UPDATE cbf_shop.state SET effort = 0",
        "CREATE TABLE shop.mine ()",
        "CALL shop.refresh()",
        "SELECT cbf.alter_recommender('shop')",
        "SELECT cbf.rebind('shop')",
        "SELECT cbf.drop_recommender('shop')",
        "SELECT cbf.grant_usage('shop', 'public')",
        f"SELECT cbf.set_owner('shop', '{app.info.user}')",
    ]:
        with denied(app):
            app.execute(statement)


@pytest.mark.parametrize("relations", [("items", "events"), ("item_view", "event_view"), ("owned_view", "events")])
def test_a_job_that_cannot_see_every_row_fails(admin, relations):
    install(admin)
    owner = new_role(admin)
    admin.execute(f"ALTER DATABASE {admin.info.dbname} OWNER TO {owner}")
    with log_in(admin, owner) as db:
        db.execute(WORLD + "CREATE VIEW owned_view AS TABLE items")
        shop = create(db, "shop", *relations, item_key="id", fields=FIELDS).fit()
        db.execute("ALTER TABLE items FORCE ROW LEVEL SECURITY")
        for job in (shop.fit, shop.refresh, shop.refresh_in_sql):
            with denied(db, "row-level security"):
                job()
        assert set(ids(shop.recommend("ann", 100))) == {f"item{n}" for n in range(3, 31)}


def test_a_job_role_and_an_application_role_need_only_select_on_the_two_tables(admin):
    admin.execute("CREATE EXTENSION vector; ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON ROUTINES FROM public")
    install(admin)
    shop = small_shop(admin)
    jobs, app = new_role(admin), new_role(admin)
    with notices(admin) as heard:
        call(admin, "cbf", "set_owner", "shop", jobs)
        call(admin, "cbf", "grant_usage", "shop", app)
    assert [hint for _, hint in heard] == [f"GRANT SELECT ON public.items, public.events TO {r};" for r in (jobs, app)]
    admin.execute("".join(hint for _, hint in heard))
    shop.alter(options={"dislike_weight": 1})
    assert column(admin, "SELECT current_user = session_user") == [True]

    with log_in(admin, jobs) as worker, log_in(admin, app) as reader:
        fit(worker, "shop")
        admin.execute("INSERT INTO events (user_id, item_id) VALUES (1, 50)")
        assert Api(worker, "shop").refresh().shortlists == 1
        assert results(reader) == results(admin)

        # Plans that were made before there was a policy obey it.
        best = ids(Api(reader, "shop").recommend(1))[0]
        admin.execute(f"ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON items USING (id <> {best})")
        assert best not in ids(Api(reader, "shop").recommend(1)) + column(
            reader, "SELECT item_id FROM cbf_shop.vectors"
        )

        call(worker, "cbf", "revoke_usage", "shop", app)
        with denied(reader):
            Api(reader, "shop").recommend(1)
        with refused(worker, "42704", "no role"):
            call(worker, "cbf", "grant_usage", "shop", "x; DROP TABLE items")
        with refused(worker, "42501", "not a member"):
            call(worker, "cbf", "set_owner", "shop", app)
    admin.execute(f"REVOKE ALL ON items, events FROM {app}; DROP ROLE {app}")
