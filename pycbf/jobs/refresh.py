"""The refresh: new shortlists for the users who need them, new items for the others, then profiles and popularity."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from pycbf.catalogue import GONE, Catalogue, Key
from pycbf.jobs.runs import recorded
from pycbf.merging import Newer, merged
from pycbf.model import Model
from pycbf.progress import SILENT, Advance, Progress
from pycbf.rankings import Rankings
from pycbf.spool import spooled
from pycbf.store.lists import Kept, extend_shortlists, read_behind
from pycbf.store.mirror import Mirror
from pycbf.store.reading import Sizes, one_row, read_state, read_users
from pycbf.store.registry import Recommender, lookup
from pycbf.store.signals import read_coefficients
from pycbf.store.statements import Connection
from pycbf.store.writing import vacuum, writing


@dataclass(frozen=True)
class RefreshReport:
    name: str
    shortlists: int  # how many were rebuilt
    extended: int  # how many only took in the items that were synced since
    seconds: float


@recorded
def refresh(connection: Connection, name: str, progress: Progress = SILENT) -> RefreshReport:
    started = time.perf_counter()
    while True:
        with ExitStack() as files:
            counts = _attempt(connection, recommender := lookup(connection, name), files, progress)
        if counts is not None:
            vacuum(connection, recommender)
            return RefreshReport(name, *counts, round(time.perf_counter() - started, 2))
        progress.note("The model or its options changed meanwhile. Starting again.")


def _attempt(
    connection: Connection, recommender: Recommender, files: ExitStack, progress: Progress
) -> tuple[int, int] | None:
    """How many shortlists were rebuilt and extended; None if the model that they were ranked in is gone."""
    with progress.step("Reading"), writing(connection, recommender) as writer:
        if lookup(connection, recommender.name) != recommender:
            return None
        writer.run("prepare")
        changed: dict[Key, bool] = dict(writer.run("changed_users").fetchall())
        stale = [key for key, is_stale in changed.items() if is_stale]
        (oldest,) = one_row(writer.cursor, recommender, "oldest_behind")
        if not stale and oldest is None:
            writer.run("refresh", [list(changed)])
            return 0, 0
        turn = one_row(writer.cursor, recommender, "last_forgetting")[0]
        size = Sizes(*one_row(writer.cursor, recommender, "sizes")).shortlist
        mirror = Mirror.read(writer)
        model = mirror.model(recommender.options.get("strategy", "content"))
        behind = () if oldest is None else read_behind(writer, mirror, stale, size)
        kept = files.enter_context(spooled(_sorted_out(block, model) for block in behind))
        stale += [key for _, spoilt in kept for key in spoilt]
        blocks = read_users(writer.cursor, recommender, mirror.catalogue, mirror.state.like_threshold, stale)
        users = files.enter_context(spooled(filter(None, blocks)))
        learned = files.enter_context(
            spooled(
                read_coefficients(writer.cursor, recommender, block, model.vectors) if model.signals else None
                for block in users
            )
        )

    counts = sum(map(len, users)), sum(len(block.users) for block, _ in kept)
    with progress.step("Shortlists", sum(counts)) as advance:
        rebuilt = files.enter_context(
            spooled(model.shortlists(*block, size, advance, len(users)) for block in zip(users, learned, strict=True))
        )
        whole = {field.name: getattr(model.catalogue, field.name) for field in fields(Catalogue)}
        newer = replace(model, catalogue=Newer(**whole, after=oldest))
        extended = files.enter_context(spooled(_extended(block, newer, size, advance) for block, _ in kept))

    with progress.step("Publishing"), writing(connection, recommender) as writer:
        if read_state(writer.cursor, recommender).fitted_at != mirror.state.fitted_at:
            return None
        writer.run("delete_shortlists", [stale])
        for block, shortlists in zip(users, rebuilt, strict=True):
            writer.shortlists(mirror.catalogue, block, shortlists, mirror.state.last_slot)
        writer.run("seed_likes", [stale])
        for (some, _), lists in zip(kept, extended, strict=True):
            extend_shortlists(writer, mirror, some.users, lists)
        writer.run("refresh", [list({*changed, *stale})])
        writer.run("erase_forgotten", [turn])
    return counts


def _sorted_out(kept: Kept, model: Model) -> tuple[Kept, list[Key]]:
    """The shortlists whose scores still hold, and the users whose shortlists must be rebuilt."""
    histories, lists = kept.users.histories, kept.rankings

    def count(pairs: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(histories.users[pairs], minlength=len(kept.users))

    # The row GONE picks the value that is appended.
    slots = np.append(model.catalogue.slots, GONE)[histories.items]
    has_vector = np.append(model.has_vector, False)[histories.items]
    is_spoilt = count(slots > kept.last_slots[histories.users]) > 0
    is_spoilt |= count(has_vector & (histories.weights != 0)) != kept.summed
    if model.blends:  # an item counts there even without a weight or a vector
        is_spoilt |= count(slots == GONE) > 0
    is_spoilt |= 2 * (lists.rows != GONE).sum(axis=1) <= (lists.scores > 0).sum(axis=1)  # worn out, or empty

    keys = [snapshot.user_id for snapshot in kept.users.snapshots]
    spoilt = {keys[row] for row in np.flatnonzero(is_spoilt)}
    return kept[np.flatnonzero([key not in spoilt for key in keys])], list(spoilt)


def _extended(kept: Kept, newer: Model, size: int, advance: Advance) -> Rankings:
    """The kept lists with the newer items, which are all that needs ranking."""
    if not kept.users:
        return kept.rankings
    found = newer.shortlists(kept.users, kept.coefficients if newer.signals else None, size, advance).rankings
    found.scores[newer.catalogue.slots[found.rows] <= kept.last_slots[:, None]] = 0
    return merged(kept.rankings, found)
