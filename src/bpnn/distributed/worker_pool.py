"""The workers of one Dask client: checking them, giving them work, and outlasting their deaths."""

import asyncio
import math
import pkgutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any, TypeAlias, TypeVar

from joblib import parallel_config

from bpnn.engines.cancellation import check_cancelled
from bpnn.errors import ClusterError, SettingError
from bpnn.support.version import __version__

try:
    from distributed import Client, KilledWorker, get_client, secede
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
    from distributed.utils import thread_state
except ImportError as error:
    raise SettingError(
        'Training on Dask needs the dask and distributed packages. Install them: pip install "bpnn[dask]"'
    ) from error

T = TypeVar("T")
Future: TypeAlias = Any  # of a value on a worker. As an argument of `submit` it stands for the value.

FIRST_WAIT = 5  # seconds, for the scheduler and for its first worker
LONGEST_WAIT = 120  # seconds without any worker in mid-fit: time enough to replace a machine
CHECK_INTERVAL = 1.0  # seconds between looks at who is alive
POLL = 0.1  # seconds
ATTEMPTS = 8
LOST = "The connection to the Dask scheduler was lost."


class JobCancelled(Exception):
    """Nobody waits for the result any more."""


class _Client(Client):  # type: ignore[misc]
    def start(self, **options: Any) -> None:
        """One that fails would keep its thread until a garbage collection, which may then block on a lock."""
        try:
            super().start(**options)
        except BaseException:
            self.close()
            self._loop_runner.stop()  # which `close` skips after a timeout
            raise


@contextmanager
def connect(address: str) -> Iterator["WorkerPool"]:
    try:
        client = _Client(address, timeout=FIRST_WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address!r}. Give the address that `dask scheduler` "
            "printed, which looks like tcp://HOST:8786."
        ) from error
    with client:
        yield WorkerPool(client)


@contextmanager
def backend(address: str) -> Iterator[None]:
    """Make the cluster at that address joblib's backend."""
    with connect(address) as pool, parallel_config(backend="dask", client=pool.client):
        yield


def current_pool() -> "WorkerPool | None":
    try:
        client = get_client()
    except ValueError:
        return None
    if on_a_worker():  # a task that waits for other tasks must give up its thread, unless it has already
        with suppress(KeyError):
            secede()
    return WorkerPool(client)


def on_a_worker() -> bool:
    return hasattr(thread_state, "execution_state")


class WorkerPool:
    """`size` and `threads` stay as they were at the start, since results depend on them. Thread-safe."""

    def __init__(self, client: Client) -> None:
        self.client = client
        try:
            client.wait_for_workers(1, timeout=FIRST_WAIT)
        except TimeoutError:
            raise ClusterError(
                f"The Dask cluster has no workers. Start some: dask worker {client.scheduler.address}"
            ) from None
        _check_installed(client)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self.size = len(workers)
        self.threads: int = min(worker["nthreads"] for worker in workers.values())
        self.memory: float = min(worker["memory_limit"] or math.inf for worker in workers.values())
        self._assigned, self._checked, self._lock = sorted(workers), time.monotonic(), threading.Lock()
        self._empty_since = math.inf
        self._reservations: list[tuple[object, float]] = []
        self._memory_freed = threading.Condition()

    def submit(self, function: Callable[..., object], *arguments: object, slot: int | None = None) -> Future:
        """Work with the same `slot` goes to the same worker, as long as that lives."""
        where = {} if slot is None else {"workers": [self._worker_of(slot)], "allow_other_workers": True}
        return self.client.submit(function, *arguments, pure=False, **where)

    def submit_each(self, function: Callable[..., object], *arguments: Sequence[object]) -> list[Future]:
        return self.client.map(function, *arguments, pure=False)

    def scatter(self, value: object, slot: int) -> Future:
        """The scheduler keeps no copy, so whatever stands on this value is cancelled if its worker dies."""
        check_cancelled()
        return _in_empty_context(
            self.client.scatter, [value], [self._worker_of(slot)], hash=False, timeout=FIRST_WAIT
        )[0]

    def gather(self, futures: Sequence[Future], cancelled: Callable[[], bool] = bool) -> list[Any]:
        """Wait for the values, in a way that Ctrl-C can end on any thread."""
        results = _results(self.client, list(futures))
        gathering = _in_empty_context(
            asyncio.run_coroutine_threadsafe, results, self.client.loop.asyncio_loop
        )
        try:
            while wait([gathering], POLL).not_done:
                if cancelled():
                    raise JobCancelled
                check_cancelled()
                self._check_workers()
            return gathering.result()
        finally:
            gathering.cancel()

    def with_retries(self, attempt: Callable[[], T]) -> T:
        """Dask repeats the tasks that a dead worker loses, but cancels those that need what was scattered."""
        for number in range(ATTEMPTS):
            try:
                return attempt()
            except KilledWorker as error:
                raise ClusterError(
                    "Dask workers keep dying on this work, most likely for want of memory. "
                    "Add workers or memory, or use smaller partitions."
                ) from error
            except (CancelledError, ClosedClientError, CommClosedError, TimeoutError) as error:
                if self.client.status != "running":
                    raise ClusterError(LOST) from error
                # Its frames refer to it and to the rows, which would stay on the workers until a collection.
                failure = error.with_traceback(None)
            time.sleep(0.05 * 2**number)  # for the news of all that was lost to arrive
            self._checked -= CHECK_INTERVAL
        raise ClusterError(f"The Dask cluster lost this work {ATTEMPTS} times in a row.") from failure

    @contextmanager
    def reserve_memory(self, rows: object, memory: float) -> Iterator[None]:
        """Make fits that run at once take turns, if the workers cannot hold the rows of all."""
        reservation = rows, memory
        with self._memory_freed:
            while sum(dict([*self._reservations, reservation]).values()) > self.memory:
                self._memory_freed.wait(POLL)
                check_cancelled()
            self._reservations.append(reservation)
        try:
            yield
        finally:
            with self._memory_freed:
                self._reservations.remove(reservation)
                self._memory_freed.notify_all()

    def _worker_of(self, slot: int) -> str:
        self._check_workers()
        return self._assigned[slot % self.size]

    def _check_workers(self) -> None:
        """Dask alone would wait for ever for a worker."""
        with self._lock:
            if (now := time.monotonic()) - self._checked < CHECK_INTERVAL:
                return
            try:
                alive = sorted(_in_empty_context(self.client.nthreads))
            except OSError as error:
                raise ClusterError(LOST) from error
            self._assigned, self._checked = reassigned(self._assigned, alive), now
            self._empty_since = math.inf if alive else min(self._empty_since, now)
            if now - self._empty_since > LONGEST_WAIT:
                raise ClusterError(f"All the Dask workers have been gone for {LONGEST_WAIT} seconds.")


async def _results(client: Client, futures: list[Future]) -> list[Any]:
    """A gathering that raises errors logs a traceback if it is cancelled, so that one does no waiting."""
    values = await client.gather(futures, errors="skip", asynchronous=True)
    return values if len(values) == len(futures) else await client.gather(futures, asynchronous=True)


def _in_empty_context(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """A connection keeps the context that opened it alive, and with it the caller's fit and its rows."""
    return Context().run(function, *arguments, **options)


def reassigned(assigned: Sequence[str], alive: Sequence[str]) -> list[str]:
    """Move slots from dead workers, and from crowded ones, to those that have the fewest."""
    moved, load = list(assigned), Counter(assigned)
    for slot, worker in enumerate(assigned if alive else ()):
        emptiest = min(alive, key=load.__getitem__)
        if worker not in alive or load[worker] > load[emptiest] + 1:
            moved[slot] = emptiest
            load.update({worker: -1, emptiest: 1})
    return moved


class Persisted:
    """Values that stay on the workers while this object lives. Those that Dask gives up are made again."""

    def __init__(self, count: int, make: Callable[[list[int]], list[Future]]) -> None:
        """`make` starts on the values with the given numbers. It is first called when they are needed."""
        self._futures: list[Future] = [None] * count
        self._make, self._lock = make, threading.Lock()

    def __len__(self) -> int:
        return len(self._futures)

    def futures(self, numbers: Sequence[int] | None = None) -> list[Future]:
        numbers = range(len(self)) if numbers is None else numbers
        with self._lock:
            lost = [n for n in numbers if self._futures[n] is None or self._futures[n].cancelled()]
            if lost:
                for number, future in zip(lost, self._make(lost), strict=True):
                    self._futures[number] = future
            return [self._futures[number] for number in numbers]


def _check_installed(client: Client) -> None:
    question = pkgutil.resolve_name, "bpnn:__version__"  # a function that those without bpnn can load
    answers = {f"worker {name}": answer for name, answer in client.run(*question, on_error="return").items()}
    try:
        answers["scheduler"] = client.run_on_scheduler(*question)
    except ImportError as error:
        answers["scheduler"] = error
    for name, answer in answers.items():
        if answer != __version__ and not isinstance(answer, OSError):  # that one has just died
            has = f"has bpnn {answer}" if isinstance(answer, str) else "cannot import bpnn"
            raise ClusterError(
                f"The Dask {name} {has}, and this is bpnn {__version__}. "
                "Install the same version on the scheduler and on every worker, and start them again."
            )
