"""Many fits on all cores. Small fits spend much of their time in Python, so threads would only take turns."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TypeVar

from threadpoolctl import threadpool_limits

from bpnn.distributed import dask_errands
from bpnn.engines import make_engine
from bpnn.engines.cancellation import cancel_when
from bpnn.engines.threads import thread_limit

T = TypeVar("T")

HEAD_START = 0.4  # seconds; work that is over by then never pays for starting a process
IDLE = 5  # seconds without work that end a helper, in case this process was killed
POLL = 0.05  # seconds; on Windows a wait without a limit ignores Ctrl-C


def on_all_cores(
    jobs: Sequence[Callable[[], T]], progress: Callable[[int, int], None] | None = None, device: str = "cpu"
) -> list[T]:
    """Return the jobs' results in order. They must pickle, and should come longest first.

    This process starts on them at once, and helper processes join in when they are ready. Every job has
    the same number of threads wherever it runs, so the results do not depend on who did what.
    The first job always runs here. Under joblib's Dask backend the others run on its workers. For a GPU
    the helpers are threads, since processes would take turns on it.
    """
    if errands := dask_errands():
        return errands.run_all(jobs, progress or (lambda *_: None))
    cores = thread_limit(None)
    workers = min(make_engine(device).fits_at_once, len(jobs))
    threads, waiting, over = max(cores // workers, 1), deque(enumerate(jobs)), threading.Event()
    results: dict[int, T] = {}
    failures: list[BaseException] = []
    pools = []

    def work(run: Callable[[Callable[[], T]], T]) -> None:
        while not over.is_set():
            try:
                index, job = waiting.popleft()
            except IndexError:
                return
            results[index] = run(job)
            if progress:
                progress(len(results), len(jobs))
            if len(results) == len(jobs):
                over.set()

    def help_out() -> None:
        if over.wait(HEAD_START) or not waiting:
            return
        from joblib.externals.loky import ProcessPoolExecutor

        try:
            pool = ProcessPoolExecutor(1, timeout=IDLE, initializer=_start_helper, initargs=(threads,))
            if hasattr(signal, "pthread_sigmask"):  # the helper inherits it, so Ctrl-C spares its start
                import_module("multiprocessing.resource_tracker").ensure_running()  # would unblock it later
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            ready = pool.submit(int)
        except (OSError, NotImplementedError):  # where processes are not to be had, this one does it all
            return
        pools.append(pool)
        while not (ready.done() or over.wait(POLL)):
            pass
        help_with(lambda job: pool.submit(job).result())

    def help_with(run: Callable[[Callable[[], T]], T]) -> None:
        try:
            with cancel_when(over.is_set):
                work(run)
        except BaseException as error:
            failures.append(error)
            over.set()

    helper_work = help_out if device == "cpu" else lambda: help_with(lambda job: job())
    helpers = [threading.Thread(target=helper_work) for _ in range(workers - 1)]
    try:
        for helper in helpers:
            helper.start()
        if progress:
            progress(0, len(jobs))
        with threadpool_limits(threads):
            work(lambda job: job())
        while not over.wait(POLL):
            pass
    finally:
        over.set()
        while pools or any(helper.is_alive() for helper in helpers):
            if pools:
                unfinished = len(results) < len(jobs)
                pools.pop().shutdown(wait=unfinished, kill_workers=unfinished)
            else:
                time.sleep(0.001)
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(jobs))]


def _start_helper(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first process, which ends the helpers
    import_module("scipy.linalg")  # has a BLAS of its own to limit
    threadpool_limits(threads)
