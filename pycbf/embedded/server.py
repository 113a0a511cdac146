"""The user's own embedded server, whose data lasts."""

import os

import psycopg

from pycbf.embedded.cluster import Cluster
from pycbf.embedded.programs import DEFAULT_VERSION, VERSIONS, programs, programs_folder
from pycbf.embedded.system import home, locked, readable_by_all
from pycbf.progress import SILENT, Progress
from pycbf.store.install import install_extension, is_behind, release, upgrade


def chosen_version() -> str:
    return os.environ.get("PYCBF_POSTGRES") or DEFAULT_VERSION


def start(progress: Progress = SILENT) -> Cluster:
    """The embedded server, running and with cbf ready. Fetches, creates and starts whatever is missing."""
    version = chosen_version()
    programs(version, progress)
    cluster = _cluster(version)
    cluster.start()
    with locked(cluster.folder), psycopg.connect(cluster.dsn, autocommit=True) as connection:
        found = release(connection)
        if not found or is_behind("cbf in the embedded server", found):
            with readable_by_all():
                install_extension(str(cluster.bin("pg_config")))
            if found:
                upgrade(connection)
                progress.note(f"Upgraded the embedded server from cbf {found}.")
            else:
                connection.execute("CREATE EXTENSION cbf CASCADE")
    return cluster


def stop() -> list[Cluster]:
    """Stop the embedded server of every version, and return those that were running."""
    return [cluster for cluster in map(_cluster, VERSIONS) if cluster.stop()]


def _cluster(version: str) -> Cluster:
    return Cluster(home() / f"server-{version}", programs_folder(version))
