"""Runs a benchmark by name: `make bench ARGS="serving recipes --quick"`. Without a name, `serving`."""

import runpy
import sys
from pathlib import Path

names = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if '__name__ == "__main__"' in path.read_text("utf-8")
)
name = sys.argv.pop(1) if sys.argv[1:] and not sys.argv[1].startswith("-") else "serving"
if name not in names:
    sys.exit(f"There is no benchmark {name}. The benchmarks are {', '.join(names)}.")
runpy.run_module(f"tests.benchmarks.{name}", run_name="__main__", alter_sys=True)
