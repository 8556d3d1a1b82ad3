"""Independent fits on threads, one a core. The engine releases the GIL, so they run at once."""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from bpnn.distributed import dask_errands
from bpnn.engines.cancellation import cancel_when
from bpnn.solvers import Fit

POLL = 0.05  # seconds; on Windows a wait without a limit ignores Ctrl-C

Outcome = TypeVar("Outcome")


def side_by_side(
    count: int,
    workers: int,
    prepare: Callable[[int], Fit],
    work: Callable[[Fit], Outcome],
    finish: Callable[[int, Fit, Outcome], None],
) -> None:
    """Run `work(prepare(number))` for each number below `count`, and hand each outcome to `finish`.

    Only `work` runs on other threads. `prepare` is called in order, when a worker is free, so it may draw
    from one generator. On Ctrl-C or an error the running fits are cut short, and finished too.
    """
    if errands := dask_errands():
        workers, work = errands.at_once, errands.elsewhere(work, workers)
    # Ctrl-C can strike between any two lines, so a fit is listed before it starts. Plain threads and a
    # SimpleQueue hold no lock that it could leave locked, as futures do.
    running: dict[int, tuple[Fit, Thread]] = {}
    finished: SimpleQueue[tuple[int, Outcome | BaseException]] = SimpleQueue()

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
