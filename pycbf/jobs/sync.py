"""The sync: new, edited and deleted items reach the model without a fit."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pycbf.catalogue import Key
from pycbf.features.encoder import ItemError
from pycbf.jobs.link import Linker
from pycbf.jobs.runs import recorded
from pycbf.progress import SILENT, Progress
from pycbf.store.changes import Change, Encoded, Fitted, read_changes, replace_items, replace_rejects
from pycbf.store.embeddings import StoredEmbeddings
from pycbf.store.reading import State, one_row, read_items, read_state
from pycbf.store.registry import Recommender, lookup
from pycbf.store.statements import Connection, job_transaction
from pycbf.store.writing import vacuum, writing

_ITEMS = 2000  # encoded for one transaction
_NAMED_ERRORS = 10


@dataclass(frozen=True)
class SyncReport:
    name: str
    added: int
    edited: int
    deleted: int
    relisted: int  # back in stock, or moved to another tenant
    rejected: int  # could not be encoded
    refit_reason: str | None
    seconds: float

    @property
    def changes(self) -> int:
        return self.added + self.edited + self.deleted + self.relisted + self.rejected


@recorded
def sync(connection: Connection, name: str, progress: Progress = SILENT) -> SyncReport:
    report = Syncer(name, progress).run(connection, thorough=True, retry=True)
    if report.changes:
        vacuum(connection, lookup(connection, name))
    return report


class Syncer:
    """Syncs one recommender again and again, remembering what it has read.

    An `eager` one reads each fit's model at once, so that the next change does not wait for it.
    """

    def __init__(self, name: str, progress: Progress, *, eager: bool = False) -> None:
        self._name, self._progress, self._eager = name, progress, eager
        self.search_seconds = 0.0  # what the last run spent on finding its changes
        self._fitted: Fitted | None = None
        self._linker = Linker()
        self._left: tuple[Recommender, object] | None = None  # the definition and the vectors after the last run
        self._horizon: str | None = None  # every transaction before it had ended when the last run began

    def run(self, connection: Connection, *, thorough: bool, retry: bool) -> SyncReport:
        """`thorough` compares every item, written lately or not. `retry` tries the rejected ones again."""
        started = time.perf_counter()
        recommender, done = lookup(connection, self._name), Counter[str]()
        state = None
        while state is None:
            with self._progress.step("Reading"), job_transaction(connection) as cursor:
                horizon, state = one_row(cursor, recommender, "horizon")[0], read_state(cursor, recommender)
                # Another job may have stored what it read before the horizon.
                since = None if thorough or self._left != (recommender, state.version) else self._horizon
                searching = time.perf_counter()
                changes = read_changes(cursor, recommender, since)
                self.search_seconds = time.perf_counter() - searching
            due = [change for change in changes if retry or not change.is_rejected]
            state = self._store(connection, recommender, state, due, done)
        self._left, self._horizon = (recommender, state.version), horizon

        if self._eager:
            self._fitted_as_of(connection, recommender, state)
        if state.linked_slot < state.last_slot or (self._eager and not self._linker.holds(state)):
            with self._progress.step("Neighbours"):
                self._linker.link(connection, recommender)
        reason = None
        if thorough or done:
            with writing(connection, recommender) as writer:
                if since is None:
                    writer.run("prune_rejects", [[change.key for change in changes]])
                writer.run("write_synced_at")
                reason = one_row(writer.cursor, recommender, "refit_reason")[0]
        counts = {kind: done[kind] for kind in ("added", "edited", "deleted", "relisted", "rejected")}
        return SyncReport(self._name, **counts, refit_reason=reason, seconds=round(time.perf_counter() - started, 3))

    def _store(
        self, connection: Connection, recommender: Recommender, state: State, changes: list[Change], done: Counter[str]
    ) -> State | None:
        """Publish the changes, which calls then serve. None if another job has changed the vectors first."""
        if not changes:
            return state
        fitted = self._fitted_as_of(connection, recommender, state)
        with self._progress.step("Encoding", len(changes)) as advance:
            for first in range(0, len(changes), _ITEMS):
                batch, errors = changes[first : first + _ITEMS], dict[Key, str]()
                keys = [change.key for change in batch if change.kind in ("added", "edited")]
                parts = list(_encoded(connection, recommender, fitted, keys, errors))
                with writing(connection, recommender) as writer:
                    if read_state(writer.cursor, recommender).version != state.version:
                        return None
                    replace_items(writer, fitted, parts, [change.key for change in batch if change.kind == "deleted"])
                    replace_rejects(writer, batch, errors)
                    if any(change.kind == "relisted" for change in batch):
                        writer.run("relist")
                    state = read_state(writer.cursor, recommender)
                for error in list(errors.values())[: max(0, _NAMED_ERRORS - done["rejected"])]:
                    self._progress.note(f"Left out: {error}")
                done.update("rejected" if change.key in errors else change.kind for change in batch)
                advance(len(batch))
        return state

    def _fitted_as_of(self, connection: Connection, recommender: Recommender, state: State) -> Fitted:
        if self._fitted is None or self._fitted.state.fitted_at != state.fitted_at:
            with writing(connection, recommender) as writer:
                self._fitted = Fitted.read(writer)
        return self._fitted


def _encoded(
    connection: Connection, recommender: Recommender, fitted: Fitted, keys: Sequence[Key], errors: dict[Key, str]
) -> Iterator[Encoded]:
    """The items that can be encoded, in parts. The others go into `errors`."""
    if not keys:
        return
    try:
        with job_transaction(connection) as cursor:
            catalogue, columns = read_items(cursor, recommender, fitted.fields, keys)
        analysis = fitted.encoder.analyse(columns, keys=catalogue.keys, cache=StoredEmbeddings(connection, recommender))
    except ItemError as error:
        errors[error.key] = error.message
        rest = [key for key in keys if key != error.key]
        # In halves, so that many bad items do not each cost a pass over all the good ones.
        yield from _encoded(connection, recommender, fitted, rest[: len(rest) // 2], errors)
        yield from _encoded(connection, recommender, fitted, rest[len(rest) // 2 :], errors)
    else:
        yield Encoded(catalogue, fitted.encoder.encode(analysis), *fitted.encoder.unknown_terms(analysis))
