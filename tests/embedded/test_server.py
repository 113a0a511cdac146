import os
import subprocess
import sys

import pytest

from pycbf.embedded.programs import programs
from pycbf.errors import CbfError
from tests.conftest import POSTGRES_VERSION


def test_commands_share_one_lasting_server_with_the_extension_ready(server_folder, server_programs):
    (server_programs / ".complete").touch()
    (server_folder / f"postgresql-{POSTGRES_VERSION}").symlink_to(server_programs)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "PYCBF"))}
    environment |= {"PYCBF_HOME": str(server_folder), "PYCBF_POSTGRES": POSTGRES_VERSION}

    def begin(*arguments):
        command = [sys.executable, "-m", "pycbf.cli", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, umask=0o077, **pipes)

    try:
        racers = [begin("psql", "-Atc", "SELECT extname FROM pg_extension WHERE extname = 'cbf'") for _ in "ab"]
        note = f"Using the embedded server in {server_folder}/server-{POSTGRES_VERSION}.\n"
        assert [racer.communicate() for racer in racers] == [("cbf\n", note)] * 2
        tables = "CREATE TABLE items (id int, title text); CREATE TABLE kept AS SELECT 7 user_id, 1 item_id"
        begin("psql", "-c", tables).communicate()
        created = begin("create", "shop", "--items", "items", "--interactions", "kept").communicate()
        assert "CREATE INDEX ON public.kept (user_id)" in created[0], created
        assert "Stopped" in begin("stop").communicate()[1]
        assert "not running" in begin("stop").communicate()[1]
        assert begin("psql", "-Atc", "TABLE kept").communicate()[0] == "7|1\n"
        assert "(user_id)" in begin("psql", "-c", r"\d kept").communicate()[0]
    finally:
        begin("stop").communicate()


def test_an_unknown_version_is_answered_with_the_known_ones():
    with pytest.raises(CbfError, match="16, 17, 18"):
        programs("9")


def test_a_home_that_anyone_can_write_to_is_refused(server_folder, monkeypatch):
    server_folder.chmod(0o777)
    monkeypatch.setenv("PYCBF_HOME", str(server_folder))
    with pytest.raises(CbfError, match="anyone can write"):
        programs()


def test_a_home_that_a_shell_would_expand_is_refused(server_folder, monkeypatch):
    monkeypatch.setenv("PYCBF_HOME", str(server_folder / "US$ data"))
    with pytest.raises(CbfError, match=r"contains '\$'"):
        programs()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server as another user")
def test_a_home_closed_to_the_servers_user_is_refused_and_stays_closed(server_folder, monkeypatch):
    server_folder.chmod(0o700)
    monkeypatch.setenv("PYCBF_HOME", str(server_folder))
    with pytest.raises(CbfError, match="cannot enter"):
        programs()
    assert server_folder.stat().st_mode & 0o777 == 0o700
