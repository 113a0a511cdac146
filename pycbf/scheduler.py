"""Handing blocks of work to a Dask cluster, and sending each large array there only once."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from importlib import metadata
from itertools import cycle
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pycbf.errors import CbfError
from pycbf.extras import need
from pycbf.workers import Crew, Work

WAIT_SECONDS = 30  # for the scheduler, and for a worker while it has none
_ATTEMPTS = 4
_LARGE = 1 << 18  # bytes from which an array is sent by itself

_loaded: dict[tuple[str, ...], Work] = {}  # on a worker: the latest work, with whatever it has cached


@contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    dask = need("distributed", "dask", "--scheduler")
    try:
        client = dask.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CbfError(
            f"could not reach a Dask scheduler at {address}: {error}",
            "Start one with `dask scheduler`, and give the address that it prints.",
        ) from None
    with client:
        cluster = Cluster(client, (CancelledError, OSError, dask.KilledWorker))
        cluster.check_versions()
        yield cluster


class Cluster:
    """A block whose worker dies is run again, after whatever died with that worker has been sent again."""

    def __init__(self, client: Any, losses: tuple[type[BaseException], ...]) -> None:
        self._client = client
        self._losses = losses
        self._sent: dict[str, Any] = {}  # futures, by the digest of their bytes

    def check_versions(self) -> None:
        """Other code could give other results without any error."""
        self._threads()
        ours = metadata.version("pg-cbf")
        for worker, theirs in self._client.run(metadata.version, "pg-cbf", on_error="return").items():
            if theirs != ours:
                raise CbfError(
                    f"the Dask worker {worker} does not have version {ours} of pg-cbf",
                    f'Install it there: pip install "pg-cbf[dask]=={ours}"',
                )

    @contextmanager
    def crew(self, work: Work) -> Iterator[Crew]:
        parts = _parts(work)
        self._sent = {digest: self._sent[digest] for digest, _ in parts if digest in self._sent}
        threads = self._threads()
        turns = cycle(threads)  # left to itself, Dask keeps the tasks on the worker that first got the arrays

        def submit(task: Any) -> Any:
            for digest, part in parts:
                if digest not in self._sent or self._sent[digest].status != "finished":
                    self._sent[digest] = self._client.scatter(part, hash=False, timeout=WAIT_SECONDS)
            digests = tuple(digest for digest, _ in parts)
            given = [self._sent[digest] for digest in digests], self._client.scatter(_bytes(task), hash=False)
            run = partial(_run, digests)
            return self._client.submit(run, *given, pure=False, workers=[next(turns)], allow_other_workers=True)

        def start(task: Any, attempts: int = _ATTEMPTS) -> Callable[[], Any]:
            if not attempts:
                raise CbfError(
                    f"the Dask cluster lost a block of work {_ATTEMPTS} times",
                    "See its workers' logs. Each needs memory for all the items' vectors.",
                )
            try:
                future = submit(task)
            except self._losses:
                return start(task, attempts - 1)

            def result() -> Any:
                try:
                    return future.result()
                except self._losses:
                    return start(task, attempts - 1)()

            return result

        yield Crew(start, len(threads))

    def _threads(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        try:
            self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise CbfError("the Dask scheduler has no workers", "Start some with `dask worker ADDRESS`.") from None
        return [worker for worker, count in self._client.nthreads().items() for _ in range(count)]


def _bytes(value: Any, **options: Any) -> Any:
    """As an array, whose contents Dask neither looks into nor shows in its logs."""
    import cloudpickle

    return np.frombuffer(cloudpickle.dumps(value, 5, **options), np.uint8)


def _parts(work: Work) -> list[tuple[str, Any]]:
    """The digest and the bytes of the pickled work, and then of each large array that it holds."""
    arrays: list[Any] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _LARGE:
            arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return buffer.raw().nbytes < _LARGE

    return [(sha256(part).hexdigest(), part) for part in [_bytes(work, buffer_callback=is_small), *arrays]]


def _run(digests: tuple[str, ...], parts: list[Any], task: Any) -> Any:
    if (work := _loaded.get(digests)) is None:
        # Numba would compile its loops anew for arrays that are read-only.
        work = pickle.loads(parts[0], buffers=[np.require(part, requirements="W") for part in parts[1:]])
        threadpool_limits(1, "blas")
        _loaded.clear()
        _loaded[digests] = work
    return work(pickle.loads(task))
