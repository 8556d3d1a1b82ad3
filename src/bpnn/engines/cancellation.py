"""Ctrl-C reaches only the main thread. This passes it on to an engine that is busy on another."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

GRACE = 0.3  # seconds, in which a fit that is not huge ends by itself, with its cost known

_is_due: ContextVar[Callable[[], bool]] = ContextVar("is_due", default=bool)


@contextmanager
def cancel_when(interrupted: Callable[[], bool]) -> Iterator[None]:
    """Have this thread's long engine calls raise KeyboardInterrupt soon after the condition comes true."""
    since = math.inf

    def is_due() -> bool:
        nonlocal since
        if interrupted():
            since = min(since, time.perf_counter())
        return time.perf_counter() - since >= GRACE

    token = _is_due.set(is_due)
    try:
        yield
    finally:
        _is_due.reset(token)


def check_cancelled() -> None:
    if _is_due.get()():
        raise KeyboardInterrupt
