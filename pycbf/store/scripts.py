"""Joins the files of sql/ into the scripts that install cbf.

Uses the standard library alone, so that `python3 scripts.py FOLDER` writes the extension's files anywhere.
"""

import re
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
SOURCES = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent  # wheel or checkout
SQL = SOURCES / "sql"


def read(*names: str) -> str:
    """The files of sql/ that match each pattern in turn."""
    return "\n".join(path.read_text("utf-8") for name in names for path in sorted(SQL.glob(name)))


def functions() -> str:
    """Everything in the schema cbf. It can run again over any earlier version."""
    tables = [_quoted(path.read_text("utf-8")) for path in sorted(SQL.glob("recommender/tables/*.sql"))]
    return (
        _constant("_settings", "jsonb", _quoted(read("settings.json")))
        + _constant("_table_scripts", "text[]", f"ARRAY[{', '.join(tables)}]")
        + _constant("_function_script", "text", _quoted(read("recommender/*.sql")))
        + read("functions/*.sql")
    )


def write_extension(folder: Path) -> list[Path]:
    """Write the files that CREATE EXTENSION reads."""
    control = read("cbf.control")
    (version,) = re.findall(r"default_version = '(.+)'", control)
    files = {
        folder / f"cbf--{version}.sql": read("requirements.sql", "extension.sql") + functions(),
        folder / "cbf.control": control,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
        path.chmod(0o644)
    return list(files)


def _quoted(text: str) -> str:
    return f"$embedded${text}$embedded$"


def _constant(name: str, returns: str, value: str) -> str:
    return (
        f"CREATE OR REPLACE FUNCTION cbf.{name}() RETURNS {returns}\n"
        f"LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN {value}::{returns};\n\n"
    )


if __name__ == "__main__":
    print(*write_extension(Path(sys.argv[1])), sep="\n")
