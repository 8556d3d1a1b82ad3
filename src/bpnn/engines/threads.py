"""How many cores bpnn may use, and locks that survive a fork."""

import os
from functools import cache
from threading import Lock, RLock
from typing import Any, TypeVar

AnyLock = TypeVar("AnyLock", Lock, RLock)


def held_across_fork(lock: AnyLock) -> AnyLock:
    """Make every fork wait until the lock is free: the child would lack the thread that releases it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


# While a solver holds BLAS to one thread for the engine's sake, the limit from before stands.
saved_limit: list[int] = []
blas_lock = held_across_fork(RLock())  # for that, and for the search, which holds the dynamic loader's lock


def thread_limit(n_jobs: int | None) -> int:
    """Follow `n_jobs` (-1 is all cores, -2 all but one), else the limits set on NumPy's thread pools."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)
    # joblib limits its workers through the environment; threadpoolctl, through the loaded libraries.
    with blas_lock:
        pools = blas_libraries().lib_controllers
        limits = [available_cores(), *(saved_limit or (pool.num_threads for pool in pools))]
    if (variable := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        limits.append(int(variable))
    return min(limit for limit in limits if limit)


def available_cores() -> int:
    # joblib.cpu_count() also reads CPU quotas, but its import adds 50 ms to a small Network's 350 ms in all.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def blas_libraries() -> Any:
    """Those that were loaded at the first call. Hold `blas_lock`."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
