"""Following the application's own migrations, in SQL and from Alembic."""

import io

import psycopg
import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config

from pycbf.store.install import install
from tests.operations.helpers import log_in, new_role, small_shop
from tests.support.api import Api, call, column, ids, notices, refused
from tests.support.reads import results


def test_rebind_follows_renames_and_keeps_the_model(admin):
    install(admin)
    shop = small_shop(admin, rating_column="rating", options={"like_threshold": 2, "eligible": {"in_stock": True}})
    before = [shop.recommend(user) for user in range(12)]
    admin.execute("""
        CREATE SCHEMA "Stock"; ALTER TABLE items SET SCHEMA "Stock"; ALTER TABLE "Stock".items RENAME id TO "Key";
        ALTER TABLE "Stock".items RENAME in_stock TO on_sale;
        ALTER TABLE events RENAME TO log; ALTER TABLE log RENAME user_id TO who;
    """)
    changes = {"items": '"Stock".items', "item_key": "Key", "interactions": "log", "user_column": "who"}
    with refused(admin, "42703", "in_stock"):
        call(admin, "cbf", "rebind", "shop", **changes)
    call(admin, "cbf", "rebind", "shop", **changes, options={"eligible": {"on_sale": True}})
    for user, rows in enumerate(before):
        assert [pytest.approx(tuple(row), abs=2e-6) for row in shop.recommend(user)] == [tuple(row) for row in rows]

    admin.execute('ALTER TABLE log DROP rating; ALTER TABLE "Stock".items RENAME title TO name')
    call(admin, "cbf", "rebind", "shop", rating_column="", fields={"name": "text"}, options={"like_threshold": None})
    assert shop.recommend(1)[0].source == "content"
    with pytest.raises(psycopg.errors.UndefinedColumn, match="title"):
        shop.sync()
    assert shop.fit().recommend(1)[0].source == "content"


def test_rebind_follows_a_new_key_type_and_keeps_the_owner_grants_and_embeddings(admin):
    install(admin)
    shop, owner, app = small_shop(admin), new_role(admin), new_role(admin)
    admin.execute(f"GRANT SELECT ON items, events TO {owner}, {app}")
    call(admin, "cbf", "set_owner", "shop", owner)
    call(admin, "cbf", "grant_usage", "shop", app)
    before = ids(shop.recommend(1))
    admin.execute("""
        INSERT INTO cbf_shop.embeddings VALUES ('model', 'digest', 'paid for');
        CREATE VIEW mail AS SELECT * FROM shop.recommend(1);
        ALTER TABLE events ALTER user_id TYPE text USING 'u' || user_id;
    """)
    with refused(admin, "42804", "rebind"):
        shop.alter(options={})
    with refused(admin, "2BP01", "view mail"):
        call(admin, "cbf", "rebind", "shop")
    admin.execute("DROP VIEW mail")

    with log_in(admin, owner) as worker, log_in(admin, app) as reader:
        with notices(worker) as heard:
            call(worker, "cbf", "rebind", "shop")
        assert [hint for _, hint in heard] == ["Run: pycbf fit shop"]
        assert column(worker, "SELECT embedding FROM cbf_shop.embeddings") == [b"paid for"]
        Api(worker, "shop").fit()
        assert ids(Api(reader, "shop").recommend("u1")) == before
        assert column(reader, "SELECT has_table_privilege('shop.profiles', 'SELECT')") == [False]


def test_changing_options_waits_for_no_reader(admin):
    install(admin)
    shop = small_shop(admin)
    with log_in(admin, "postgres") as reader, reader.transaction():
        results(reader)
        admin.execute("SET lock_timeout = '100ms'")
        shop.alter(options={"eligible": {"id": 3}})
    assert ids(shop.recommend(9999)) == [3]


ENVIRONMENT = """
from alembic import context
import pycbf.alembic

if context.is_offline_mode():
    context.configure(dialect_name="postgresql", literal_binds=True, dialect_opts={"paramstyle": "named"})
else:
    context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
"""
AWKWARD = "100% :cotton %(s)s o'hara \\ \t é"
REVISION = f"""
from alembic import op

revision, down_revision = "1", None

def upgrade():
    op.install_cbf()
    op.install_cbf()
    op.execute("CREATE TABLE goods (id int PRIMARY KEY, title text); CREATE TABLE events (user_id int, item_id int)")
    op.create_recommender("shop", "goods", "events", fields={{"title": "text"}})
    op.rename_table("goods", "items")
    op.rebind_recommender("shop", items="items")
    op.alter_recommender("shop", options={{"eligible": {{"title": {{"ne": {AWKWARD!r}}}}}}})
    op.set_recommender_owner("shop", "postgres")
    op.grant_recommender_usage("shop", "pg_monitor")
    op.grant_recommender_usage("shop", "public")
    op.revoke_recommender_usage("shop", "public")

def downgrade():
    op.drop_recommender("shop", if_exists=True)
"""


@pytest.mark.parametrize("offline", [False, True])
def test_an_applications_alembic_revision_manages_a_recommender(admin, tmp_path, offline):
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(ENVIRONMENT)
    (tmp_path / "versions" / "1.py").write_text(REVISION, "utf-8")
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(admin.info.dsn), poolclass=sqlalchemy.NullPool
    )

    def migrate(action, start, target):
        with engine.begin() as connection:
            config = Config(output_buffer=io.StringIO(), attributes={"connection": connection})
            config.set_main_option("script_location", str(tmp_path))
            action(config, f"{start}:{target}" if offline else target, sql=offline)
        admin.execute(config.output_buffer.getvalue().encode())

    migrate(command.upgrade, "base", "head")
    assert admin.execute("SELECT items, options FROM cbf.recommenders").fetchall() == [
        ("public.items", {"eligible": {"title": {"ne": AWKWARD}}})
    ]
    users = "SELECT has_schema_privilege(r, 'shop', 'USAGE') FROM unnest('{pg_monitor, public}'::name[]) AS r"
    assert column(admin, users) == [True, False]
    migrate(command.downgrade, "head", "base")
    assert column(admin, "SELECT name FROM cbf.recommenders") == []
