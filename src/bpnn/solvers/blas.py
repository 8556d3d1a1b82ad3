"""Keeps BLAS to one thread during a fit: after each call its helpers would spin on the engine's cores."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from bpnn.engines.threads import blas_libraries, blas_lock, saved_limit, thread_limit

_fits: list[int] = []  # the thread of each
_restore = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the process, so the first fit in makes it and the last one out undoes it."""
    _load_scipys_blas()
    with blas_lock:
        if not _fits:
            saved_limit[:] = [thread_limit(None)]
            _restore.enter_context(blas_libraries().limit(limits=1))
        _fits.append(thread := threading.get_ident())
    try:
        yield
    finally:
        _end(thread)


def _end(*threads: int) -> None:
    with blas_lock:
        for thread in threads:
            _fits.remove(thread)
        if not _fits:
            _restore.close()
            saved_limit.clear()


@cache
def _load_scipys_blas() -> None:
    import scipy.linalg  # noqa: F401

    with blas_lock:
        blas_libraries.cache_clear()


if hasattr(os, "register_at_fork"):  # a child has only the thread that forked
    os.register_at_fork(after_in_child=lambda: _end(*[own for own in _fits if own != threading.get_ident()]))
