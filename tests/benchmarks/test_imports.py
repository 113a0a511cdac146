"""The benchmarks take too long for CI, but they must not fall behind the code that they import."""

import pkgutil
from importlib import import_module

from tests import benchmarks


def test_every_benchmark_can_be_imported():
    names = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - {"__main__"}
    assert names >= {"scale", "quality", "soak"}
    for name in names:
        import_module(f"tests.benchmarks.{name}")
