"""Runs independent work at once: on threads, in processes, or on the workers of joblib's Dask backend.

`run_fits` is for single networks, whose time goes to the engine, which releases the GIL. `run_jobs` is for
whole models, which spend much of theirs in Python. No result depends on where it was computed.
"""

import operator
import signal
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import Any, TypeAlias, TypeVar

from bpnn.distributed import dask_executor
from bpnn.engines import make_engine
from bpnn.engines.cancellation import cancel_when
from bpnn.engines.threads import thread_limit
from bpnn.solvers import Fit

T = TypeVar("T")
RunJob: TypeAlias = Callable[[Callable[[], Any]], Any]

PROCESS_DELAY = 0.4  # seconds; work that is over by then never pays for starting a process
IDLE_TIMEOUT = 5  # seconds without work that end a worker process, in case this one was killed
POLL = 0.05  # seconds; on Windows a wait without a limit ignores Ctrl-C


def run_fits(
    count: int,
    workers: int,
    prepare: Callable[[int], Fit],
    work: Callable[[Fit], T],
    finish: Callable[[int, Fit, T], None],
) -> None:
    """Run `work(prepare(number))` for each number below `count`, and hand each outcome to `finish`.

    Only `work` runs on other threads. `prepare` is called in order, when a worker is free, so it may draw
    from one generator. On Ctrl-C or an error the running fits are cut short, and finished too.
    """
    if cluster := dask_executor():
        workers, work = cluster.at_once, cluster.remote(work, workers)
    # Ctrl-C can strike between any two lines, so a fit is listed before it starts. Plain threads and a
    # SimpleQueue hold no lock that it could leave locked, as futures do.
    running: dict[int, tuple[Fit, Thread]] = {}
    finished: SimpleQueue[tuple[int, T | BaseException]] = SimpleQueue()

    def run(number: int, fit: Fit) -> None:
        try:
            with cancel_when(lambda: fit.monitor.interrupted):
                finished.put((number, work(fit)))
        except BaseException as error:
            finished.put((number, error))

    def collect() -> None:
        with suppress(Empty):
            number, outcome = finished.get(timeout=POLL)
            fit, _ = running.pop(number)
            if isinstance(outcome, BaseException):
                raise outcome
            finish(number, fit, outcome)

    try:
        for number in range(count):
            fit = prepare(number)
            running[number] = fit, (thread := Thread(target=run, args=(number, fit)))
            thread.start()
            while len(running) == workers:
                collect()
        while running:
            collect()
    finally:
        for fit, _ in running.values():
            fit.monitor.interrupted = True
        for _, thread in running.values():
            if thread.is_alive():
                thread.join()
        while not finished.empty():
            with suppress(KeyboardInterrupt):  # of a fit that gave up in the middle of a step
                collect()


def run_jobs(
    jobs: Sequence[Callable[[], T]], progress: Callable[[int, int], None] | None = None, device: str = "cpu"
) -> list[T]:
    """Return the jobs' results in order. They must pickle, and should come longest first.

    The first job runs in the calling thread, which then takes more while workers join in as they are ready.
    `joblib.Parallel` would wait for its workers to start, and could run no job here, where Ctrl-C saves it.
    Every job has the same number of threads wherever it runs.
    """
    from threadpoolctl import threadpool_limits

    cluster = dask_executor()
    n_workers = min(2 * cluster.at_once + 1 if cluster else make_engine(device).fits_at_once, len(jobs))
    n_threads = 1 if cluster else max(thread_limit(None) // n_workers, 1)
    waiting, results, failures = deque(enumerate(jobs)), dict[int, T](), list[BaseException]()
    over, reporting = Event(), Lock()

    def finish(index: int, result: T) -> None:
        with reporting:
            results[index] = result
            if progress:
                progress(len(results), len(jobs))
        if len(results) == len(jobs):
            over.set()

    def work(run: RunJob) -> None:
        while not over.is_set():
            try:
                index, job = waiting.popleft()
            except IndexError:
                return
            finish(index, run(job))

    def help_out() -> None:
        try:
            with cancel_when(over.is_set):
                if cluster:  # two helpers feed each of its threads, so that none waits for its next job
                    work(partial(cluster.run, cancelled=over.is_set))
                elif device != "cpu":  # processes would take turns on a GPU
                    work(operator.call)
                elif not over.wait(PROCESS_DELAY) and waiting:
                    _in_new_process(work, n_threads, over)
        except BaseException as error:
            failures.append(error)
            over.set()

    if progress:
        progress(0, len(jobs))
    with ThreadPoolExecutor(n_workers) as helpers:
        try:
            waiting.popleft()
            for _ in range(n_workers - 1):
                helpers.submit(help_out)
            with threadpool_limits(n_threads):
                finish(0, jobs[0]())
                if not cluster:
                    work(operator.call)
            while not over.wait(POLL):
                pass
        finally:
            over.set()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(jobs))]


def _in_new_process(work: Callable[[RunJob], None], n_threads: int, over: Event) -> None:
    """loky's processes do not import `__main__`, so scripts need no guard, and it pickles their functions."""
    from multiprocessing import current_process, resource_tracker

    from joblib.externals.loky import ProcessPoolExecutor

    def run(job: Callable[[], T]) -> T:
        future = pool.submit(job)
        while wait([future], POLL).not_done:
            if over.is_set():
                raise CancelledError
        return future.result()

    if current_process().daemon:  # it may have no children
        return
    try:
        pool = ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT, initializer=_start_worker, initargs=(n_threads,))
    except (OSError, NotImplementedError):  # with no processes to be had, the calling thread does it all
        return
    try:
        if hasattr(signal, "pthread_sigmask"):  # the process inherits it, so Ctrl-C spares its start
            resource_tracker.ensure_running()  # would unblock it later
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        ready = pool.submit(int)
        while not (ready.done() or over.wait(POLL)):
            pass
        work(run)
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(n_threads: int) -> None:
    from threadpoolctl import threadpool_limits

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first process, which ends the others
    import_module("scipy.linalg")  # has a BLAS of its own to limit
    threadpool_limits(n_threads)
