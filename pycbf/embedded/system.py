"""The embedded server's place on this machine: its folders, their locks, and the user it runs as."""

import fcntl
import os
import pwd
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from pycbf.errors import CbfError

CHOOSE_ANOTHER_HOME = "Set PYCBF_HOME to another folder, or name a server of your own with --dsn."


def home() -> Path:
    """The folder of the server's programs and data."""
    if chosen := os.environ.get("PYCBF_HOME"):
        return Path(chosen).expanduser().resolve()
    # Root's own home is closed to the unprivileged user that runs the server.
    return Path("/var/lib/pycbf") if os.geteuid() == 0 else user_data_path("pycbf")


def server_account() -> pwd.struct_passwd | None:
    """The account to switch to, as PostgreSQL refuses to run as root. None for any other caller."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def run_as_server(command: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program as the server's user, without the caller's PG* variables, and capture its output."""
    if account := server_account():
        options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], **options}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    options = {"cwd": "/", "env": environment, **options}
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


def give_to_server(folder: Path) -> None:
    """Make a folder that only the server's user (and root) can enter."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if account := server_account():
        os.chown(folder, account.pw_uid, account.pw_gid, follow_symlinks=False)


def prepare_home(folder: Path) -> None:
    """Make the folder, and check that it is safe to run programs from and that the server can reach it."""
    if unsafe := set(str(folder)) & set('$`"\\\n'):
        # initdb and pg_ctl pass their own path through a shell.
        raise CbfError(f"PostgreSQL cannot run from {folder}, which contains {min(unsafe)!r}", CHOOSE_ANOTHER_HOME)
    try:
        with readable_by_all():
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CbfError(f"cannot make the folder {folder}: {error.strerror}", CHOOSE_ANOTHER_HOME) from error
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o002:
        raise CbfError(f"{folder} belongs to another user, or anyone can write to it", CHOOSE_ANOTHER_HOME)
    if (account := server_account()) and run_as_server(["test", "-x", folder]).returncode:
        raise CbfError(
            f'PostgreSQL cannot run as root, and the user "{account.pw_name}" cannot enter {folder}',
            "Unset PYCBF_HOME, or set it to a folder that every user can enter, such as /srv/pycbf.",
        )


@contextmanager
def readable_by_all() -> Iterator[None]:
    """Create files that the server's user can read, whatever the caller's umask."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process works on the folder. The lock ends with its holder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
