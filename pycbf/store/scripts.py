"""Joins the files of sql/ into the scripts that install cbf.

Uses the standard library alone, so that `python3 scripts.py FOLDER` writes the extension's files anywhere.
"""

import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]
SOURCES = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent  # wheel or checkout
SQL = SOURCES / "sql"


def read(*names: str) -> str:
    """The files of sql/ that match each pattern in turn."""
    return "\n".join(path.read_text("utf-8") for name in names for path in sorted(SQL.glob(name)))


def version() -> str:
    return str(re.findall(r"default_version = '(.+)'", read("cbf.control"))[0])


def functions() -> str:
    """Everything in the schema cbf. Refuses to build if what a release has frozen has changed."""
    script, tables = _functions(), list(map(_digest, _tables()))
    for release, frozen in _releases().items():
        if tables[: len(frozen["tables"])] != frozen["tables"]:
            raise ValueError(f"a table script of release {release} has changed: add a new file after it instead")
        if release == version() and _digest(script) != frozen["script"]:
            raise ValueError(f"the SQL has changed since release {release}: raise the version in cbf.control")
    return script


def upgrade() -> str:
    """What turns the schema cbf of any earlier release into this one."""
    return read("functions/*_rerun.sql") + f"\nSELECT cbf._rerun($upgrade${functions()}$upgrade$, '{{cbf}}');\n"


def freeze() -> None:
    """List this version as released."""
    frozen = {"script": _digest(functions()), "tables": list(map(_digest, _tables()))}
    (SQL / "releases.json").write_text(json.dumps(_releases() | {version(): frozen}, indent=2) + "\n", "utf-8")


def write_extension(folder: Path) -> list[Path]:
    """Write the files that CREATE EXTENSION and ALTER EXTENSION UPDATE read."""
    files = {
        folder / f"cbf--{version()}.sql": read("requirements.sql", "extension.sql") + functions(),
        **{
            folder / f"cbf--{release}--{version()}.sql": read("requirements.sql") + upgrade()
            for release in _releases()
            if release != version()
        },
        folder / "cbf.control": read("cbf.control"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
        path.chmod(0o644)
    return list(files)


def _releases() -> dict[str, Any]:
    return dict(json.loads(read("releases.json")))


def _tables() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(SQL.glob("recommender/tables/*.sql"))]


def _functions() -> str:
    return (
        _constant("_release", "text", _quoted(version()))
        + _constant("_settings", "jsonb", _quoted(read("settings.json")))
        + _constant("_table_scripts", "text[]", f"ARRAY[{', '.join(map(_quoted, _tables()))}]")
        + _constant("_function_script", "text", _quoted(read("recommender/*.sql")))
        + read("functions/*.sql")
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _quoted(text: str) -> str:
    return f"$embedded${text}$embedded$"


def _constant(name: str, returns: str, value: str) -> str:
    return (
        f"CREATE OR REPLACE FUNCTION cbf.{name}() RETURNS {returns}\n"
        f"LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN {value}::{returns};\n\n"
    )


if __name__ == "__main__":
    print(*write_extension(Path(sys.argv[1])), sep="\n")
