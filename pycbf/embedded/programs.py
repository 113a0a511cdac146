"""Fetches PostgreSQL and pgvector from conda-forge."""

import shutil
from pathlib import Path

from pycbf.embedded.system import home, locked, prepare_home, readable_by_all
from pycbf.errors import CbfError
from pycbf.progress import SILENT, Progress

VERSIONS = ("16", "17", "18")
DEFAULT_VERSION = "18"


def programs(version: str = DEFAULT_VERSION, progress: Progress = SILENT) -> Path:
    """The folder of one major version of PostgreSQL with pgvector, fetched on first use."""
    if version not in VERSIONS:
        raise CbfError(f'there is no embedded PostgreSQL "{version}"', f"Choose from {', '.join(VERSIONS)}.")
    prepare_home(home())
    prefix = programs_folder(version)
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    with locked(home()), readable_by_all():
        if not complete.exists():
            progress.note(f"Fetching PostgreSQL {version} and pgvector from conda-forge into {prefix}.")
            shutil.rmtree(prefix, ignore_errors=True)
            with progress.step("Fetching PostgreSQL"):
                _fetch(version, prefix)
            complete.touch()
    return prefix


def programs_folder(version: str) -> Path:
    return home() / f"postgresql-{version}"


def package_cache() -> Path:
    """Unpacked packages. Programs are hard links to these, so they take little room of their own."""
    return home() / "cache/packages"


def _fetch(version: str, prefix: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {version}.*", "pgvector >=0.7"],
            gateway=rattler.Gateway(cache_dir=home() / "cache/index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=package_cache(), show_progress=False)

    try:
        # A notebook already runs an event loop in the caller's thread.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, solve_and_install()).result()
    except Exception as error:  # rattler's errors share no other base
        shutil.rmtree(prefix, ignore_errors=True)
        raise CbfError(
            f"could not fetch PostgreSQL {version} from conda-forge: {error}",
            "Check the network and the free disk space, or name a server of your own with --dsn.",
        ) from error
