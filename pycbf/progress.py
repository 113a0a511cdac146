"""How long jobs tell their caller what they are doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


def unwatched(done: int) -> None:
    """The `Advance` of work that nobody counts."""


class Progress:
    """Says nothing. The command line overrides it to draw bars and print notes."""

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Advance]:
        """Run one step of `total` units; the step calls the yielded function with each amount done."""
        yield unwatched

    def note(self, message: str) -> None:
        """Report a choice made for the user, or something that they should know."""


SILENT = Progress()
