"""Where a job may read. Options and items come from other people, so its environment decides."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pycbf.errors import CbfError
from pycbf.features.columns import is_missing

MAX_IMAGE_BYTES = 100_000_000


def allowed_path(name: str, variable: str) -> Path | None:
    """What `name` points to inside the folders that the environment variable lists, links followed."""
    for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
        root = Path(folder).resolve()
        path = (root / name).resolve()
        if path.is_relative_to(root) and path.exists():
            return path
    return None


def image_bytes(value: Any) -> bytes:
    if is_missing(value) or value == "":
        return b""
    if isinstance(value, str | Path):
        if not os.environ.get("PYCBF_IMAGE_PATH"):
            raise CbfError(
                "an image field holds paths, but the job may read no folder",
                "Set PYCBF_IMAGE_PATH to the folder that the images lie in.",
            )
        path = allowed_path(str(value), "PYCBF_IMAGE_PATH")
        if path is None or not path.is_file():
            raise ValueError(f"{str(value)[:200]!r} is not a file inside PYCBF_IMAGE_PATH")
        with path.open("rb") as file:
            value = file.read(MAX_IMAGE_BYTES + 1)
    content = bytes(memoryview(value))
    if len(content) > MAX_IMAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_IMAGE_BYTES:,} bytes")
    return content


def fingerprint(files: Iterable[Path]) -> str:
    """A digest of the files' contents, which are read again only once they have changed."""
    digest = hashlib.sha256()
    for file in sorted(files):
        status = file.stat()
        digest.update(_digest(file, status.st_size, status.st_ctime_ns))
    return digest.hexdigest()[:32]


@lru_cache(maxsize=256)
def _digest(file: Path, _size: int, _changed: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
