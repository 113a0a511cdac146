"""Putting cbf into a server, as an extension or as plain objects."""

import io
import subprocess
from pathlib import Path

from psycopg import sql

from pycbf.errors import CbfError
from pycbf.store import scripts
from pycbf.store.statements import Connection, Cursor, statement, transaction


def installed(connection: Connection) -> bool:
    """Whether the database has cbf, by either kind of install."""
    with transaction(connection) as cursor:
        return bool(cursor.execute(statement("installed")).fetchall()[0][0])


def release(connection: Connection) -> str | None:
    """The version of cbf that the database has, if any."""
    if not installed(connection):
        return None
    with transaction(connection) as cursor:
        return str(cursor.execute(statement("release")).fetchall()[0][0])


def required_release(connection: Connection) -> str:
    """The version of cbf that the database has. Refuses one without cbf."""
    if not (version := release(connection)):
        raise CbfError(
            f'cbf is not installed in database "{connection.info.dbname}"',
            "Run `pycbf install`, or CREATE EXTENSION cbf CASCADE.",
        )
    return version


def is_behind(what: str, version: str) -> bool:
    """Whether `version` is older than this client. Refuses a newer one, whose tables it might misread."""
    theirs, ours = ([int(part) for part in text.split(".")] for text in (version, scripts.version()))
    if theirs > ours:
        raise CbfError(
            f"{what} is at version {version}, which is newer than this pycbf ({scripts.version()})",
            "Upgrade the Python package pg-cbf.",
        )
    return theirs < ours


def require_current(what: str, version: str) -> None:
    if is_behind(what, version):
        raise CbfError(f"{what} is at version {version}, and this pycbf is {scripts.version()}", "Run `pycbf upgrade`.")


def script(after: str | None = None) -> str:
    """The plain install as SQL: the Alembic revisions that follow `after`, or all of them."""
    from alembic import command
    from alembic.config import Config

    output = io.StringIO()
    config = Config(output_buffer=output)
    config.set_main_option("script_location", str(scripts.SOURCES / "migrations").replace("%", "%%"))
    command.upgrade(config, f"{after}:head" if after else "head", sql=True)
    return output.getvalue()


def install(connection: Connection) -> None:
    """The plain install, for servers whose files are out of reach. Does nothing if it is there already."""
    with transaction(connection) as cursor:
        cursor.execute(statement("lock_install"))
        if version := _plain_version(cursor):
            require_current("cbf in this database", version)
        else:
            cursor.execute(script().encode())


def upgrade(connection: Connection) -> str:
    """Bring either kind of install, then the caller's recommenders, to this version. Returns the one that it found."""
    with transaction(connection) as cursor:
        cursor.execute(statement("lock_install"))
        found = required_release(connection)
        if is_behind("cbf in this database", found):
            if _plain_version(cursor):
                cursor.execute(script(found).encode())
            else:
                _update_extension(cursor)
        cursor.execute(statement("upgrade_recommenders"))
    return found


def _plain_version(cursor: Cursor) -> str | None:
    _, is_plain = cursor.execute(statement("installed")).fetchall()[0]
    return cursor.execute(statement("plain_version")).fetchall()[0][0] if is_plain else None


def _update_extension(cursor: Cursor) -> None:
    if not cursor.execute(statement("available"), [scripts.version()]).fetchall():
        raise CbfError(
            f"the server does not have the files of cbf {scripts.version()}",
            "Run `pycbf install --extension` on the server's machine, then upgrade again.",
        )
    cursor.execute(statement("update_extension", version=sql.SQL(scripts.version())))


def install_extension(pg_config: str = "pg_config") -> list[Path]:
    """Copy the extension's files to the server that `pg_config` belongs to."""
    try:
        shared = subprocess.run([pg_config, "--sharedir"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise CbfError(
            f"could not run {pg_config}: {error}",
            "Name the server's own pg_config with --pg-config. A hosted server takes plain `pycbf install`.",
        ) from None
    folder = Path(shared.strip()) / "extension"
    try:
        return scripts.write_extension(folder)
    except OSError as error:
        raise CbfError(
            f"could not write to {folder}: {error.strerror}",
            "Run it as a user who may, such as with sudo, or use plain `pycbf install`.",
        ) from None
