"""The snippets of the pages on the command line and the Python API, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "language", "interpreter", "expected"),
    [
        ("python.md", "python", [sys.executable, "-c"], "Solaris"),
        ("command-line.md", "sh", ["sh", "-ec"], "liked Green tea"),
    ],
)
def test_a_pages_snippets_run(page, language, interpreter, expected, dsn, tmp_path):
    snippets = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PYCBF_DSN": dsn, "PATH": path}
    command = [*interpreter, "\n".join(snippets)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout
