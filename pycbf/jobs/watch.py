"""The worker: syncs whenever something has been written, and outlasts errors and lost connections."""

import time
from collections.abc import Callable
from math import inf
from threading import Event

import psycopg

from pycbf.errors import CbfError
from pycbf.jobs.runs import failure_recorded, record_report
from pycbf.jobs.sync import Syncer, SyncReport
from pycbf.progress import Progress
from pycbf.store.registry import fitted_names
from pycbf.store.statements import Connection, statement

THOROUGH_SECONDS = 60  # the clock alone can change a view, or what is eligible
RETRY_SECONDS = 3600
LONGEST_WAIT_SECONDS = 30
RECONNECT_SECONDS = 1
_REST = 4  # times as long as a search that found nothing, so that a costly view does not keep a core busy


def watch(
    connect: Callable[[], Connection],
    name: str | None,
    progress: Progress,
    *,
    interval: float,
    stop: Event,
    on_sync: Callable[[SyncReport], object],
) -> None:
    """Keep one recommender in sync, or every one that is fitted, until `stop` is set."""
    notes = _Notes(progress)
    workers: dict[str, _Worker] = {}
    while not stop.is_set():
        try:
            with connect() as connection:
                connection.prepare_threshold = None  # older poolers lose prepared statements
                while not stop.is_set():
                    snapshot = connection.execute(statement("snapshot")).fetchall()[0][0]
                    names = [name] if name else fitted_names(connection)
                    notes.change("")
                    workers = {each: workers.get(each) or _Worker(each, progress, on_sync) for each in names}
                    searched = sum(worker.turn(connection, snapshot) for worker in workers.values())
                    stop.wait(max(interval, _REST * searched))
        except (CbfError, psycopg.Error) as error:
            notes.change(f"{_message(error)}\nConnecting again.")
            stop.wait(RECONNECT_SECONDS)


class _Notes(Progress):
    """Passes notes on without drawing bars, and tells of a lasting condition only when it changes."""

    def __init__(self, progress: Progress, prefix: str = "") -> None:
        self._progress, self._prefix, self._condition = progress, prefix, ""

    def note(self, message: str) -> None:
        self._progress.note(self._prefix + message)

    def change(self, condition: str) -> None:
        if condition and condition != self._condition:
            self.note(condition)
        self._condition = condition


class _Worker:
    """Decides when one recommender is synced, and how thoroughly."""

    def __init__(self, name: str, progress: Progress, on_sync: Callable[[SyncReport], object]) -> None:
        self._name, self._on_sync = name, on_sync
        self._notes = _Notes(progress, f"{name}: ")
        self._syncer = Syncer(name, self._notes, eager=True)
        self._snapshot: str | None = None
        self._next_turn = self._next_thorough = self._next_retry = -inf
        self._wait = 0.0
        self._is_fit_due = False

    def turn(self, connection: Connection, snapshot: str) -> float:
        """Sync if there may be cause. Gives the seconds that went on finding nothing."""
        now = time.monotonic()
        thorough, retry = now >= self._next_thorough, now >= self._next_retry
        # While the snapshot stays the same, no transaction has committed a write.
        if now < self._next_turn or (snapshot == self._snapshot and not thorough):
            return 0
        try:
            with failure_recorded(connection, self._name, "sync"):
                report = self._syncer.run(connection, thorough=thorough, retry=thorough and retry)
        except (CbfError, psycopg.Error) as error:
            self._next_thorough = -inf
            if connection.closed:
                raise
            self._notes.change(f"{_message(error)}\nTrying again.")
            self._wait = min(2 * self._wait + 1, LONGEST_WAIT_SECONDS)
            self._next_turn = time.monotonic() + self._wait
            return 0

        self._notes.change("")
        self._snapshot, self._wait = snapshot, 0
        if thorough:
            self._next_thorough = time.monotonic() + THOROUGH_SECONDS
            self._next_retry = time.monotonic() + RETRY_SECONDS if retry else self._next_retry
        if thorough or report.changes:
            self._tell(connection, report)
            return 0
        return self._syncer.search_seconds

    def _tell(self, connection: Connection, report: SyncReport) -> None:
        if report.changes:
            record_report(connection, self._name, "sync", report)
            self._on_sync(report)
        if report.refit_reason and not self._is_fit_due:
            self._notes.note(f"A fit is due: {report.refit_reason}. Run: pycbf fit {self._name}")
        self._is_fit_due = bool(report.refit_reason)


def _message(error: CbfError | psycopg.Error) -> str:
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        return "\nHINT: ".join(filter(None, [error.diag.message_primary, error.diag.message_hint]))
    return str(error)
