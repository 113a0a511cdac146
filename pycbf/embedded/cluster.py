"""One PostgreSQL cluster on a private socket."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from psycopg.conninfo import make_conninfo

from pycbf.embedded.system import give_to_server, locked, run_as_server
from pycbf.errors import CbfError

PORT = 5432  # only names the socket file: nothing listens on TCP
SUPERUSER = "postgres"
LONGEST_SOCKET_FOLDER = 103 - len(f"/.s.PGSQL.{PORT}")  # macOS has the shortest socket paths


class Cluster:
    """A server that runs `programs` and keeps its data, log and socket in `folder`.

    Only the server's user can enter the folder, which is why connections need no password.
    """

    def __init__(self, folder: Path, programs: Path, settings: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.programs = programs
        self.settings = dict(settings or {})
        self.data = folder / "data"
        self.log = folder / "server.log"

    @property
    def dsn(self) -> str:
        """The superuser's connection string for the database `postgres`."""
        host = self.folder if self._holds_socket else self._socket_folder_in_use()
        return make_conninfo(host=str(host), port=PORT, user=SUPERUSER, dbname="postgres")

    @property
    def running(self) -> bool:
        return self.data.exists() and self.run("pg_ctl", "status", "-D", self.data, check=False).returncode == 0

    def bin(self, name: str) -> Path:
        """The path of one of PostgreSQL's programs."""
        return self.programs / "bin" / name

    def run(
        self, name: str, *arguments: str | Path, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run one of PostgreSQL's programs as the server's user. Options go to `subprocess.run`."""
        done = run_as_server([self.bin(name), *arguments], **options)
        if check and done.returncode:
            raise CbfError(f"{name} failed: {done.stderr.strip()}", f"The server's files are in {self.folder}.")
        return done

    def start(self) -> None:
        """Start the server unless it runs, first making an empty cluster if `data` does not exist."""
        give_to_server(self.folder)
        with locked(self.folder):
            if not self.data.exists():
                self._initialise()
            if not self.running:
                self._launch()

    def stop(self, mode: str = "fast") -> bool:
        """Stop the server and keep its data. Says whether it was running."""
        if not self.folder.exists():
            return False
        with locked(self.folder):
            if not self.running:
                return False
            socket_folder = self._socket_folder_in_use()
            self.run("pg_ctl", "stop", "-D", self.data, "--mode", mode)
            self._release(socket_folder)
        return True

    def _initialise(self) -> None:
        # An interrupted initdb must not be taken for a cluster.
        draft = self.folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        # ICU sorts and folds case for every script, whichever locales the machine has.
        text = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=und"]
        if "--without-icu" in self.run("pg_config", "--configure").stdout:  # conda-forge's PostgreSQL 16
            text = ["--encoding=UTF8", "--locale=C.UTF-8"]
        sync = ["--no-sync"] if self.settings.get("fsync") == "off" else []
        self.run("initdb", "-D", draft, "--username", SUPERUSER, "--auth=trust", *text, *sync)
        draft.rename(self.data)

    def _launch(self) -> None:
        socket_folder = self.folder
        if not self._holds_socket:
            socket_folder = Path(tempfile.mkdtemp(prefix="pycbf-", dir="/tmp"))
            give_to_server(socket_folder)
        settings = {
            "listen_addresses": "",
            "port": str(PORT),
            "unix_socket_directories": f'"{socket_folder}"',
            **self.settings,
        }
        options = shlex.join(f"--{name}={value}" for name, value in settings.items())
        if self.run("pg_ctl", "start", "-D", self.data, "-l", self.log, "-o", options, check=False).returncode:
            self._release(socket_folder)
            last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-4:])
            raise CbfError(f"the embedded server did not start:\n{last_lines}", f"Its log is {self.log}.")

    @property
    def _holds_socket(self) -> bool:
        """Whether libpq, which splits a host at commas, could reach a socket in `folder`."""
        return len(os.fsencode(self.folder)) <= LONGEST_SOCKET_FOLDER and "," not in str(self.folder)

    def _socket_folder_in_use(self) -> Path:
        return Path((self.data / "postmaster.pid").read_text().splitlines()[4])

    def _release(self, socket_folder: Path) -> None:
        if not self._holds_socket:
            with suppress(OSError):
                socket_folder.rmdir()
