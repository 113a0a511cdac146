"""Running the blocks of a job on all cores, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Task = TypeVar("Task")
Result = TypeVar("Result")
Work = Callable[[Any], Any]

_AHEAD = 4  # tasks under way for each thread


class Crew(NamedTuple):
    """`start` begins a task, and gives the function that waits for its result."""

    start: Callable[[Any], Callable[[], Any]]
    threads: int


_cluster: ContextVar[Callable[[Work], AbstractContextManager[Crew]] | None] = ContextVar("cluster", default=None)


@contextmanager
def scheduled(address: str | None) -> Iterator[None]:
    """Within this, `mapped` uses the Dask scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    from pycbf.scheduler import connected

    with connected(address) as cluster:
        token = _cluster.set(cluster.crew)
        try:
            yield
        finally:
            _cluster.reset(token)


def is_scheduled() -> bool:
    return _cluster.get() is not None


def mapped(
    work: Callable[[Task], Result], tasks: Iterable[Task], *, local: bool = False, threads: int | None = None
) -> Iterator[Result]:
    """The results in order. Tasks are taken only a few ahead, so neither they nor the results pile up.

    `work` may run twice or in another process, so it must change nothing. Work that is `local` stays on this machine,
    on `threads` threads or else one for each core.
    """
    waiting = iter(tasks)
    first = list(islice(waiting, 2))
    with threadpool_limits(1, "blas"):  # its rounding would vary with the number of threads
        if len(first) < 2:
            yield from map(work, first)
            return
        hire = (not local and _cluster.get()) or partial(_threads, threads or cpu_count())
        with hire(work) as crew:
            started: deque[Callable[[], Result]] = deque()
            for task in chain(first, waiting):
                started.append(crew.start(task))
                if len(started) >= _AHEAD * crew.threads:
                    yield started.popleft()()
            while started:
                yield started.popleft()()


@contextmanager
def _threads(count: int, work: Work) -> Iterator[Crew]:
    with ThreadPool(count) as pool:  # unlike an executor's threads, these do not hold up Ctrl-C
        yield Crew(lambda task: pool.apply_async(work, [task]).get, count)
