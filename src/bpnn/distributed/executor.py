"""Whole fits on the workers of joblib's Dask backend: folds, searches, restarts and a blend's members.

They go to the backend's client, not through `joblib.Parallel`, which fails or hangs when a worker dies.
"""

import io
import itertools
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import pandas as pd
from joblib.parallel import get_active_backend

from bpnn.distributed.worker import engine_like
from bpnn.distributed.worker_pool import JobCancelled, Persisted, WorkerPool, on_a_worker
from bpnn.engines.interface import Engine, Rows
from bpnn.solvers import Fit
from bpnn.solvers.monitor import Checkpointer, State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

T = TypeVar("T")

CACHED_TABLES = 4  # the latest that were sent; the fits that share a table are neighbours


class DaskExecutor:
    def __init__(self, pool: WorkerPool) -> None:
        self.pool, self.at_once = pool, pool.size * pool.threads
        self._tables: dict[int, tuple[object, Persisted]] = {}
        self._lock, self._slots = threading.Lock(), itertools.count()

    @classmethod
    def current(cls) -> "DaskExecutor | None":
        """A fit that is on a worker already has its share of the cluster."""
        client = getattr(get_active_backend()[0], "client", None)
        return None if client is None or on_a_worker() else cls(WorkerPool(client))

    def run(self, job: Callable[[], T], cancelled: Callable[[], bool]) -> T:
        """Return the job's result. Its frames and rows are sent separately, once for all that have them."""
        pickler = _JobPickler(file := io.BytesIO())
        pickler.dump(job)
        pool, tables = self.pool, [self._persisted(table) for table in pickler.tables]

        def attempt() -> T:
            future = pool.submit(
                _unpickle_and_run, file.getvalue(), *(table.futures()[0] for table in tables)
            )
            return pool.gather([future], cancelled)[0]

        return pool.with_retries(attempt)

    def _persisted(self, table: object) -> Persisted:
        pool, slot = self.pool, next(self._slots)
        with self._lock:
            entry = self._tables.pop(id(table), (table, Persisted(1, lambda _: [pool.scatter(table, slot)])))
            self._tables = dict([*self._tables.items(), (id(table), entry)][-CACHED_TABLES:])
        return entry[1]

    def remote(self, work: Callable[[Fit], T], n_local: int) -> Callable[[Fit], T]:
        """Return a function with the same effect on a fit as `work`, for as many threads as `at_once`."""
        local_slot = threading.Semaphore(n_local)

        def work_remotely(fit: Fit) -> T:
            objective, _, monitor = fit
            # A callback and a checkpoint belong to this process, and large rows are spread already.
            if (
                isinstance(objective.rows, Rows)
                and not monitor.callback
                and type(monitor.checkpointer) is Checkpointer
            ):
                progress, monitor.progress = monitor.progress, None
                try:
                    outcome, *changes = self.run(partial(_work_on, work, fit), lambda: monitor.interrupted)
                except JobCancelled:
                    pass  # here it ends at once
                else:
                    _copy_back(fit, *changes)
                    if progress:
                        progress(monitor.history)
                    return outcome
            with local_slot:
                monitor.restart_clock()
                return work(fit)

        return work_remotely


def _work_on(work: Callable[[Fit], object], fit: Fit) -> tuple[Any, ...]:
    _, solver, monitor = fit
    monitor.restart_clock()
    outcome = work(fit)
    state = {name: value for name, value in vars(solver).items() if not callable(value)}
    return outcome, monitor.parameters, vars(monitor.history), vars(monitor.best), state


def _copy_back(fit: Fit, parameters: Array, history: State, best: State, state: State) -> None:
    _, solver, monitor = fit
    monitor.parameters[:] = parameters
    if shuffler := state.pop("shuffler", None):  # its owner may draw from it again
        vars(solver)["shuffler"].set_state(shuffler.get_state(legacy=False))
    for own, changed in ((monitor.history, history), (monitor.best, best), (solver, state)):
        vars(own).update(changed)


class _JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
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


class _JobUnpickler(pickle.Unpickler):
    tables: Sequence[object]

    def persistent_load(self, number: int) -> object:
        return self.tables[number]


def _unpickle_and_run(pickled: bytes, *tables: object) -> object:
    unpickler = _JobUnpickler(io.BytesIO(pickled))
    unpickler.tables = tables
    return unpickler.load()()
