"""Libraries that only some fields or options need."""

from importlib import import_module
from typing import Any

from pycbf.errors import CbfError


def need(module: str, extra: str, who: str = "a field") -> Any:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CbfError(
            f'{who} needs "{module}", which cannot be imported: {error}',
            f'Install it with: pip install "pg-cbf[{extra}]"',
        ) from None
