"""Runs a benchmark by name: `make bench ARGS=quality`. Without a name, `scale`."""

import runpy
import sys
from pathlib import Path

names = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if '__name__ == "__main__"' in path.read_text("utf-8")
)
name = sys.argv.pop(1) if sys.argv[1:] and sys.argv[1] in names else "scale"
runpy.run_module(f"tests.benchmarks.{name}", run_name="__main__", alter_sys=True)
