"""Upgrades to a generated next version, made in a copy of the sources."""

import re
import shutil
import tomllib

import psycopg
import pytest

from pycbf.cli import main
from pycbf.embedded import server
from pycbf.errors import CbfError
from pycbf.store import scripts
from pycbf.store.install import install, install_extension, release, script, upgrade
from tests.conftest import POSTGRES_VERSION, ROOT
from tests.operations.helpers import catalogue, denied, log_in, new_role, small_shop
from tests.support.api import Api, call, column, create, notices, refused
from tests.support.reads import results
from tests.support.shop import MIXED

NEXT = "99.0.0"
REVISION = f"""
from alembic import op
from pycbf.store import scripts
revision, down_revision = "{NEXT}", "{scripts.version()}"
def upgrade():
    op.get_context().impl.static_output(scripts.upgrade())
"""


def replace(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@pytest.fixture
def sources(tmp_path, monkeypatch, server_programs):
    """A copy of the sources, which pycbf now reads, in which the present version is released."""
    for folder in ("sql", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with monkeypatch.context() as patch:
        patch.setattr(scripts, "SOURCES", tmp_path)
        patch.setattr(scripts, "SQL", tmp_path / "sql")
        scripts.freeze()
        yield tmp_path
    for path in server_programs.glob(f"share/**/cbf--*{NEXT}.sql"):
        path.unlink()
    install_extension(str(server_programs / "bin/pg_config"))


def raise_version(sources):
    replace(sources / "sql/cbf.control", scripts.version(), NEXT)
    (sources / "migrations/versions/9999_next.py").write_text(REVISION)


def write_next_version(sources):
    """It has a new table, column, function and policy, and changes signatures and names at every level."""
    raise_version(sources)
    sql = sources / "sql"
    (sql / "recommender/tables/999_next.sql").write_text("""
        CREATE TABLE _model_.notes (item_id _item_key_ PRIMARY KEY);
        CREATE TABLE _model_.private (user_id _user_key_ PRIMARY KEY);
        ALTER TABLE _model_.vectors ADD note text;
    """)
    (sql / "recommender/99_next.sql").write_text(
        "DROP POLICY IF EXISTS visible ON _model_.notes;\n"
        "CREATE POLICY visible ON _model_.notes FOR SELECT USING (_model_.sees_item(item_id));\n"
        "CREATE OR REPLACE FUNCTION _api_.noted() RETURNS bigint RETURN (SELECT count(*) FROM _model_.notes);\n"
    )
    for pattern, old, new in [
        ("recommender/*.sql", "_model_.sees_item(key _item_key_", "_model_.sees_item(key _item_key_, x int DEFAULT 0"),
        (
            "recommender/*.sql",
            "item_features(item_id _item_key_,",
            "item_features(item_id _item_key_, x int DEFAULT 0,",
        ),
        ("recommender/*.sql", "_model_.neighbours_size", "_model_.neighbours_kept"),
        ("functions/*.sql", "cbf._primary_key", "cbf._key_of"),
        ("functions/*.sql", "if_exists boolean DEFAULT FALSE", "if_exists boolean DEFAULT FALSE, x int DEFAULT 0"),
    ]:
        paths = [path for path in sql.glob(pattern) if old in path.read_text("utf-8")]
        assert paths, old
        for path in paths:
            replace(path, old, new)


def put_in(db, kind):
    return install(db) if kind == "plain" else db.execute("CREATE EXTENSION cbf CASCADE")


def share(db, owner, app):
    call(db, "cbf", "set_owner", "shop", owner)
    call(db, "cbf", "grant_usage", "shop", app)


@pytest.mark.parametrize("kind", ["extension", "plain"])
def test_an_upgraded_install_keeps_its_results_and_equals_a_fresh_one_of_either_kind(kind, admin, cluster, sources):
    owner, app = new_role(admin), new_role(admin)
    put_in(admin, kind)
    shop = small_shop(admin)
    admin.execute(
        f"GRANT SELECT ON items, events TO {owner}, {app}; CREATE VIEW mail AS SELECT * FROM shop.recommend(1)"
    )
    share(admin, owner, app)
    before, mail = results(admin), column(admin, "SELECT item_id FROM mail")

    write_next_version(sources)
    with pytest.raises(CbfError, match="pycbf upgrade"):
        shop.fit()
    if kind == "extension":
        with pytest.raises(CbfError, match="install --extension"):
            upgrade(admin)
    install_extension(str(cluster.bin("pg_config")))
    if kind == "extension":
        admin.execute("ALTER EXTENSION cbf UPDATE")
        assert results(admin) == before
        with log_in(admin, app) as reader, notices(reader) as heard:
            reader.execute("CALL cbf.upgrade_recommenders()")
        assert heard == [('recommender "shop" was not upgraded', f"Call this again as its owner, {owner}.")]
        admin.execute("CALL cbf.upgrade_recommenders()")
    else:
        with pytest.raises(SystemExit, match="0"):
            main(["upgrade", "--dsn", admin.info.dsn])

    assert column(admin, "SELECT release FROM cbf.recommenders") == [release(admin)] == [upgrade(admin)] == [NEXT]
    assert column(admin, "SELECT item_id FROM mail") == mail
    with log_in(admin, app) as reader:
        assert results(reader) == before
        assert column(reader, "SELECT shop.noted()") == [0]
        with denied(reader):
            reader.execute("TABLE cbf_shop.private")

    upgraded = catalogue(admin)
    admin.execute("DROP SCHEMA shop, cbf_shop, cbf CASCADE")
    put_in(admin, "plain" if kind == "extension" else "extension")
    create(admin, items="public.items", interactions="public.events", fields=MIXED)
    share(admin, owner, app)
    assert catalogue(admin) ^ upgraded == set()


def test_an_upgrade_of_functions_alone_waits_for_no_reader_and_an_older_client_refuses_it(admin, sources):
    install(admin)
    shop, old = small_shop(admin), scripts.version()
    raise_version(sources)
    replace(sources / "sql/recommender/70_recommend.sql", "best unseen items", "very best unseen items")
    with log_in(admin, "postgres") as reader, reader.transaction():
        before = results(reader)
        upgrade(admin)
        assert results(reader) == before
    assert "very best" in column(admin, "SELECT obj_description('shop.recommend'::regproc)")[0]

    replace(sources / "sql/cbf.control", NEXT, old)
    for action in (shop.fit, lambda: install(admin), lambda: upgrade(admin)):
        with pytest.raises(CbfError, match=f"{NEXT}, which is newer"):
            action()


def test_an_upgrade_that_needs_a_lock_gives_way_to_a_reader(admin, sources):
    install(admin)
    small_shop(admin)
    old = scripts.version()
    write_next_version(sources)
    with log_in(admin, "postgres") as reader, reader.transaction():
        results(reader)
        with pytest.raises(psycopg.errors.LockNotAvailable):
            upgrade(admin)
    assert release(admin) == old


def test_a_hosted_database_shares_rebinds_and_upgrades_without_a_superuser_or_search_path(admin, sources):
    boss = new_role(admin, "CREATEROLE")
    admin.execute(f"""
        ALTER DATABASE {admin.info.dbname} OWNER TO {boss}; ALTER DATABASE {admin.info.dbname} SET search_path = '';
        CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO public; CREATE EXTENSION vector SCHEMA extensions;
    """)
    with log_in(admin, boss) as db:
        install(db)
        db.execute("SET search_path = public")
        small_shop(db)
        owner, app = new_role(db), new_role(db)
        db.execute(f"GRANT SELECT ON items, events TO {owner}, {app}; GRANT {owner} TO {boss}; RESET search_path")
        share(db, owner, app)
        write_next_version(sources)
        upgrade(db)
        db.execute("""
            ALTER TABLE public.items ENABLE ROW LEVEL SECURITY; CREATE POLICY everything ON public.items USING (true);
            ALTER TABLE public.events RENAME TO log; SELECT cbf.rebind('shop', interactions => 'public.log');
        """)
        with log_in(admin, app) as reader:
            assert results(reader)[:-1] == results(db)[:-1]


def test_an_upgrade_that_would_break_the_applications_view_changes_nothing(admin, sources):
    install(admin)
    small_shop(admin)
    admin.execute("CREATE VIEW words AS SELECT * FROM shop.item_features(1)")
    before = catalogue(admin)
    write_next_version(sources)
    with refused(admin, "2BP01", "view words"):
        upgrade(admin)
    assert catalogue(admin) == before


def test_the_embedded_server_follows_an_upgrade_of_the_package(sources, server_folder, server_programs, monkeypatch):
    (server_programs / ".complete").touch()
    (server_folder / f"postgresql-{POSTGRES_VERSION}").symlink_to(server_programs)
    monkeypatch.setenv("PYCBF_HOME", str(server_folder))
    monkeypatch.setenv("PYCBF_POSTGRES", POSTGRES_VERSION)
    try:
        with psycopg.connect(server.start().dsn, autocommit=True) as db:
            before = small_shop(db).recommend(1)
            write_next_version(sources)
            server.start()
            assert column(db, "SELECT release FROM cbf.recommenders") == [NEXT]
            assert Api(db, "shop").recommend(1) == before
    finally:
        server.stop()


def test_what_a_release_has_frozen_cannot_change(sources):
    replace(sources / "sql/recommender/70_recommend.sql", "best unseen", "very best unseen")
    with pytest.raises(ValueError, match="raise the version"):
        scripts.functions()
    raise_version(sources)
    scripts.functions()
    replace(sources / "sql/recommender/tables/001_model.sql", "only_row", "one_row")
    with pytest.raises(ValueError, match="add a new file"):
        scripts.functions()


def test_the_package_the_extension_and_the_last_revision_have_one_version():
    package = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall(r"^-- Running upgrade .*-> (\S+)", script(), re.MULTILINE)[-1] == package == scripts.version()
