"""The ways to the extension's files that do not go through the Python package."""

import re
import shutil
import subprocess
from pathlib import Path

from pycbf.store.scripts import write_extension

ROOT = Path(__file__).parents[1]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("cbf*") if path.is_file()}


def test_make_install_writes_the_extension_under_destdir(server_programs, tmp_path):
    write_extension(tmp_path / "expected")
    variables = [f"PG_CONFIG={server_programs}/bin/pg_config", f"DESTDIR={tmp_path}/staged root"]
    subprocess.run(["make", "install", *variables], cwd=ROOT, check=True, capture_output=True)
    assert contents(Path(f"{tmp_path}/staged root{server_programs}/share/extension")) == contents(tmp_path / "expected")


def test_the_dockerfile_copies_all_that_its_build_step_needs(tmp_path):
    write_extension(tmp_path / "expected")
    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    for source, target in re.findall(r"^COPY (\w\S*) (\S+)$", dockerfile, re.MULTILINE):
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / target)
    [command] = re.findall(r"^RUN (python3 .+)$", dockerfile, re.MULTILINE)
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert contents(tmp_path / "extension") == contents(tmp_path / "expected")
