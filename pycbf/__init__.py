"""A recommender that lives in PostgreSQL. Start with `pycbf.connect()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pycbf.errors import CbfError
from pycbf.progress import SILENT, Progress

if TYPE_CHECKING:
    from pycbf.client.database import Database, connect
    from pycbf.client.recommender import Recommender
    from pycbf.client.rows import Rows

__all__ = ["SILENT", "CbfError", "Database", "Progress", "Recommender", "Rows", "connect"]

# Imported on first use, so that `pycbf --help` does not wait for the database driver.
_MODULES = {
    "Database": "pycbf.client.database",
    "Recommender": "pycbf.client.recommender",
    "Rows": "pycbf.client.rows",
    "connect": "pycbf.client.database",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pycbf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value
