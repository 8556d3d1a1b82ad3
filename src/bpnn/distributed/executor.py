"""Whole fits on the workers of joblib's Dask backend: folds, searches, restarts and a blend's members.

They go to the backend's client, not through `joblib.Parallel`, which fails or hangs when a worker dies.
"""

import io
import itertools
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import pandas as pd
from joblib.parallel import get_active_backend, parallel_config
from threadpoolctl import threadpool_limits

from bpnn.distributed.engines import engine_like
from bpnn.distributed.worker_pool import Abandoned, Kept, Team, connect, on_a_worker
from bpnn.engines.interface import Engine, Rows
from bpnn.solvers import Fit
from bpnn.solvers.monitor import Checkpointer, State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

T = TypeVar("T")

TABLES_KEPT = 4  # the latest that were sent; the fits that share a table are neighbours


@contextmanager
def backend(address: str) -> Iterator[None]:
    """Make the cluster at that address joblib's backend."""
    with connect(address) as team, parallel_config(backend="dask", client=team.client):
        yield


class Errands:
    def __init__(self, team: Team) -> None:
        self.team, self.at_once = team, team.size * team.threads
        self._tables: dict[int, tuple[object, Kept]] = {}
        self._lock, self._places = threading.Lock(), itertools.count()

    @classmethod
    def current(cls) -> "Errands | None":
        """A fit that is on a worker already has its share of the cluster."""
        client = getattr(get_active_backend()[0], "client", None)
        return None if client is None or on_a_worker() else cls(Team(client))

    def run(self, job: Callable[[], T], abandoned: Callable[[], bool]) -> T:
        """Return the job's result. Its frames and rows are sent apart, once for all that have them."""
        packer = _Packer(file := io.BytesIO())
        packer.dump(job)
        team, tables = self.team, [self._kept(table) for table in packer.tables]

        def attempt() -> T:
            future = team.submit(_unpack_and_run, file.getvalue(), *(kept.futures()[0] for kept in tables))
            return team.gather([future], abandoned)[0]

        return team.persevere(attempt)

    def _kept(self, table: object) -> Kept:
        team, place = self.team, next(self._places)
        with self._lock:
            entry = self._tables.pop(id(table), (table, Kept(1, lambda _: [team.send(table, place)])))
            self._tables = dict([*self._tables.items(), (id(table), entry)][-TABLES_KEPT:])
        return entry[1]

    def run_all(self, jobs: Sequence[Callable[[], T]], progress: Callable[[int, int], None]) -> list[T]:
        """The first job runs in this process, with one thread as a worker's has."""
        over = threading.Event()
        pool = ThreadPoolExecutor(2 * self.at_once)  # so that no worker waits for its next job
        try:
            progress(0, len(jobs))
            futures = [pool.submit(self.run, job, over.is_set) for job in jobs[1:]]
            with threadpool_limits(1):
                first = jobs[0]()
            progress(1, len(jobs))
            for done, future in enumerate(as_completed(futures), 2):
                future.result()
                progress(done, len(jobs))
            return [first, *(future.result() for future in futures)]
        finally:
            over.set()
            pool.shutdown(cancel_futures=True)

    def elsewhere(self, work: Callable[[Fit], T], at_once_here: int) -> Callable[[Fit], T]:
        """Return a function with the same effect on a fit as `work`, for as many threads as `at_once`."""
        turn = threading.Semaphore(at_once_here)

        def work_elsewhere(fit: Fit) -> T:
            objective, _, monitor = fit
            # A callback and a checkpoint belong to this process, and large rows have a place of their own.
            if (
                isinstance(objective.rows, Rows)
                and not monitor.callback
                and type(monitor.checkpointer) is Checkpointer
            ):
                progress, monitor.progress = monitor.progress, None
                try:
                    outcome, *changes = self.run(partial(_work_on, work, fit), lambda: monitor.interrupted)
                except Abandoned:
                    pass  # here it ends at once
                else:
                    _take_up(fit, *changes)
                    if progress:
                        progress(monitor.history)
                    return outcome
            with turn:
                monitor.restart_clock()
                return work(fit)

        return work_elsewhere


def _work_on(work: Callable[[Fit], object], fit: Fit) -> tuple[Any, ...]:
    _, solver, monitor = fit
    monitor.restart_clock()
    outcome = work(fit)
    state = {name: value for name, value in vars(solver).items() if not callable(value)}
    return outcome, monitor.parameters, vars(monitor.history), vars(monitor.best), state


def _take_up(fit: Fit, parameters: Array, history: State, best: State, state: State) -> None:
    _, solver, monitor = fit
    monitor.parameters[:] = parameters
    if shuffler := state.pop("shuffler", None):  # its owner may draw from it again
        vars(solver)["shuffler"].set_state(shuffler.get_state(legacy=False))
    for own, changed in ((monitor.history, history), (monitor.best, best), (solver, state)):
        vars(own).update(changed)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)  # whose arrays come back writable
        self.tables: list[object] = []

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, pd.DataFrame | Rows):
            return None
        self.tables.append(value)
        return len(self.tables) - 1

    def reducer_override(self, value: object) -> object:
        if isinstance(value, Objective):  # its task is native code
            engine = engine_like(value.engine, value.engine.n_jobs)
            return _objective, (engine, value.architecture, value.cost, value.rows)
        return super().reducer_override(value)


def _objective(engine: Callable[[], Engine], *others: Any) -> Objective:
    return Objective(engine(), *others)


class _Unpacker(pickle.Unpickler):
    tables: Sequence[object]

    def persistent_load(self, number: int) -> object:
        return self.tables[number]


def _unpack_and_run(packed: bytes, *tables: object) -> object:
    unpacker = _Unpacker(io.BytesIO(packed))
    unpacker.tables = tables
    return unpacker.load()()
