"""Results go to stdout. Notes, progress and errors go to stderr."""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from pycbf.progress import SILENT, Advance, Progress, unwatched

# An item's text must not be able to drive the terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


class Messages(Progress):
    """Prints notes, and draws a bar for each step when stderr is a terminal."""

    def note(self, message: str) -> None:
        say(message)

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield unwatched
            return

        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
        )
        console = Console(stderr=True)
        with bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True) as bar:
            task = bar.add_task(printable(title), total=total)
            yield lambda done: bar.advance(task, done)


def progress(quiet: bool) -> Progress:
    return SILENT if quiet else Messages()


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), ensure_ascii=False, indent=2, default=str))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Aligned columns, wrapped to a terminal, and one line a row anywhere else."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name in columns:
        is_number = any(isinstance(row[name], int | float | Decimal) for row in rows)
        table.add_column(printable(name), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(row[name]) for name in columns))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def print_report(report: Any, as_json: bool) -> None:
    """A job's flat dataclass, a line a figure."""
    if as_json:
        print_json(report)
        return
    for name, value in dataclasses.asdict(report).items():
        if value is not None:
            print(f"{name.replace('_', ' ')}: {round(value, 4) if isinstance(value, float) else _cell(value)}")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else " ".join(printable(str(value)).split())
