"""The refresh: new shortlists for the users who need them, then profiles and popularity."""

import time
from dataclasses import dataclass

from pycbf.model import Model
from pycbf.progress import SILENT, Progress
from pycbf.store.reading import Sizes, State, one_row, read_stale_users, read_users, read_vectors
from pycbf.store.registry import Recommender, lookup
from pycbf.store.signals import read_coefficients, read_signals
from pycbf.store.statements import Connection
from pycbf.store.writing import vacuum, writing


@dataclass(frozen=True)
class RefreshReport:
    name: str
    shortlists: int  # how many were rebuilt
    seconds: float


def refresh(connection: Connection, name: str, progress: Progress = SILENT) -> RefreshReport:
    started = time.perf_counter()
    recommender = lookup(connection, name)
    while (rebuilt := _attempt(connection, recommender, progress)) is None:
        progress.note("A fit replaced the model meanwhile. Starting again.")
    vacuum(connection, recommender)
    return RefreshReport(name, rebuilt, round(time.perf_counter() - started, 2))


def _attempt(connection: Connection, recommender: Recommender, progress: Progress) -> int | None:
    """How many shortlists were rebuilt; None if the model that they were ranked in is gone."""
    with progress.step("Reading"), writing(connection, recommender) as writer:
        writer.run("prepare")
        state = State(*one_row(writer.cursor, recommender, "state"))
        sizes = Sizes(*one_row(writer.cursor, recommender, "sizes"))
        stale = read_stale_users(writer.cursor, recommender)
        if not stale:
            writer.run("refresh")
            return 0
        catalogue, vectors = read_vectors(writer.cursor, recommender)
        users = read_users(writer.cursor, recommender, catalogue, state.like_threshold, stale)
        model = Model(catalogue, vectors, *read_signals(writer.cursor, recommender, vectors))
        coefficients = model.signals and read_coefficients(writer.cursor, recommender, users, vectors)

    with progress.step("Shortlists", len(users)) as advance:
        shortlists = model.shortlists(users, coefficients, sizes.shortlist, advance)

    with progress.step("Publishing"), writing(connection, recommender) as writer:
        if State(*one_row(writer.cursor, recommender, "state")).fitted_at != state.fitted_at:
            return None
        writer.run("delete_shortlists", [stale])
        writer.shortlists(catalogue, users, shortlists, state.last_slot)
        writer.run("refresh")
    return len(users)
