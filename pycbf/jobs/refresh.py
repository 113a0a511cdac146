"""The refresh: new shortlists for the users who need them, new items for the others, then profiles and popularity."""

import time
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from pycbf.catalogue import Catalogue, Key
from pycbf.jobs.runs import recorded
from pycbf.merging import GONE, Newer, merged
from pycbf.model import Model
from pycbf.progress import SILENT, Advance, Progress
from pycbf.rankings import Rankings
from pycbf.store.lists import Kept, extend_shortlists, read_behind
from pycbf.store.mirror import Mirror
from pycbf.store.reading import Sizes, one_row, read_state, read_users
from pycbf.store.registry import Recommender, lookup
from pycbf.store.signals import read_coefficients
from pycbf.store.statements import Connection
from pycbf.store.writing import vacuum, writing

_USERS = 5000  # merged at a time


@dataclass(frozen=True)
class RefreshReport:
    name: str
    shortlists: int  # how many were rebuilt
    extended: int  # how many only took in the items that were synced since
    seconds: float


@recorded
def refresh(connection: Connection, name: str, progress: Progress = SILENT) -> RefreshReport:
    started = time.perf_counter()
    while (counts := _attempt(connection, recommender := lookup(connection, name), progress)) is None:
        progress.note("The model or its options changed meanwhile. Starting again.")
    vacuum(connection, recommender)
    return RefreshReport(name, *counts, round(time.perf_counter() - started, 2))


def _attempt(connection: Connection, recommender: Recommender, progress: Progress) -> tuple[int, int] | None:
    """How many shortlists were rebuilt and extended; None if the model that they were ranked in is gone."""
    with progress.step("Reading"), writing(connection, recommender) as writer:
        if lookup(connection, recommender.name) != recommender:
            return None
        writer.run("prepare")
        stale = [key for (key,) in writer.run("changed_users")]
        if not stale and not one_row(writer.cursor, recommender, "any_behind")[0]:
            writer.run("refresh")
            return 0, 0
        turn = one_row(writer.cursor, recommender, "last_forgetting")[0]
        size = Sizes(*one_row(writer.cursor, recommender, "sizes")).shortlist
        mirror = Mirror.read(writer)
        model = mirror.model(recommender.options.get("strategy", "content"))
        kept, spoilt = _sorted_out(read_behind(writer, mirror, stale, size), model)
        stale += spoilt
        users = read_users(writer.cursor, recommender, mirror.catalogue, mirror.state.like_threshold, stale)
        coefficients = read_coefficients(writer.cursor, recommender, users, model.vectors) if model.signals else None

    with progress.step("Shortlists", len(users) + len(kept.users)) as advance:
        shortlists = model.shortlists(users, coefficients, size, advance) if users else None
        extended = _extended(kept, model, size, advance)

    with progress.step("Publishing"), writing(connection, recommender) as writer:
        if read_state(writer.cursor, recommender).fitted_at != mirror.state.fitted_at:
            return None
        writer.run("delete_shortlists", [stale])
        if shortlists:
            writer.shortlists(mirror.catalogue, users, shortlists, mirror.state.last_slot)
        extend_shortlists(writer, mirror, kept.users, extended)
        writer.run("refresh")
        writer.run("erase_forgotten", [turn])
    return len(users), len(kept.users)


def _sorted_out(kept: Kept, model: Model) -> tuple[Kept, list[Key]]:
    """The shortlists whose scores still hold, and the users whose shortlists must be rebuilt."""
    histories, lists = kept.users.histories, kept.rankings

    def count(pairs: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(histories.users[pairs], minlength=len(kept.users))

    # The row GONE picks the value that is appended.
    slots = np.append(model.catalogue.slots, GONE)[histories.items]
    has_vector = np.append(model.vectors.norms() > 0, False)[histories.items]
    is_spoilt = count(slots > kept.last_slots[histories.users]) > 0
    is_spoilt |= count(has_vector & (histories.weights != 0)) != kept.summed
    if model.blends:  # an item counts there even without a weight or a vector
        is_spoilt |= count(slots == GONE) > 0
    is_spoilt |= 2 * (lists.rows != GONE).sum(axis=1) <= (lists.scores > 0).sum(axis=1)  # worn out, or empty

    keys = [snapshot.user_id for snapshot in kept.users.snapshots]
    spoilt = {keys[row] for row in np.flatnonzero(is_spoilt)}
    return kept[np.flatnonzero([key not in spoilt for key in keys])], list(spoilt)


def _extended(kept: Kept, model: Model, size: int, advance: Advance) -> Rankings:
    """The kept lists with the newer items, which are all that needs ranking."""
    whole = {field.name: getattr(model.catalogue, field.name) for field in fields(Catalogue)}
    newer = replace(model, catalogue=Newer(**whole, after=kept.last_slots.min(initial=2**31 - 1)))
    lists = Rankings(kept.rankings.rows.copy(), kept.rankings.scores.copy())
    for rows in np.array_split(np.arange(len(kept.users)), len(kept.users) // _USERS + 1) if kept.users else []:
        some = kept[rows]
        found = newer.shortlists(some.users, some.coefficients if model.signals else None, size, advance).rankings
        found.scores[model.catalogue.slots[found.rows] <= some.last_slots[:, None]] = 0
        both = merged(some.rankings, found)
        lists.rows[rows], lists.scores[rows] = both.rows, both.scores
    return lists
