"""Putting cbf into a server, as an extension or as plain objects."""

import io
import subprocess
from pathlib import Path

from pycbf.errors import CbfError
from pycbf.store import scripts
from pycbf.store.statements import Connection, statement, transaction


def installed(connection: Connection) -> bool:
    """Whether the database has cbf, by either kind of install."""
    with transaction(connection) as cursor:
        return bool(cursor.execute(statement("installed")).fetchall()[0][0])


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
    """The plain install, for servers whose files are out of reach. Does nothing if it is up to date."""
    with transaction(connection) as cursor:
        cursor.execute(statement("lock_install"))
        _, is_plain = cursor.execute(statement("installed")).fetchall()[0]
        version = cursor.execute(statement("plain_version")).fetchall()[0][0] if is_plain else None
        cursor.execute(script(version).encode())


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
